"""Trying a request again after a fault that may pass."""

from collections.abc import Callable
from typing import TypeVar

import tenacity

from edge_heron.remote.endpoint import Endpoint
from edge_heron.remote.errors import once
from edge_heron.remote.faults import OutageError, RetryableError

T = TypeVar("T")
ATTEMPTS = 4
FIRST_PAUSE_S = 0.5
_LONGEST_PAUSE_S = 120.0


def pause_s(fault: RetryableError, tries: int) -> float:
    """Raises OutageError where the endpoint asks for a longer wait than a command should make."""
    if fault.retry_after_s > _LONGEST_PAUSE_S:
        error = OutageError(f"{fault}, and asks for a wait of {fault.retry_after_s:,.0f} s; try again then")
        error.retry_after_s = fault.retry_after_s
        raise error
    return max(fault.retry_after_s, FIRST_PAUSE_S * 2.0 ** (tries - 1))


def with_retries(endpoint: Endpoint, request: Callable[[], T]) -> T:
    """For requests that cost nothing. Raises only an ApiError or OfflineError."""

    def wait(state: tenacity.RetryCallState) -> float:
        fault = state.outcome.exception() if state.outcome else None
        assert isinstance(fault, RetryableError)
        return pause_s(fault, state.attempt_number)

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(RetryableError),
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        wait=wait,
        reraise=True,
    )
    return retrying(lambda: once(endpoint, request))
