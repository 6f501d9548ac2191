"""Long work behind the UI. Panes take a job's events a few times a second, to spare the cores."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.events import Event
from edge_heron.isolated import Isolated, StoppedError

T = TypeVar("T")
DRAIN_S = 1 / 3


@dataclass(frozen=True)
class Opened:
    benchmark: Benchmark


@dataclass(frozen=True)
class Confirming:
    question: str
    answer: Future[bool] = field(default_factory=Future)


@dataclass(frozen=True)
class Ended:
    result: Any = None
    error: Exception | None = None


News = Event | Opened | Confirming | Ended


class Job:
    """`work` runs in a thread, and hands whatever loads a model to `isolated`."""

    def __init__(self, work: Callable[["Job"], object]) -> None:
        self._news: deque[News] = deque()
        self._child: Isolated[Any] | None = None
        self._asking: Confirming | None = None
        self.paused = self.stopping = False
        self.active = True
        """Until its `Ended` has been drained."""
        threading.Thread(target=self._run, args=(work,), daemon=True).start()

    @property
    def pid(self) -> int | None:
        return self._child.pid if self._child else None

    def post(self, news: News) -> None:
        if self.stopping:
            raise StoppedError("stopped")
        self._news.append(news)

    def isolated(self, job: Callable[..., T], *arguments: object, **options: object) -> T:
        child = Isolated(job, *arguments, **options)
        self._child = child
        child.pause(self.paused)
        try:
            return child.finish(self.post, self._confirm)
        finally:
            self._child = None

    def drain(self) -> Iterator[News]:
        while self._news:
            news = self._news.popleft()
            self.active = not isinstance(news, Ended)
            yield news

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

    def _confirm(self, question: str) -> None:
        self._asking = Confirming(question)
        self.post(self._asking)
        if not self._asking.answer.result():
            raise StoppedError("stopped")

    def _run(self, work: Callable[["Job"], object]) -> None:
        try:
            self._news.append(Ended(work(self)))
        except Exception as error:
            self._news.append(Ended(error=StoppedError("stopped") if self.stopping else error))
