"""What a scorer makes of one answer."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Score:
    """A group of answers scores 100 times the sum of their `points` over the sum of their `out_of`."""

    points: float
    out_of: float
    most: float
    """The highest that `points` could have been. An answer may beat its reference, and so `out_of`."""
    explanation: str | None = None


@dataclass(frozen=True)
class Unscored:
    """The scorer tried and failed. This is counted beside the scores, and never as a zero."""

    explanation: str | None
