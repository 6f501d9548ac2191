"""Reading a request to OpenAI's chat API. What matters to the answer and is unsupported is refused."""

import base64
import re
import secrets
import string
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, Literal

from PIL import Image
from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, ValidationError

from edge_heron.device.memory import resident_bytes
from edge_heron.engines.packages import Package
from edge_heron.files.image_decoding import Room, decode_image
from edge_heron.files.image_memory import PIXEL_BYTES
from edge_heron.files.schemas import enforceable
from edge_heron.jobs.serve import limits
from edge_heron.jobs.serve.errors import HttpError, unsupported
from edge_heron.jobs.serve.formats import ForcedTools, ResponseFormat, Tool, ToolChoice
from edge_heron.records.decoding import SETTINGS, Decoding, SettingError
from edge_heron.records.messages import Conversation, Message
from edge_heron.records.schemas import Schema
from edge_heron.runtime.images import mark_single_use
from edge_heron_models.errors import first_problem

_MOST_PROBLEM_CHARACTERS = 300  # pydantic may quote the input
_DATA_URL = re.compile(r"data:[^,]*;base64,", re.IGNORECASE)
_WIDE_ESCAPE = re.compile(rb"\\u(?!00[0-7])")
_HARMLESS = (
    "model user metadata store service_tier safety_identifier prompt_cache_key prompt_cache_retention "
    "prediction parallel_tool_calls functions "  # OpenAI's
    "cache_prompt id_slot timings_per_token return_progress keep_alive ttl request_id priority cache_salt "
    "id chat_id session_id"  # those of other servers, and of chat programs
)
"""These cannot change an answer. Any other field that is not known is refused, since it might."""
_NEUTRAL: dict[str, tuple[Any, ...]] = {  # the values at which a field changes nothing
    **dict.fromkeys(("n", "best_of", "typical_p", "typ_p", "tfs_z", "length_penalty"), (1,)),
    **dict.fromkeys(("mirostat", "min_tokens", "top_a", "dry_multiplier", "xtc_probability"), (0,)),
    **dict.fromkeys(("echo", "ignore_eos", "use_beam_search", "dynatemp_range", "n_probs"), (False,)),
    "modalities": (["text"],),
    "function_call": ("none", "auto"),
}
_ASKING = ("user", "tool")
_SYSTEM = ("system", "developer")
_EMPTY: tuple[Any, ...] = (None, "", [], {})


class _TextPart(BaseModel):
    type: Literal["text"]
    text: str


class _Url(BaseModel):
    url: str


class _ImagePart(BaseModel):
    type: Literal["image_url"]
    image_url: Annotated[_Url, BeforeValidator(lambda v: {"url": v} if isinstance(v, str) else v)]


def _as_parts(content: object) -> object:
    """Clients also send null for no text, and bare strings among the parts."""
    parts = [content or ""] if isinstance(content, str) or content in _EMPTY else content
    if not isinstance(parts, list):
        return parts
    return [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]


class _Arguments(BaseModel):
    arguments: str


class _ToolCall(BaseModel):
    function: _Arguments


class _RequestMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Annotated[
        list[Annotated[_TextPart | _ImagePart, Field(discriminator="type")]], BeforeValidator(_as_parts)
    ] = Field(None, validate_default=True)
    tool_calls: list[_ToolCall] | None = None
    images: list[Any] | None = None

    @property
    def texts(self) -> list[str]:
        """An earlier call of a tool was the model's answer, and is shown to it as that."""
        texts = [part.text for part in self.content if isinstance(part, _TextPart)]
        return [*texts, *(call.function.arguments for call in self.tool_calls or ())]

    @property
    def text(self) -> str:
        return "\n".join(filter(None, self.texts))


class _StreamOptions(BaseModel):
    include_usage: bool | None = None


_Limit = Annotated[int, Field(ge=1)] | Literal[-1] | None


class CompletionRequest(BaseModel, extra="allow"):
    messages: Annotated[list[_RequestMessage], Field(min_length=1, max_length=limits.MAX_MESSAGES)]
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    max_tokens: _Limit = None
    max_completion_tokens: _Limit = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    seed: int | None = None
    stop: Annotated[
        Annotated[list[Annotated[str, Field(max_length=256)]], Field(max_length=16)] | None,
        BeforeValidator(lambda v: [v] if isinstance(v, str) else v),
    ] = None
    repetition_penalty: float | None = None
    logprobs: bool | None = None
    top_logprobs: int | None = None
    response_format: ResponseFormat | None = None
    json_schema: Schema | None = Field(None, validation_alias=AliasChoices("json_schema", "guided_json"))
    """As the clients of llama.cpp and vLLM send it."""
    tools: list[Tool] | None = None
    tool_choice: ToolChoice | Literal["none", "auto", "required", "any"] | None = None

    def forced_tools(self) -> ForcedTools | None:
        """A tool that is only offered is passed over."""
        if self.tool_choice is None or self.tool_choice in ("none", "auto"):
            return None
        return ForcedTools(self.tools or [], self.tool_choice)

    def decoding(self, usual: Decoding) -> Decoding:
        """The server's own settings, which are those that a sweep measured, hold unless they are replaced."""
        given = {name: value for name, value in self if value is not None}
        settings = {name: given[name] for name in given if name in SETTINGS and SETTINGS[name].in_requests}
        for name, value in (self.model_extra or {}).items():
            if not (
                name in settings or name in _HARMLESS.split() or value in (*_EMPTY, *_NEUTRAL.get(name, ()))
            ):
                raise unsupported(name)
        if (limit := self.max_completion_tokens or self.max_tokens) and limit > 0:
            settings["max_new_tokens"] = limit
        if self.seed is not None:
            settings["seed"] = self.seed % 2**32
        elif self.temperature:
            settings["seed"] = secrets.randbits(32)
        if self.logprobs or self.top_logprobs:
            settings["top_logprobs"] = self.top_logprobs or 0
        # As vLLM's clients write them.
        if self.repetition_penalty is not None:
            settings.setdefault("repeat_penalty", self.repetition_penalty)
        if settings.get("top_k") == -1:
            settings["top_k"] = 0
        if (schema := self._schema(usual)) and schema != usual.schema:
            settings = {"stop": (), "no_repeat_ngram": 0} | settings  # the server's own are for prose
        return replace(usual, **settings, schema=schema)

    def _schema(self, usual: Decoding) -> str | None:
        if tools := self.forced_tools():
            param, wanted = "tools", tools.schema
        elif self.json_schema:
            param, wanted = "json_schema", self.json_schema
        elif self.response_format and (given := self.response_format.wanted(usual.json_schema)):
            param, wanted = "response_format", given
        else:
            return None if self.response_format else usual.enforced_schema
        try:
            return enforceable(wanted)
        except SettingError as error:
            raise HttpError(f"the schema in {param} {error.args[1]}", param) from None

    def departures(self, package: Package, decoding: Decoding) -> tuple[str, ...]:
        """The names of what it asks for that the package was not measured with."""
        systems = [each.text for each in self.messages if each.role in _SYSTEM and each.text]
        asked = replace(decoding, system="\n".join(systems) or decoding.system)
        turns = sum(each.role not in _SYSTEM for each in self.messages)
        question = self.messages[-1].text.strip() or None
        images = sum(isinstance(part, _ImagePart) for each in self.messages for part in each.content)
        return package.overrides(asked, question, images, has_history=turns > 1)

    def conversation(
        self, decoding: Decoding, room_bytes: int = limits.IMAGE_ROOM_BYTES, question: str | None = None
    ) -> Conversation:
        """Decodes the images within `room_bytes`. To make room it empties the request, so it comes last.

        `question` is asked where the last message has no text.
        """
        last = self.messages[-1]
        if question and not last.text.strip():
            shown = [part for part in last.content if isinstance(part, _ImagePart)]
            last.content = [*shown, _TextPart(type="text", text=question)]
        if self.model_extra:
            self.model_extra.clear()
        parts = [part for message in self.messages for part in message.content]
        images = iter(_images([part.image_url for part in parts if isinstance(part, _ImagePart)], room_bytes))
        systems: list[str] = []
        turns: list[Message] = []
        for message in self.messages:
            if message.role in _ASKING:
                turns.append(_user_turn(message, decoding, images, is_last=message is self.messages[-1]))
            elif message.role == "assistant":
                turns.append(Message("assistant", (message.text,)))
            elif message.text:
                systems.append(message.text)
        system = "\n".join(systems) or decoding.system
        return (Message("system", (system,)), *turns) if system else tuple(turns)


def parse_request(body: bytes) -> CompletionRequest:
    _require_modest_json(body)
    try:
        request = CompletionRequest.model_validate_json(body)
    except ValidationError as error:
        place = error.errors()[0]["loc"]
        problem = first_problem(error)[:_MOST_PROBLEM_CHARACTERS]
        raise HttpError(problem, str(place[0]) if place else None) from None
    if any(message.images for message in request.messages):
        raise unsupported("images", "send each image as an image_url part of the message's content")
    parts = [(message.role, part) for message in request.messages for part in message.content]
    shown_by = [role for role, part in parts if isinstance(part, _ImagePart)]
    text_bytes = sum(len(text.encode()) for message in request.messages for text in message.texts)
    faults = {
        "the last message must be the user's": request.messages[-1].role not in _ASKING,
        "only the user's messages may hold images": set(shown_by) - {"user"},
        f"a request may hold at most {limits.MAX_PARTS:,} parts": len(parts) > limits.MAX_PARTS,
        f"a request may hold at most {limits.MAX_IMAGES} images": len(shown_by) > limits.MAX_IMAGES,
        f"a request may hold at most {limits.MAX_TEXT_BYTES:,} bytes of text": text_bytes
        > limits.MAX_TEXT_BYTES,
    }
    if fault := next((words for words, found in faults.items() if found), None):
        raise HttpError(fault, "messages")
    return request


def _require_modest_json(body: bytes) -> None:
    """Before parsing, which takes up to 100 bytes for a value of two, and 4 for a character of one."""
    plain = body.replace(b"\\\\", b"..").replace(b'\\"', b"..")  # now each quote begins or ends a string
    pieces = plain.split(b'"', 4 * limits.MAX_JSON_VALUES + 1)  # a member has up to four
    values = sum(piece.count(mark) for piece in pieces[::2] for mark in (b",", b"[", b"{"))
    if values > limits.MAX_JSON_VALUES or len(pieces) > 4 * limits.MAX_JSON_VALUES + 1:
        raise HttpError(f"a request may hold at most {limits.MAX_JSON_VALUES:,} JSON values", status=413)
    image_bytes = sum(len(text) for text in pieces[1::2] if _is_like_an_image(text))
    if len(body) - image_bytes > limits.MAX_BYTES_BESIDE_IMAGES:
        most = limits.MAX_BYTES_BESIDE_IMAGES // 10**6
        raise HttpError(f"apart from its images' data: URLs, a request may be at most {most} MB", status=413)


def _is_like_an_image(text: bytes) -> bool:
    return text[:5].lower() == b"data:" and text.isascii() and not _WIDE_ESCAPE.search(text)


def _images(places: list[_Url], room_bytes: int) -> list[Image.Image]:
    files = {f"image {number}": _take_file(place, number) for number, place in enumerate(places, 1)}
    images: list[Image.Image] = []
    pixels = 0
    for name in list(files):
        held_bytes = sum(map(len, files.values())) + PIXEL_BYTES * pixels
        image = decode_image(files.pop(name), name, room=_less_metadata(room_bytes - held_bytes))
        mark_single_use(image)
        images.append(image)
        pixels += image.width * image.height
        if pixels > limits.MAX_PIXELS_IN_ALL:
            most = limits.MAX_PIXELS_IN_ALL // 10**6
            raise HttpError(f"the images have over {most} megapixels in all; scale them down", "messages")
    return images


def _less_metadata(room_bytes: int) -> Room:
    """What a header takes can only be measured. The usual amount is free, so that noise decides nothing."""
    usual_bytes = resident_bytes() + limits.METADATA_BYTES
    return lambda: room_bytes - max(0, resident_bytes() - usual_bytes)


def _user_turn(
    message: _RequestMessage, decoding: Decoding, images: Iterator[Image.Image], is_last: bool
) -> Message:
    parts = [part.text if isinstance(part, _TextPart) else next(images) for part in message.content]
    texts = [index for index, each in enumerate(parts) if isinstance(each, str)]
    if not texts:
        return Message("user", (*parts, decoding.asked("", is_last)))
    parts[texts[-1]] = decoding.asked(str(parts[texts[-1]]), is_last)
    if len(texts) == 1:  # most clients put the question first, and `run` measured it after the images
        parts.append(parts.pop(texts[0]))
    return Message("user", tuple(parts))


def _take_file(place: _Url, number: int) -> bytes:
    """Empties `place`, so that an image is not held twice."""
    url = place.url
    place.url = ""
    if not (header := _DATA_URL.match(url)):
        raise HttpError(
            f"image {number} must be a base64 data: URL; this server fetches no URL and reads no file",
            "messages",
            code="invalid_image_url",
        )
    try:
        letters = url[header.end() :].encode().translate(None, string.whitespace.encode())
        return base64.b64decode(letters, validate=True)
    except ValueError:
        raise HttpError(f"image {number} is not valid base64", "messages", code="invalid_base64") from None
