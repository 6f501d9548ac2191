"""The seams that docs/developing.md promises."""

import ast
import csv
import io
import json
import re

import click
import pytest

from edge_heron import api
from edge_heron.cli.main import cli
from edge_heron.records.judges import Judge
from edge_heron.records.scores import Score, Unscored
from edge_heron.scoring.scorers import scorers_for
from edge_heron.text.flags import as_flags
from tests.support.cli import invoke, refusal, report
from tests.support.data import ROOT, write_rows
from tests.support.pilot import drive


def test_the_layers_contract_orders_every_part_of_the_core_and_excuses_nothing():
    settings = (ROOT / "pyproject.toml").read_text()
    layers = set(re.findall(r"edge_heron\.(\w+)", re.search(r"\nlayers = \[(.*?)\]", settings, re.DOTALL)[1]))
    loose = {path.stem for path in (ROOT / "edge_heron").glob("*.py")} - {"__init__"}
    packages = {path.parent.name for path in (ROOT / "edge_heron").glob("*/__init__.py")}
    assert layers == loose | packages
    assert len(loose) <= 3
    assert not re.search("ignore(d)?_imports", settings)


def library_strings():
    for path in [*(ROOT / "edge_heron").rglob("*.py"), *(ROOT / "convert").rglob("*.py")]:
        tree = ast.parse(path.read_text(encoding="utf-8"))
        docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        for node in ast.walk(tree) if "cli" not in path.parts[-2:] else ():
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings:
                yield path.name, node.value


def test_the_library_names_arguments_and_each_is_shown_as_a_real_flag():
    options = [p for command in cli.commands.values() for p in command.params if isinstance(p, click.Option)]
    flags = {flag for option in options for flag in (*option.opts, *option.secondary_opts)}
    writes_commands = {
        "reproduce.py",
        "sweeps.py",
        "stock_pair.py",
        "stock_files.py",
        "choice.py",
        "converter.py",
    }
    named = set()
    for file, text in library_strings():
        if file not in writes_commands and "edge-heron " not in text and "--no-images" not in text:
            assert not flags & set(re.findall(r"--[a-z-]+", text)), (file, text)
        named |= set(re.findall(r"`\w+(?:=\w+)?`", text))
    assert len(named) > 25
    assert {mention for mention in named if as_flags(mention) not in flags} == set()


def test_one_fault_names_the_argument_in_python_and_the_flag_in_a_shell(toy_bundle, bench):
    with pytest.raises(api.EdgeHeronError, match="allowed by `max_memory`"):
        api.run(api.Model(toy_bundle, max_memory=10**7), bench)
    assert "allowed by --max-memory" in refusal(
        "run", "--model", toy_bundle, "--bench", bench, "--max-memory", "10MB"
    )


class SameAsReference:
    judge = Judge("same", "this test", {})

    def covers(self, question):
        return True

    def score(self, question, answer):
        return Score(float(answer == question.reference), 1, 1, "比べた") if answer else Unscored("空だった")


def test_a_new_scorer_reaches_every_report_with_no_other_change(bench, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "edge_heron.reports.results.scorers_for", lambda *given: [*scorers_for(*given), SameAsReference()]
    )
    for name, right in (("good", 9), ("poor", 3)):
        rows = [{"question_id": i, "text": f"正解 {i}" if i < right else "違う" * (i < 8)} for i in range(9)]
        invoke("import", write_rows(tmp_path / "a.jsonl", rows), "--bench", bench, "--name", name)

    good, poor = report()
    assert (good["judge"], good["scores"]["average"], good["intervals"]["average"]) == (
        "same",
        100,
        pytest.approx([100 * 3 / (3 + 1.96**2), 100], abs=0.01),  # Wilson's, for three images
    )
    assert (poor["judged"], poor["failed"], poor["scores"]["complex"]) == (8, 1, 50)
    (pair,) = json.loads(invoke("compare", "good", "poor", "--json").stdout)["pairs"]
    assert (pair["questions"], pair["difference"]["complex"]) == (8, 50)
    last = list(csv.DictReader(io.StringIO(invoke("report", "--csv", "--answers").stdout)))[-1]
    assert (last["answer_mark"], last["reasons"]) == ("", "空だった")
    invoke("report", "--html", tmp_path / "page.html")
    assert "比べた" in (tmp_path / "page.html").read_text(encoding="utf-8")

    async def scenario(user):
        await user.press("3")
        await user.sees("same: right", "比べた")

    drive(scenario)
