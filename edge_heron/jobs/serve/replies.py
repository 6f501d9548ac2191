"""The shapes in which OpenAI's chat API replies."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from edge_heron.engines.packages import PackagedAnswer
from edge_heron.events import Token
from edge_heron.jobs.serve.errors import HttpError
from edge_heron.jobs.serve.formats import ForcedTools
from edge_heron.records.answers import Answer

Json = dict[str, Any]
_ERROR_TYPES = {429: "rate_limit_error", 500: "server_error", 503: "server_error"}


def error_body(error: HttpError) -> Json:
    kind = _ERROR_TYPES.get(error.status, "invalid_request_error")
    return {"error": {"message": str(error), "type": kind, "param": error.param, "code": error.code}}


@dataclass(frozen=True)
class Wanted:
    """What a request asks of its reply's shape."""

    stream: bool = False
    include_usage: bool = False
    logprobs: bool = False
    is_json: bool = False
    tools: ForcedTools | None = None


class Completion:
    def __init__(self, model: str, wanted: Wanted) -> None:
        self._head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": model}
        self._wanted = wanted

    def whole(self, answer: Answer, tokens: Sequence[Token]) -> Json:
        message = {"role": "assistant", **self.content(answer), "refusal": None}
        if answer.thought:
            message["reasoning_content"] = answer.thought
        choice = {"index": 0, "message": message, **self._ending(answer, tokens)}
        return self._head | {"object": "chat.completion", "choices": [choice], "usage": _usage(answer)}

    def content(self, answer: Answer) -> Json:
        """JSON that was cut off has none."""
        if self._wanted.is_json and answer.stop_reason != "stop":
            return {"content": None}
        if tools := self._wanted.tools:
            call = {"index": 0, "id": f"call_{secrets.token_hex(12)}", "type": "function"}
            return {"content": None, "tool_calls": [call | {"function": tools.call(answer.text)}]}
        return {"content": answer.text}

    def chunk(self, delta: Json, tokens: Sequence[Token] = (), ending: Answer | None = None) -> Json:
        choice = {"index": 0, "delta": delta, **self._ending(ending, tokens)}
        return self._head | {"object": "chat.completion.chunk", "choices": [choice]}

    def usage_chunk(self, answer: Answer) -> Json:
        return self.chunk({}) | {"choices": [], "usage": _usage(answer)}

    def _ending(self, answer: Answer | None, tokens: Sequence[Token]) -> Json:
        logprobs = (
            {"content": list(map(_logprobs, tokens)), "refusal": None} if self._wanted.logprobs else None
        )
        if answer is None:
            return {"logprobs": logprobs, "finish_reason": None}
        reason = "length" if answer.stop_reason != "stop" else "tool_calls" if self._wanted.tools else "stop"
        fields = {name: asdict(field) for name, field in answer.fields.items()} if answer.fields else None
        ending = {
            "logprobs": logprobs,
            "finish_reason": reason,
            "confidence": answer.confidence,
            "fields": fields,
        }
        if isinstance(answer, PackagedAnswer):
            return ending | {"needs_review": answer.needs_review, "overrides": list(answer.overrides)}
        return ending


def _logprobs(token: Token) -> Json:
    def entry(data: bytes, logprob: float) -> Json:
        return {"token": data.decode(errors="replace"), "logprob": logprob, "bytes": list(data)}

    return entry(token.data, token.logprob) | {"top_logprobs": [entry(*each) for each in token.likeliest]}


def _usage(answer: Answer) -> Json:
    read, written = (answer.image_tokens or 0) + (answer.prompt_tokens or 0), answer.answer_tokens or 0
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
