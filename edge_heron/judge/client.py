"""Talking to a judge's endpoint, one request at a time."""

import threading
from collections.abc import Callable
from typing import Any

from edge_heron.remote.chat import Reply, complete
from edge_heron.remote.endpoint import Endpoint
from edge_heron.remote.errors import RequestError, StopError, json_object, once
from edge_heron.remote.retry import with_retries

Outcome = Reply | RequestError
_LOOKUP_TIMEOUT_S = 10.0


class JudgeClient:
    """Safe to share between threads."""

    def __init__(self, endpoint: Endpoint, timeout_s: float) -> None:
        self.endpoint = endpoint
        self.sdk = endpoint.client(timeout_s)

    def close(self) -> None:
        self.sdk.close()

    def served_models(self) -> list[str] | None:
        """None where the endpoint will not say."""
        listed = self._look_up(self.sdk.models.with_raw_response.list).get("data")
        if not isinstance(listed, list):
            return None
        return [str(model["id"]) for model in listed if isinstance(model, dict) and "id" in model]

    def shutdown_date(self, model: str) -> str | None:
        date = self._look_up(self.sdk.models.with_raw_response.retrieve, model).get("shutdown_date")
        return date if isinstance(date, str) else None

    def ask(self, body: dict[str, Any], stop: threading.Event) -> Outcome:
        """Raises StopError or OfflineError where the fault is not this request's."""
        try:
            return with_retries(self.endpoint, lambda: complete(self.sdk, self.endpoint, body), stop)
        except RequestError as error:
            return error

    def _look_up(self, call: Callable[..., Any], *arguments: str) -> dict[str, Any]:
        """Only being offline is an error here. Any other fault that matters shows on the first verdict."""

        def fetch() -> dict[str, Any]:
            return json_object(self.endpoint, call(*arguments, timeout=_LOOKUP_TIMEOUT_S).http_response.text)

        try:
            return once(self.endpoint, fetch)
        except (StopError, RequestError):
            return {}
