"""Which judge, and with which request parameters."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from edge_heron_models.hashing import content_key

IMPORTED_ENDPOINT = "imported"
RULES = "rules"
"""The endpoint, and the name, of scores that need no judge."""
YOU = "you"
"""The same, of the user's own marks."""


@dataclass(frozen=True)
class Price:
    """US dollars for a million tokens."""

    input: float
    output: float

    def of(self, input_tokens: float, output_tokens: float) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6


@dataclass(frozen=True)
class Judge:
    """Marks are comparable only where name, endpoint and parameters are all equal."""

    name: str
    endpoint: str
    parameters: dict[str, Any] = field(hash=False)
    price: Price | None = field(default=None, compare=False)

    @cached_property
    def key(self) -> str:
        return content_key(self.endpoint, self.name, self.parameters)


def imported_judge(name: str) -> Judge:
    return Judge(name, IMPORTED_ENDPOINT, {})


def judge_labels(judges: Collection[Judge]) -> dict[Judge, str]:
    """Two endpoints can serve one model name; the start of the judge's key tells them apart."""
    names = [judge.name for judge in judges]
    return {j: j.name if names.count(j.name) == 1 else f"{j.name}@{j.key[:6]}" for j in judges}
