"""The shapes in which OpenAI's chat API replies."""

import secrets
import time
from typing import Any

from edge_heron.jobs.serve.requests import HttpError
from edge_heron.records.answers import Answer

Json = dict[str, Any]
_ERROR_TYPES = {429: "rate_limit_error", 500: "server_error", 503: "server_error"}


def error_body(error: HttpError) -> Json:
    kind = _ERROR_TYPES.get(error.status, "invalid_request_error")
    return {"error": {"message": str(error), "type": kind, "param": error.param, "code": error.code}}


class Completion:
    def __init__(self, model: str) -> None:
        self._head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": model}

    def whole(self, answer: Answer) -> Json:
        message = {"role": "assistant", "content": answer.text, "refusal": None}
        if answer.thought:
            message["reasoning_content"] = answer.thought
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": _reason(answer)}
        return self._head | {"object": "chat.completion", "choices": [choice], "usage": _usage(answer)}

    def chunk(self, delta: Json, ending: Answer | None = None) -> Json:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": ending and _reason(ending)}
        return self._head | {"object": "chat.completion.chunk", "choices": [choice]}

    def usage_chunk(self, answer: Answer) -> Json:
        return self.chunk({}) | {"choices": [], "usage": _usage(answer)}


def _reason(answer: Answer) -> str:
    return "stop" if answer.stop_reason == "stop" else "length"


def _usage(answer: Answer) -> Json:
    read, written = (answer.image_tokens or 0) + (answer.prompt_tokens or 0), answer.answer_tokens or 0
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
