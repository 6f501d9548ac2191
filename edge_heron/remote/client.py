"""Talking to an endpoint: its chat route, and what it says of its models."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import openai

from edge_heron.remote.chat import Reply, read_reply
from edge_heron.remote.endpoint import CONNECT_TIMEOUT_S, Endpoint
from edge_heron.remote.errors import json_object, once
from edge_heron.remote.faults import RequestError, StopError

_LOOKUP_TIMEOUT = openai.Timeout(10.0, connect=CONNECT_TIMEOUT_S)


class Client:
    """Safe to share between threads."""

    def __init__(self, endpoint: Endpoint, timeout_s: float) -> None:
        self.endpoint = endpoint
        self.sdk = endpoint.client(timeout_s)

    def close(self) -> None:
        self.sdk.close()

    def ask(self, body: dict[str, Any]) -> Reply:
        """One try."""
        rest = {name: value for name, value in body.items() if name not in ("model", "messages")}
        start = time.perf_counter()
        create = partial(self.sdk.chat.completions.with_raw_response.create, extra_body=rest)
        response = once(self.endpoint, lambda: create(model=body["model"], messages=body["messages"]))
        reply = read_reply(self.endpoint, response.http_response.text)
        return replace(reply, seconds=time.perf_counter() - start)

    def served_models(self) -> list[str] | None:
        """None where the endpoint will not say."""
        listed = self._look_up(self.sdk.models.with_raw_response.list).get("data")
        if not isinstance(listed, list):
            return None
        return [str(model["id"]) for model in listed if isinstance(model, dict) and "id" in model]

    def unlisted_warning(self, model: str) -> str | None:
        """LM Studio and llama.cpp answer to any name with whatever is loaded. Azure lists no deployments."""
        served = None if self.endpoint.azure else self.served_models()
        # Ollama adds a tag to its names, and Gemini a prefix.
        if not served or {model, f"{model}:latest", f"models/{model}"} & set(served):
            return None
        return (
            f"Warning: {self.endpoint.host} does not list {model}, and may answer with another model; "
            f"it lists {', '.join(served[:6])}"
        )

    def shutdown_date(self, model: str) -> str | None:
        date = self._look_up(self.sdk.models.with_raw_response.retrieve, model).get("shutdown_date")
        return date if isinstance(date, str) else None

    def _look_up(self, call: Callable[..., Any], *arguments: str) -> dict[str, Any]:
        """Only being offline is an error here. Any other fault that matters shows on the first request."""

        def fetch() -> dict[str, Any]:
            return json_object(self.endpoint, call(*arguments, timeout=_LOOKUP_TIMEOUT).http_response.text)

        try:
            return once(self.endpoint, fetch)
        except (StopError, RequestError):
            return {}
