"""Sending requests to a judge, several at a time, and storing each verdict as it arrives."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from edge_heron.api_errors import StopError
from edge_heron.judge.client import JudgeClient
from edge_heron.judge.verdict import Verdict

_FAULTS_IN_A_ROW = 8
_GRACE_S = 3.0


@dataclass(frozen=True)
class Request:
    prompt: str
    """The key that its verdict is filed under."""
    label: str
    body: dict[str, Any]


def send_all(
    client: JudgeClient,
    requests: Iterable[Request],
    concurrency: int,
    keep: Callable[[Request, Verdict], None],
) -> None:
    """`keep` runs on the caller's thread, and a new request starts only after it returns.

    So a crash loses at most `concurrency` replies. The first request goes alone, so that a bad key or a
    retired model costs one. An error that ends the job is raised once those in flight have been kept.
    """
    results: queue.SimpleQueue[tuple[Request, Verdict | Exception]] = queue.SimpleQueue()
    stop = threading.Event()

    def work(request: Request) -> None:
        try:
            results.put((request, client.ask(request.body, stop)))
        except Exception as error:
            results.put((request, error))

    waiting, window, flying = iter(requests), 1, 0
    recent: deque[Verdict] = deque(maxlen=_FAULTS_IN_A_ROW)
    ending: Exception | None = None
    try:
        while True:
            while ending is None and flying < window and (request := next(waiting, None)):
                # A daemon, so that Ctrl-C need not wait out a server that has hung.
                threading.Thread(target=work, args=(request,), daemon=True).start()
                flying += 1
            if not flying:
                break
            request, outcome = results.get()
            flying, window = flying - 1, concurrency
            if isinstance(outcome, Exception):
                ending = ending or outcome
            else:
                keep(request, outcome)
                recent.append(outcome)
                if len(recent) == _FAULTS_IN_A_ROW and all(v.status == "unanswered" for v in recent):
                    ending = ending or StopError(f"{len(recent)} requests in a row failed: {outcome.error}")
            if ending:
                stop.set()
    except KeyboardInterrupt:
        stop.set()
        deadline = time.monotonic() + _GRACE_S  # replies on their way are already paid for
        with suppress(queue.Empty):
            for _ in range(flying):
                request, outcome = results.get(timeout=max(0.0, deadline - time.monotonic()))
                if isinstance(outcome, Verdict):
                    keep(request, outcome)
        raise
    finally:
        stop.set()
    if ending:
        raise ending
