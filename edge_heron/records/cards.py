"""A decision in words. The terminal, the UI, the page and a package all show this."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Card:
    subject: str
    """The benchmark, and how it was scored."""
    headline: str
    tone: Literal["ship", "open", "none"] = "open"
    run: str | None = None
    """The run that `result` and `facts` describe."""
    result: str = ""
    """How good that run is."""
    reasons: list[str] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)
    """The ones that a decision turns on."""
    fields: dict[str, float] = field(default_factory=dict)
    """Each field's score."""
    comparisons: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    conditions: dict[str, str] = field(default_factory=dict)
    """How it was measured."""
