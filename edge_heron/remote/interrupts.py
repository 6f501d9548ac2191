"""Putting off Ctrl-C and SIGTERM to a moment when no paid reply is half stored."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

_ECHO_S = 0.5  # `timeout` and launchers pass on a signal that the whole process group has had already


@contextmanager
def deferred_interrupts() -> Iterator[Callable[[], None]]:
    """Yields a function that lets a waiting signal act. A second signal acts at once."""
    on_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main else ()
    handlers = {int(number): found for number in numbers if callable(found := signal.getsignal(number))}
    waiting: list[int] = []
    first: float | None = None

    def defer(number: int, frame: FrameType | None) -> None:
        nonlocal first
        if first is None:
            first = time.monotonic()
            waiting.append(number)
        elif time.monotonic() > first + _ECHO_S:
            handlers[number](number, frame)

    def deliver() -> None:
        while waiting:
            number = waiting.pop()
            handlers[number](number, None)

    for number in handlers:
        signal.signal(number, defer)
    try:
        yield deliver
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        deliver()
