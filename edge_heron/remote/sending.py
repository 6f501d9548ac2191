"""Sending chat requests, several at a time, within a budget and at the pace that the endpoint allows."""

import queue
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, Generic, TypeVar

from edge_heron.events import Listener, Notice
from edge_heron.records.judges import Price
from edge_heron.remote import retry
from edge_heron.remote.billing import Cost, cost_of
from edge_heron.remote.chat import Reply
from edge_heron.remote.client import Client
from edge_heron.remote.faults import (
    OutageError,
    RateLimitError,
    RefusedError,
    RequestError,
    RetryableError,
    StopError,
    TimedOutError,
)
from edge_heron.remote.money import Budget, worst_cost

Outcome = Reply | RequestError
GRACE_S = 3.0
_TIMEOUT_ATTEMPTS = 2  # each may be billed in full
_LIMITS_IN_A_ROW = 8  # the pauses between them outlast a limit that counts by the minute
_STOP_POLL_S = 0.1
_ECHO_S = 0.5  # `timeout` and launchers pass on a signal that the whole process group has had already


class SendingStoppedError(Exception):
    """The caller's `stop` was set."""


@dataclass(frozen=True)
class ChatRequest:
    key: str
    """What its reply is filed under."""
    label: str
    body: dict[str, Any]


R = TypeVar("R", bound=ChatRequest)
Keep = Callable[[R, Outcome | None, Cost], None]
"""Told of every try, with None for one that does not settle its request. A StopError from it ends the job."""


@dataclass(frozen=True)
class Sender:
    client: Client
    price: Price
    budget: Budget
    on_event: Listener
    concurrency: int = 1
    stop: threading.Event = field(default_factory=threading.Event)
    salvage: bool = True
    """Whether an interrupted job waits for the replies on their way, which are already paid for."""

    def send(self, requests: Iterable[R], keep: Keep[R]) -> bool:
        """Returns False if it stopped at a try that the budget has no room for.

        `keep` runs on the caller's thread, and a new try starts only after it returns, so a crash loses at
        most `concurrency` replies. The first goes alone, so that a bad key or a retired model costs one.
        """
        with deferred_interrupts() as interrupt:
            return _Sending(self, requests, keep).run(interrupt)


@dataclass(eq=False)
class _Entry(Generic[R]):
    request: R
    faults: int = 0
    limits: int = 0
    due: float = 0.0
    held_usd: float = 0.0
    pauses_before: int = 0


class _Sending(Generic[R]):
    def __init__(self, sender: Sender, requests: Iterable[R], keep: Keep[R]) -> None:
        self._sender, self._fresh, self._keep = sender, iter(requests), keep
        self._results: queue.SimpleQueue[tuple[_Entry[R], Reply | Exception]] = queue.SimpleQueue()
        self._flying: set[_Entry[R]] = set()
        self._again: list[_Entry[R]] = []
        self._last: deque[_Entry[R]] = deque()
        """Rate-limited more than once. One that is too large for the limit must not hold up the rest."""
        self._window, self._resume_at = 1, 0.0
        self._pauses = self._limits_in_a_row = 0
        self._ending: Exception | None = None

    def run(self, interrupt: Callable[[], None]) -> bool:
        try:
            while True:
                interrupt()
                if self._sender.stop.is_set():
                    raise SendingStoppedError
                affordable = self._launch()
                if not self._flying and (self._ending or not affordable or not (self._again or self._last)):
                    break
                try:
                    arrived = self._results.get(timeout=self._wait_s())
                except queue.Empty:
                    continue
                self._receive(*arrived)
        except BaseException:  # Ctrl-C, or a listener that stops the job
            self._salvage()
            raise
        if self._ending:
            raise self._ending
        return affordable

    def _launch(self) -> bool:
        budget = self._sender.budget
        while not self._ending and len(self._flying) < self._window and (entry := self._next()):
            if time.monotonic() < self._resume_at:
                self._again.append(entry)
                break
            entry.held_usd = budget.overrun * worst_cost(self._sender.price, entry.request.body)
            if not budget.hold(entry.held_usd):
                self._again.insert(0, entry)
                return False
            entry.pauses_before = self._pauses
            self._flying.add(entry)
            # A daemon, so that Ctrl-C need not wait out a server that has hung.
            threading.Thread(target=self._work, args=(entry,), daemon=True).start()
        return True

    def _next(self) -> _Entry[R] | None:
        """One that waits for another try keeps its place in the window, so a failing server gets no more."""
        now = time.monotonic()
        if due := next((entry for entry in self._again if entry.due <= now), None):
            self._again.remove(due)
            return due
        if len(self._flying) + len(self._again) >= self._window:
            return None
        if request := next(self._fresh, None):
            return _Entry(request)
        return self._last.popleft() if self._last else None

    def _wait_s(self) -> float:
        now = time.monotonic()
        waits = (max(entry.due, self._resume_at) - now for entry in self._again)
        return min([_STOP_POLL_S, *(wait for wait in waits if wait > 0)])

    def _work(self, entry: _Entry[R]) -> None:
        try:
            self._results.put((entry, self._sender.client.ask(entry.request.body)))
        except Exception as error:
            self._results.put((entry, error))

    def _receive(self, entry: _Entry[R], result: Reply | Exception) -> None:
        cost, outcome = self._settle(entry, result), None
        try:
            outcome = self._outcome(entry, result)
        except Exception as error:
            self._ending = self._ending or error
        try:
            self._keep(entry.request, outcome, cost)
        except StopError as error:
            self._ending = self._ending or error
        if isinstance(result, RateLimitError) and not self._ending:
            host = self._sender.client.endpoint.host
            self._sender.on_event(Notice(f"Slowing down to the rate limit of {host}"))

    def _settle(self, entry: _Entry[R], result: Reply | Exception | None) -> Cost:
        budget, cost = self._sender.budget, cost_of(self._sender.price, entry.request.body, result)
        self._flying.discard(entry)
        if worst := worst_cost(self._sender.price, entry.request.body):
            budget.overrun = max(budget.overrun, cost.most_usd / worst)
        budget.settle(entry.held_usd, cost.most_usd)
        return cost

    def _outcome(self, entry: _Entry[R], result: Reply | Exception) -> Outcome | None:
        """None where the request will be tried again. Raises what ends the job."""
        if isinstance(result, RateLimitError):
            self._slow_down(entry, result)
            return None
        if not isinstance(result, Reply | RequestError):
            raise result
        if isinstance(result, RetryableError):
            entry.faults += 1
            if entry.faults < (_TIMEOUT_ATTEMPTS if isinstance(result, TimedOutError) else retry.ATTEMPTS):
                entry.due = time.monotonic() + retry.pause_s(result, entry.faults)
                self._again.append(entry)
                return None
        if isinstance(result, Reply):
            self._limits_in_a_row = 0
        most = self._sender.concurrency
        if isinstance(result, RefusedError):  # every other request may be refused too
            self._window = 1
        else:
            self._window = min(most, self._window + 1) if self._pauses else most
        return result

    def _slow_down(self, entry: _Entry[R], error: RateLimitError) -> None:
        """The limit is the account's, so all wait, and it is no fault of this request."""
        if entry.pauses_before == self._pauses:  # those that were already on their way count as one
            self._pauses += 1
            self._limits_in_a_row += 1
        if self._limits_in_a_row == _LIMITS_IN_A_ROW:
            raise OutageError(f"{error}, and waiting has not helped; try again later")
        pause = retry.pause_s(error, max(1, self._limits_in_a_row))
        self._window, self._resume_at = 1, max(self._resume_at, time.monotonic() + pause)
        entry.limits += 1
        (self._again if entry.limits == 1 else self._last).append(entry)

    def _salvage(self) -> None:
        deadline = time.monotonic() + (GRACE_S if self._sender.salvage else 0)
        with suppress(queue.Empty):
            while self._flying:
                self._keep_quietly(*self._results.get(timeout=max(0.0, deadline - time.monotonic())))
        for entry in list(self._flying):
            self._keep_quietly(entry, None)

    def _keep_quietly(self, entry: _Entry[R], result: Reply | Exception | None) -> None:
        with suppress(Exception):  # the first cause is the one to report
            self._keep(
                entry.request, result if isinstance(result, Reply) else None, self._settle(entry, result)
            )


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
