"""What a scorer makes of one answer."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Score:
    """A group of answers scores 100 times the sum of their `points` over the sum of their `out_of`."""

    points: float
    out_of: float
    most: float
    """The highest that `points` could have been. An answer may beat its reference, and so `out_of`."""
    explanation: str | None = None
    extracted: str | None = None
    """What a rule took the answer to be."""
    unclear: bool = False
    """A rule could not tell what was meant, which counts as wrong."""
    fields: Mapping[str, float] | None = None
    """For the rule `fields`: each one's score, from 0 to 1."""
    settled_by: str | None = None
    """Who said whether it is right, where the rule found it unclear."""
    unclear_answer: str | None = field(default=None, compare=False, repr=False)
    """Its text. Two runs that gave the same one will be settled alike."""


@dataclass(frozen=True)
class Unscored:
    """The scorer tried and failed. This is counted beside the scores, and never as a zero."""

    explanation: str | None
    disputed: bool = False
    """The user's own marks disagree."""
