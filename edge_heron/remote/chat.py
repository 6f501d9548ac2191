"""One chat completion through the official SDK, checked where it enters."""

from dataclasses import dataclass
from typing import Annotated, Any

import openai
from pydantic import AfterValidator, BaseModel, Field, InstanceOf

from edge_heron.remote.endpoint import Endpoint
from edge_heron.remote.replies import Lenient, parse_reply

# JSON can spell half a surrogate pair, which SQLite refuses.
_Text = Annotated[InstanceOf[str], AfterValidator(lambda text: text.encode(errors="replace").decode())]
_Count = Annotated[int, Field(strict=True, ge=0, lt=2**40)]


class _Message(BaseModel):
    content: Lenient[_Text] = None
    refusal: Lenient[_Text] = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: Lenient[_Text] = None


class _Usage(BaseModel):
    prompt_tokens: Lenient[_Count] = None
    completion_tokens: Lenient[_Count] = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    model: Lenient[_Text] = None
    usage: Lenient[_Usage] = None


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
    body = parse_reply(_Completion, endpoint, raw, "is not a chat completion")
    choice, usage = body.choices[0], body.usage or _Usage()
    return Reply(
        raw=raw,
        content=choice.message.content,
        refusal=choice.message.refusal,
        finish_reason=choice.finish_reason,
        model=body.model,
        input_tokens=usage.prompt_tokens,
        output_tokens=usage.completion_tokens,
    )
