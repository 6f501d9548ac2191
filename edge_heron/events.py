"""What long jobs tell whoever is watching.

A job calls its listener on the caller's thread. A listener may block to pause the job or raise to stop it;
what was finished before then is kept.
"""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Literal, TypeVar, cast

from edge_heron.records.answers import Answer, Backend
from edge_heron.records.questions import QuestionId

_T = TypeVar("_T")


@dataclass(frozen=True)
class Notice:
    """Something to tell the user. The words may change in any release, so decide by `topic`."""

    text: str
    topic: Literal[
        "general", "licence", "check", "judge", "unmarked", "override", "unlabelled", "serving"
    ] = field(default="general", compare=False)


@dataclass(frozen=True)
class Progress:
    """A step of `task`, which ends when `done` reaches `total`."""

    task: str
    done: int
    total: int
    unit: Literal["items", "bytes"] = "items"
    minor: bool = False
    """Worth a live display, but not a line in a log."""
    overall: bool = field(default=False, compare=False)
    """It counts a run's questions, where the others count a step on the way."""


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
class ImageStarted:
    """The model has turned to these questions, which are all on one image."""

    questions: tuple[QuestionId, ...]


@dataclass(frozen=True)
class Text:
    """More of an answer, in whole characters."""

    question_id: QuestionId
    text: str


@dataclass(frozen=True)
class Token:
    """A token of an answer, for a request to `serve` that asks for log-probabilities."""

    question_id: QuestionId
    data: bytes
    logprob: float
    likeliest: tuple[tuple[bytes, float], ...]


@dataclass(frozen=True)
class Answered:
    question_id: QuestionId
    answer: Answer


@dataclass(frozen=True)
class Failed:
    question_id: QuestionId
    reason: str
    unsupported: bool = field(default=False, compare=False)
    """The model cannot take a conversation of this shape, such as one with several images."""


@dataclass(frozen=True)
class Judged:
    """A verdict has been stored."""

    label: str
    marked: bool


@dataclass(frozen=True)
class Connectivity:
    """The judge has come within reach, or gone out of it."""

    online: bool
    reason: str = ""
    needs_attention: bool = field(default=False, compare=False)
    """Waiting will not fix it, as with a certificate that is not trusted."""


Event = (
    Notice
    | Progress
    | Started
    | Loaded
    | ImageStarted
    | Text
    | Token
    | Answered
    | Failed
    | Judged
    | Connectivity
)
Listener = Callable[[Event], None]
Confirm = Callable[[str], None]
"""Asked before weights are downloaded; raises to refuse."""


def ignore(event: Event) -> None:
    """The listener of a job that nobody watches."""


def run_to_end(work: Generator[Event, None, _T], on_event: Listener = ignore) -> _T:
    """Pass on the events of a generator, and return its result."""
    with closing(work):
        while True:
            try:
                event = next(work)
            except StopIteration as end:
                return cast(_T, end.value)
            on_event(event)
