"""One chat completion through the official SDK, checked where it enters."""

from dataclasses import dataclass
from typing import Any

import openai

from edge_heron.api_errors import PassingError, json_object
from edge_heron.endpoint import Endpoint


@dataclass(frozen=True)
class Reply:
    raw: str
    content: str | None
    refusal: str | None
    finish_reason: str | None
    model: str | None
    input_tokens: int | None
    output_tokens: int | None


def complete(client: openai.OpenAI, endpoint: Endpoint, body: dict[str, Any]) -> Reply:
    rest = {name: value for name, value in body.items() if name not in ("model", "messages")}
    response = client.chat.completions.with_raw_response.create(
        model=body["model"], messages=body["messages"], extra_body=rest
    )
    return read_reply(endpoint, response.http_response.text)


def read_reply(endpoint: Endpoint, text: str) -> Reply:
    raw = endpoint.redact(text)
    body = json_object(endpoint, raw)
    choices = body.get("choices")
    choice = choices[0] if isinstance(choices, list) and choices else None
    if not isinstance(choice, dict) or not isinstance(message := choice.get("message"), dict):
        raise PassingError(f"{endpoint.host} sent a reply that is not a chat completion", raw)
    usage = body["usage"] if isinstance(body.get("usage"), dict) else {}
    return Reply(
        raw=raw,
        content=_text(message.get("content")),
        refusal=_text(message.get("refusal")),
        finish_reason=_text(choice.get("finish_reason")),
        model=_text(body.get("model")),
        input_tokens=_count(usage.get("prompt_tokens")),
        output_tokens=_count(usage.get("completion_tokens")),
    )


def _text(value: object) -> str | None:
    # JSON can spell half a surrogate pair, which SQLite refuses.
    return value.encode(errors="replace").decode() if isinstance(value, str) else None


def _count(value: object) -> int | None:
    return value if isinstance(value, int) and 0 <= value < 2**40 else None
