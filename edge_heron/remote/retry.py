"""Trying a request again after a fault that may pass."""

import threading
from collections.abc import Callable
from typing import TypeVar

import tenacity

from edge_heron.remote.endpoint import Endpoint
from edge_heron.remote.errors import OutageError, RetryableError, once

T = TypeVar("T")
ATTEMPTS = 4
FIRST_PAUSE_S = 0.5
_LONGEST_PAUSE_S = 120.0


def with_retries(endpoint: Endpoint, request: Callable[[], T], stop: threading.Event | None = None) -> T:
    """Raises only an ApiError or OfflineError. Setting `stop` ends a pause, and no further try is made."""
    stopping, faults = stop or threading.Event(), list[RetryableError]()

    def pause_s(state: tenacity.RetryCallState) -> float:
        fault = state.outcome.exception() if state.outcome else None
        assert isinstance(fault, RetryableError)
        faults.append(fault)
        if fault.retry_after_s > _LONGEST_PAUSE_S:
            raise OutageError(f"{fault}, and asks for a wait of {fault.retry_after_s:,.0f} s; try again then")
        return max(fault.retry_after_s, tenacity.wait_exponential(FIRST_PAUSE_S)(state))

    def sleep(seconds: float) -> None:
        if stopping.wait(seconds):
            raise faults[-1]

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(RetryableError),
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        wait=pause_s,
        sleep=sleep,
        reraise=True,
    )
    return retrying(lambda: once(endpoint, request))
