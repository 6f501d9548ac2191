"""What a judge said about one answer."""

from dataclasses import dataclass
from typing import Literal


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
