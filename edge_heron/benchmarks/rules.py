"""Rubrics from a rule.json."""

from pathlib import Path

from edge_heron.benchmarks.benchmark import Rubric
from edge_heron_models.jsonfile import parse, read_object
from edge_heron_models.spec import Record

RULES = "rule.json"


class _Rule(Record):
    role: str
    prompt: str


class Rules:
    def __init__(self, path: Path) -> None:
        self._path, self._rules = path, read_object(path)

    def rubric(self, name: str) -> Rubric | None:
        if name not in self._rules:
            return None
        rule = parse(_Rule, self._rules[name], f"{self._path}, {name}")
        return Rubric(rule.role, rule.prompt)
