"""Reading a rule.json. It is apart from the layouts because it loads pydantic, which --help must not."""

from dataclasses import replace
from pathlib import Path

from edge_heron.benchmarks.layouts import HERON_BENCH, LAYOUTS, RULES, Layout
from edge_heron.files.paths import data_dir
from edge_heron.records.questions import Rubric
from edge_heron_models.jsonfile import parse, read_object
from edge_heron_models.spec import Record


class _Rule(Record):
    role: str
    prompt: str


class Rules:
    def __init__(self, path: Path) -> None:
        self.path, self._rules = path, read_object(path)

    def rubric(self, name: str) -> Rubric | None:
        if name not in self._rules:
            return None
        rule = parse(_Rule, self._rules[name], f"{self.path}, {name}")
        return Rubric(rule.role, rule.prompt)

    def rubric_in(self, layout: Layout, category: str) -> Rubric | None:
        found = self.rubric(layout.rubric_prefix + category)
        return found and replace(blank_rubric(layout), role=found.role, prompt=found.prompt)


def blank_rubric(layout: Layout) -> Rubric:
    return Rubric("", "", layout.closing_line, layout.temperature)


def find_rules(folder: Path, layout: Layout) -> Rules | None:
    """The folder's own, or else that of a benchmark which has been pulled: they all share one."""
    places = [folder / RULES]
    if layout is not HERON_BENCH:  # in upstream's tree, they borrow the COCO set's
        places += [
            parent / place / RULES
            for parent in folder.resolve().parents[:2]
            for place in ("", "llava-bench-ja")
        ]
    places += [data_dir() / "benchmarks" / known.name / RULES for known in LAYOUTS]
    return next(map(Rules, filter(Path.is_file, places)), None)
