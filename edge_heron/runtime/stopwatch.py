"""Timing only the work, and not a listener that holds it up between steps."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


class Stopwatch:
    def __init__(self) -> None:
        self.ms = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.ms += 1000 * (time.perf_counter() - start)

    def steps(self, work: Iterable[T]) -> Iterator[T]:
        start = time.perf_counter()
        for step in work:
            self.ms += 1000 * (time.perf_counter() - start)
            yield step
            start = time.perf_counter()
