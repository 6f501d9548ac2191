"""Reading a request to OpenAI's chat API. What matters to the answer and is unsupported is refused."""

import base64
import secrets
from dataclasses import replace
from typing import Annotated, Any, Literal

from PIL import Image
from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from edge_heron.files.image_decoding import MAX_PIXELS, decode_image
from edge_heron.records.answers import Decoding
from edge_heron.records.messages import Conversation, Message
from edge_heron_models.errors import EdgeHeronError, first_problem

_MOST_IMAGES, _MOST_CHARACTERS = 16, 500_000
_NEUTRAL: dict[str, tuple[Any, ...]] = {  # the values at which a parameter changes nothing
    "n": (1,),
    "frequency_penalty": (0,),
    "presence_penalty": (0,),
    "logit_bias": ({},),
    "logprobs": (False,),
    "tools": ([],),
    "functions": ([],),
    "response_format": ({"type": "text"},),
    "modalities": (["text"],),
}


class RequestError(EdgeHeronError):
    def __init__(
        self, message: str, param: str | None = None, status: int = 400, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.param, self.status, self.code = param, status, code


class _Text(BaseModel):
    type: Literal["text"]
    text: str


class _Url(BaseModel):
    url: str


class _Picture(BaseModel):
    type: Literal["image_url"]
    image_url: Annotated[_Url, BeforeValidator(lambda v: {"url": v} if isinstance(v, str) else v)]


class _Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[
        list[Annotated[_Text | _Picture, Field(discriminator="type")]],
        BeforeValidator(lambda v: [{"type": "text", "text": v}] if isinstance(v, str) else v),
        Field(min_length=1),
    ]


class _StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatRequest(BaseModel, extra="allow"):
    messages: Annotated[list[_Message], Field(min_length=1, max_length=256)]
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    max_tokens: Annotated[int, Field(ge=1)] | None = None
    max_completion_tokens: Annotated[int, Field(ge=1)] | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: float | None = None
    seed: int | None = None
    stop: Annotated[
        list[Annotated[str, Field(max_length=256)]],
        BeforeValidator(lambda v: [v] if isinstance(v, str) else v or []),
        Field(max_length=16),
    ] = []

    def decoding(self, usual: Decoding) -> Decoding:
        """The server's own settings, which are those that a sweep measured, hold unless they are replaced."""
        for name, value in (self.model_extra or {}).items():
            if name in _NEUTRAL and value is not None and value not in _NEUTRAL[name]:
                raise RequestError(f"{name} is not supported", name, code="unsupported_parameter")
        temperature = usual.temperature if self.temperature is None else self.temperature
        if temperature and self.top_p not in (None, 1):
            raise RequestError(
                "top_p is supported only at temperature 0", "top_p", code="unsupported_parameter"
            )
        seed = secrets.randbits(32) if self.temperature else usual.seed
        return replace(
            usual,
            max_new_tokens=self.max_completion_tokens or self.max_tokens or usual.max_new_tokens,
            temperature=temperature,
            seed=seed if self.seed is None else self.seed % 2**32,
            stop=tuple(self.stop),
        )

    def conversation(self, decoding: Decoding) -> Conversation:
        """Decodes the images, so it waits for the request's turn."""
        images, systems, turns = list[Image.Image](), list[str](), list[Message]()
        for message in self.messages:
            if message.role == "user":
                turns.append(_user_turn(message, decoding, images))
                continue
            text = "\n".join(part.text for part in message.content if isinstance(part, _Text))
            if message.role == "assistant":
                turns.append(Message("assistant", (text,)))
            else:
                systems.append(text)
        system = "\n".join(systems) or decoding.system
        return (Message("system", (system,)), *turns) if system else tuple(turns)


def parse_request(body: bytes) -> ChatRequest:
    try:
        request = ChatRequest.model_validate_json(body)
    except ValidationError as error:
        place = error.errors()[0]["loc"]
        raise RequestError(first_problem(error), str(place[0]) if place else None) from None
    parts = [(message.role, part) for message in request.messages for part in message.content]
    shown_by = [role for role, part in parts if isinstance(part, _Picture)]
    characters = sum(len(part.text) for _, part in parts if isinstance(part, _Text))
    faults = {
        "the last message must be the user's": request.messages[-1].role != "user",
        "only the user's messages may hold images": set(shown_by) - {"user"},
        f"a request may hold at most {_MOST_IMAGES} images": len(shown_by) > _MOST_IMAGES,
        f"a request may hold at most {_MOST_CHARACTERS:,} characters": characters > _MOST_CHARACTERS,
    }
    if fault := next((words for words, found in faults.items() if found), None):
        raise RequestError(fault, "messages")
    return request


def _user_turn(message: _Message, decoding: Decoding, images: list[Image.Image]) -> Message:
    parts: list[str | Image.Image] = []
    for part in message.content:
        if isinstance(part, _Picture):
            images.append(_image(part.image_url.url, f"image {len(images) + 1}"))
            if sum(image.width * image.height for image in images) > MAX_PIXELS:
                raise RequestError(
                    f"the images have over {MAX_PIXELS // 10**6} megapixels in all", "messages"
                )
        parts.append(part.text if isinstance(part, _Text) else images[-1])
    texts = [index for index, each in enumerate(parts) if isinstance(each, str)]
    if not texts:
        return Message("user", (*parts, decoding.asked("")))
    parts[texts[-1]] = decoding.asked(str(parts[texts[-1]]))
    if len(texts) == 1:  # most clients put the question first, and `run` measured it after the images
        parts.append(parts.pop(texts[0]))
    return Message("user", tuple(parts))


def _image(url: str, name: str) -> Image.Image:
    header, _, data = url.partition(",")
    if not (header.lower().startswith("data:") and header.lower().endswith(";base64")):
        raise RequestError(
            f"{name} must be a base64 data: URL; this server fetches no URL and reads no file",
            "messages",
            code="invalid_image_url",
        )
    try:
        content = base64.b64decode("".join(data.split()), validate=True)
    except ValueError:
        raise RequestError(f"{name} is not valid base64", "messages", code="invalid_base64") from None
    return decode_image(content, name)
