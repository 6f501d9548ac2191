"""Sending requests to a judge, several at a time, and handing over each reply as it arrives."""

import queue
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from edge_heron.judge.client import JudgeClient, Outcome
from edge_heron.remote.chat import Reply
from edge_heron.remote.errors import OutageError, RequestError, RetryableError

_FAULTS_IN_A_ROW = 8
_GRACE_S = 3.0


@dataclass(frozen=True)
class JudgeRequest:
    key: str
    """What its reply is filed under."""
    label: str
    body: dict[str, Any]


def send_all(
    client: JudgeClient,
    requests: Iterable[JudgeRequest],
    concurrency: int,
    admit: Callable[[JudgeRequest], bool],
    keep: Callable[[JudgeRequest, Outcome | None], None],
) -> bool:
    """Returns False if it stopped at a request that `admit` refused with nothing in flight.

    Both callbacks run on the caller's thread, and a new request starts only after `keep` returns, so a crash
    loses at most `concurrency` replies. `keep` gets None for a request that ended the job. The first request
    goes alone, so that a bad key or a retired model costs one.
    """
    results: queue.SimpleQueue[tuple[JudgeRequest, Reply | Exception]] = queue.SimpleQueue()
    stop = threading.Event()

    def work(request: JudgeRequest) -> None:
        try:
            results.put((request, client.ask(request.body, stop)))
        except Exception as error:
            results.put((request, error))

    waiting, window, flying, faults = iter(requests), 1, 0, 0
    upcoming = next(waiting, None)
    ending: Exception | None = None
    try:
        while True:
            while ending is None and flying < window and upcoming and admit(upcoming):
                # A daemon, so that Ctrl-C need not wait out a server that has hung.
                threading.Thread(target=work, args=(upcoming,), daemon=True).start()
                flying, upcoming = flying + 1, next(waiting, None)
            if not flying:
                break
            request, outcome = results.get()
            flying, window = flying - 1, concurrency
            if isinstance(outcome, Reply | RequestError):
                keep(request, outcome)
                faults = faults + 1 if isinstance(outcome, RetryableError) else 0
                if faults == _FAULTS_IN_A_ROW:
                    ending = ending or OutageError(f"{faults} requests in a row failed: {outcome}")
            else:
                keep(request, None)
                ending = ending or outcome
            if ending:
                stop.set()
    except BaseException:  # Ctrl-C, or a listener that stops the job
        stop.set()
        deadline = time.monotonic() + _GRACE_S  # replies on their way are already paid for
        with suppress(queue.Empty):
            for _ in range(flying):
                request, outcome = results.get(timeout=max(0.0, deadline - time.monotonic()))
                if isinstance(outcome, Reply):
                    with suppress(Exception):  # the first cause is the one to report
                        keep(request, outcome)
        raise
    if ending:
        raise ending
    return upcoming is None
