"""Which judge, with which request parameters, and what it said of an answer."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from edge_heron_models.hashing import content_key

IMPORTED_ENDPOINT = "imported"
RULES = "rules"
"""The endpoint, and the name, of scores that need no judge."""
YOU = "you"
"""The same, of the user's own marks."""
LOCAL = "this device"
"""The endpoint of a judge that is a local model."""
_SETTLING = "edge-heron: settles unclear answers"


@dataclass(frozen=True)
class Price:
    """US dollars for a million tokens."""

    input: float
    output: float

    def of(self, input_tokens: float, output_tokens: float) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6


@dataclass(frozen=True)
class Judge:
    """Marks are comparable only where name, endpoint, parameters and the model that replied are all equal."""

    name: str
    endpoint: str
    parameters: dict[str, Any] = field(hash=False)
    price: Price | None = field(default=None, compare=False)
    model: str | None = None
    """As the replies name it, or empty if they do not. Set only where several have replied to one name."""

    @cached_property
    def key(self) -> str:
        model = () if self.model is None else (self.model,)
        return content_key(self.endpoint, self.name, self.parameters, *model)

    @property
    def settles(self) -> bool:
        """Whether it says yes or no to answers that a rule found unclear, in place of marking them."""
        return _SETTLING in self.parameters

    def settling(self) -> "Judge":
        """The same model in that task. Its verdicts are filed apart from its marks."""
        return replace(self, parameters=self.parameters | {_SETTLING: True})

    def marking(self) -> "Judge":
        return replace(self, parameters={k: v for k, v in self.parameters.items() if k != _SETTLING})

    @property
    def label(self) -> str:
        return self.name if self.model is None else f"{self.name} ({self.model or 'unnamed'})"


def imported_judge(name: str) -> Judge:
    return Judge(name, IMPORTED_ENDPOINT, {})


def judge_labels(judges: Collection[Judge]) -> dict[Judge, str]:
    """Two endpoints can serve one model name; the start of the judge's key tells them apart."""
    labels = [judge.label for judge in judges]
    return {j: j.label if labels.count(j.label) == 1 else f"{j.label}@{j.key[:6]}" for j in judges}


@dataclass(frozen=True)
class Marks:
    reference: float
    answer: float


@dataclass(frozen=True)
class Verdict:
    status: Literal["marked", "failed", "unanswered"]
    """`failed` would fail again if asked again; `unanswered` is the endpoint's passing fault."""
    raw: str
    marks: Marks | None = None
    content: str | None = None
    error: str | None = None
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
