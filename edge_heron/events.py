"""What long jobs tell whoever is watching.

A job calls its listener on the caller's thread. A listener may block to pause the job or raise to stop it;
what was finished before then is kept.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from edge_heron.answers import Answer, Backend

QuestionId = int | str


@dataclass(frozen=True)
class Notice:
    text: str


@dataclass(frozen=True)
class Progress:
    """A step of `task`, which ends when `done` reaches `total`."""

    task: str
    done: int
    total: int
    unit: Literal["items", "bytes"] = "items"
    minor: bool = False
    """Worth a live display, but not a line in a log."""


@dataclass(frozen=True)
class Started:
    """A run has its name, and knows what is left to answer."""

    run: str
    questions: tuple[QuestionId, ...]
    cached: frozenset[QuestionId]


@dataclass(frozen=True)
class Loaded:
    model: str
    backend: Backend


@dataclass(frozen=True)
class Looking:
    """The model has turned to these questions, which are all on one image."""

    questions: tuple[QuestionId, ...]


@dataclass(frozen=True)
class Text:
    """More of an answer, in whole characters."""

    question_id: QuestionId
    text: str


@dataclass(frozen=True)
class Answered:
    question_id: QuestionId
    answer: Answer


@dataclass(frozen=True)
class Failed:
    question_id: QuestionId
    reason: str


@dataclass(frozen=True)
class Judged:
    """A verdict has been stored."""

    label: str
    marked: bool


@dataclass(frozen=True)
class Link:
    """The judge has come within reach, or gone out of it."""

    online: bool
    reason: str = ""


Event = Notice | Progress | Started | Loaded | Looking | Text | Answered | Failed | Judged | Link
Listener = Callable[[Event], None]
Confirm = Callable[[str], None]
"""Asked before weights are downloaded; raises to refuse."""


def ignore(event: Event) -> None:
    """The listener of a job that nobody watches."""
