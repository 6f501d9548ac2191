"""A model at work behind the UI, whose events reach a pane as messages."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from textual.message import Message

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.events import Event
from edge_heron.jobs.child import ChildJob, JobStoppedError

T = TypeVar("T")


@dataclass(frozen=True)
class Opened:
    benchmark: Benchmark


@dataclass(frozen=True)
class Introduced:
    name: str
    """The model's, as a reference that it drafted records it."""


@dataclass(frozen=True)
class Confirming:
    question: str
    answer: Future[bool] = field(default_factory=Future)


@dataclass(frozen=True)
class Ended:
    result: Any = None
    error: Exception | None = None


JobEvent = Event | Opened | Introduced | Confirming | Ended


@dataclass
class JobUpdate(Message, bubble=False):
    job: "ModelJob"
    event: JobEvent


class ModelJob:
    """`run` blocks, so it belongs in a worker. Its `work` hands whatever loads a model to `in_child`."""

    def __init__(self, post_message: Callable[[Message], object]) -> None:
        self._post_message = post_message
        self._child: ChildJob[Any] | None = None
        self._asking: Confirming | None = None
        self.paused = self.stopping = False
        self.active = True
        """Until its pane has taken its `Ended`."""
        self.idle = False
        """It only keeps a model loaded, and gives way to any other job."""

    @property
    def busy(self) -> bool:
        return self.active and not self.idle

    def tell(self, item: object) -> None:
        if child := self._child:
            child.tell(item)

    @property
    def pid(self) -> int | None:
        return self._child.pid if self._child else None

    def run(self, work: Callable[["ModelJob"], object]) -> None:
        try:
            ended = Ended(work(self))
        except Exception as error:
            ended = Ended(error=JobStoppedError("stopped") if self.stopping else error)
        with suppress(RuntimeError):  # the app has closed its event loop
            self._post_message(JobUpdate(self, ended))

    def post(self, event: JobEvent) -> None:
        if self.stopping:
            raise JobStoppedError("stopped")
        self._post_message(JobUpdate(self, event))

    def in_child(self, job: Callable[..., T], *arguments: object, **options: object) -> T:
        child = ChildJob(job, *arguments, **options)
        self._child = child
        child.pause(self.paused)
        try:
            return child.finish(self.post, self.confirm)
        finally:
            self._child = None

    def pause(self, paused: bool) -> None:
        self.paused = paused
        if child := self._child:
            child.pause(paused)

    def stop(self) -> None:
        """Blocks until the model's process has gone, which takes a few seconds at most."""
        self.stopping = True
        if self._asking:
            self._asking.answer.cancel()
        if child := self._child:
            child.stop()

    def confirm(self, question: str) -> None:
        self._asking = Confirming(question)
        self.post(self._asking)
        if not self._asking.answer.result():
            raise JobStoppedError("stopped")
