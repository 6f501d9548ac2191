"""Asking a judge for verdicts."""

import threading
from typing import Any

from edge_heron.api_errors import PassingError, RequestError, StopError, json_object, once, with_retries
from edge_heron.benchmarks.benchmark import Question
from edge_heron.chat import Reply, complete
from edge_heron.endpoint import Endpoint
from edge_heron.judge.judges import Judge
from edge_heron.judge.marks import read_marks
from edge_heron.judge.prompt import judge_messages
from edge_heron.judge.verdict import Verdict
from edge_heron_models.errors import one_line

_LIST_TIMEOUT_S = 10.0


def request_body(judge: Judge, question: Question, answer: str) -> dict[str, Any]:
    return {"model": judge.name, "messages": judge_messages(question, answer), **judge.parameters}


class JudgeClient:
    """Safe to share between threads."""

    def __init__(self, endpoint: Endpoint, timeout_s: float) -> None:
        self.endpoint = endpoint
        self.sdk = endpoint.client(timeout_s)

    def close(self) -> None:
        self.sdk.close()

    def served_models(self) -> list[str] | None:
        """None where the endpoint will not say. A fault that matters shows again on the first verdict."""

        def fetch() -> dict[str, Any]:
            response = self.sdk.models.with_raw_response.list(timeout=_LIST_TIMEOUT_S)
            return json_object(self.endpoint, response.http_response.text)

        try:
            listed = once(self.endpoint, fetch).get("data")
        except (StopError, RequestError):
            return None
        if not isinstance(listed, list):
            return None
        return [str(model["id"]) for model in listed if isinstance(model, dict) and "id" in model]

    def ask(self, body: dict[str, Any], stop: threading.Event) -> Verdict:
        """Raises StopError or OfflineError where the fault is not this request's."""
        try:
            return verdict_of(
                with_retries(self.endpoint, lambda: complete(self.sdk, self.endpoint, body), stop)
            )
        except RequestError as error:
            return failure_of(error)


def failure_of(error: RequestError) -> Verdict:
    message = str(error).encode(errors="replace").decode()
    return Verdict("unanswered" if isinstance(error, PassingError) else "failed", error.raw, error=message)


def verdict_of(reply: Reply) -> Verdict:
    content, marks, error = reply.content or "", None, None
    if reply.refusal or reply.finish_reason == "content_filter":
        error = f"the judge refused: {one_line(reply.refusal or 'content filter', 100)}"
    elif not content.strip():
        error = "the judge's reply is empty"
    else:
        # Where the reply was cut off, its last line may be: "8 1" could have been "8 10".
        marks = read_marks(content.rpartition("\n")[0] if reply.finish_reason == "length" else content)
        if marks is None:
            error = f"no two marks from 0 to 10 can be read in the reply: {one_line(content, 60)}"
    return Verdict(
        "marked" if marks else "failed",
        reply.raw,
        marks,
        reply.content,
        error,
        reply.model,
        reply.input_tokens,
        reply.output_tokens,
    )
