"""Every English phrase that the catalogue must have Japanese for, found in the source."""

import ast

import jinja2

from edge_heron.benchmarks.catalogue import CATALOGUE
from edge_heron.records.sweeps import COLUMNS
from edge_heron.reports import differences, figures, published, sweep_tables
from edge_heron.reports.leaderboard import SIGNS
from tests.support.data import ROOT


def _texts(node):
    if isinstance(node, ast.IfExp):
        return [*_texts(node.body), *_texts(node.orelse)]
    return [node.value] if isinstance(node, ast.Constant) else []


def _in_python(path):
    for call in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        name = isinstance(call, ast.Call) and getattr(call.func, "id", None)
        if name in ("tr", "phrase"):
            yield from _texts(call.args[0])
        elif name == "counted":
            yield from (f"{{n}} {noun}{s}" for noun in _texts(call.args[1]) for s in ("", "s"))


def _in_template(path):
    for call in jinja2.Environment().parse(path.read_text(encoding="utf-8")).find_all(jinja2.nodes.Call):
        if getattr(call.node, "name", None) == "tr" and isinstance(call.args[0], jinja2.nodes.Const):
            yield call.args[0].value


def phrases():
    found = [
        *(
            text
            for folder in ("edge_heron", "tui")
            for p in sorted((ROOT / folder).rglob("*.py"))
            for text in _in_python(p)
        ),
        *(
            text
            for path in sorted((ROOT / "edge_heron/reports/templates").glob("*.html"))
            for text in _in_template(path)
        ),
        *(text for column in COLUMNS.values() for text in (column.heading, column.axis) if text),
        *(sign.replace("_", " ") for sign in SIGNS),
        *sweep_tables.TABLES.values(),
        *(each.summary for each in CATALOGUE.values()),
        *(
            differences.CANNOT_TELL,
            differences.INDISTINGUISHABLE,
            figures.CUT_OFF,
            published.NOTE,
            "average",
            "pooled",
        ),
    ]
    return list(dict.fromkeys(found))
