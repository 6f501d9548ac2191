"""The reply to a chat request, checked where it enters."""

import json
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, InstanceOf

from edge_heron.remote.endpoint import Endpoint
from edge_heron.remote.errors import Lenient, error_inside, parse_reply
from edge_heron.remote.faults import RetryableError
from edge_heron.remote.money import input_tokens
from edge_heron.text.reasoning import Split, split_reasoning
from edge_heron_models.errors import one_line

# JSON can spell half a surrogate pair, which SQLite refuses.
_Text = Annotated[InstanceOf[str], AfterValidator(lambda text: text.encode(errors="replace").decode())]
_Count = Annotated[int, Field(strict=True, gt=0, lt=2**40)]
"""A count of 0 is how some servers say that they did not count."""
_CUT_OFF = ("length", "max_tokens", "model_length")
# Servers' words for an answer that the model ended itself. Any other means that something else ended it.
_FINISHED = ("", "stop", "stop_sequence", "eos", "eos_token", "end_turn", "complete", "completed")
_SMALL_CONTEXTS = (2048, 4096, 8192, 16384, 32768)


class _Part(BaseModel):
    type: Lenient[str] = None
    text: Lenient[_Text] = None
    refusal: Lenient[_Text] = None
    thinking: Lenient["_Text | list[_Part]"] = None
    thought: Lenient[bool] = None

    @property
    def is_reply(self) -> bool:
        return self.type in (None, "text", "output_text") and self.text is not None and not self.thought

    @property
    def words(self) -> str:
        if isinstance(self.thinking, list):
            return "".join(part.words for part in self.thinking)
        return self.thinking or self.text or ""


class _Message(BaseModel):
    content: Lenient[_Text | list[_Part | _Text]] = None
    refusal: Lenient[_Text] = None
    reasoning_content: Lenient[_Text] = None
    reasoning: Lenient[_Text] = None
    thinking: Lenient[_Text] = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: Lenient[_Text] = None
    error: Any = None


class _Usage(BaseModel):
    prompt_tokens: Lenient[_Count] = None
    completion_tokens: Lenient[_Count] = None
    total_tokens: Lenient[_Count] = None

    @property
    def counts(self) -> tuple[int | None, int | None]:
        """Some servers bill reasoning, and count it only in the total."""
        rest = self.total_tokens - self.prompt_tokens if self.total_tokens and self.prompt_tokens else 0
        return self.prompt_tokens, max(self.completion_tokens or 0, rest) or None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    model: Lenient[_Text] = None
    usage: Lenient[_Usage] = None
    error: Any = None


@dataclass(frozen=True)
class Reply:
    raw: str
    content: str | None
    """It may still hold reasoning in tags; `split` takes that out."""
    reasoning: str | None
    """Reasoning that came in a field or a part of its own."""
    refusal: str | None
    finish_reason: str | None
    model: str | None
    input_tokens: int | None
    output_tokens: int | None
    seconds: float = 0.0

    @property
    def cut_off(self) -> bool:
        return (self.finish_reason or "").lower() in _CUT_OFF

    @property
    def failure(self) -> str | None:
        """What the server did in place of answering. Its text is then a message or a fragment."""
        if self.cut_off or (self.finish_reason or "").lower() in _FINISHED:
            return None
        said = f": {one_line(self.content, 200)}" if self.content and self.content.strip() else ""
        return f"ended its reply with the finish reason {one_line(self.finish_reason, 40)}{said}"

    @property
    def split(self) -> Split:
        found = split_reasoning(self.content or "")
        return replace(found, reasoning="\n".join(filter(None, (self.reasoning, found.reasoning))) or None)


def read_reply(endpoint: Endpoint, text: str) -> Reply:
    raw = endpoint.redact(text)
    try:
        body = parse_reply(_Completion, endpoint, raw, "is not a chat completion")
    except RetryableError as error:
        raise error_inside(endpoint, raw) or error from None
    choice, (tokens_in, tokens_out) = body.choices[0], (body.usage or _Usage()).counts
    message = choice.message
    given = [message.content] if isinstance(message.content, str) else message.content or []
    parts = [_Part(text=part) if isinstance(part, str) else part for part in given]
    said = [part.words for part in parts if part.is_reply]
    passages = [message.reasoning_content or message.reasoning or message.thinking]
    passages += [part.words for part in parts if not part.is_reply]
    return Reply(
        raw=raw,
        content="".join(said) if said else None,
        reasoning="\n".join(filter(None, passages)).strip() or None,
        refusal=message.refusal or next((part.refusal for part in parts if part.refusal), None),
        finish_reason="error" if body.error or choice.error else choice.finish_reason,
        model=body.model,
        input_tokens=tokens_in,
        output_tokens=tokens_out,
    )


def usage_in(raw: str) -> tuple[int | None, int | None]:
    """Input and output tokens, of a body that is no completion and may be billed all the same."""
    try:
        return _Usage.model_validate(json.loads(raw)["usage"]).counts
    except (ValueError, LookupError, TypeError, RecursionError):
        return None, None


def cut_prompt(endpoint: Endpoint, body: dict[str, Any], reply: Reply) -> str | None:
    """Why the reply is worthless, where the server read only part of the prompt, as Ollama may."""
    read, sent = reply.input_tokens, input_tokens(body)
    if read is None or not endpoint.is_private:
        return None
    # The estimate is rough, so it takes either a wide gap or a count that is exactly a context's size.
    filled = any(size - 1 <= read <= size < sent for size in _SMALL_CONTEXTS)
    if not filled and not (sent > 4096 and read < sent / 2):
        return None
    return (
        f"{endpoint.host} read only {read:,} of the prompt's roughly {sent:,} tokens; give the server a "
        "longer context (for Ollama, set OLLAMA_CONTEXT_LENGTH)"
    )
