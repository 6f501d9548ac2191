"""Answering with a model behind an OpenAI-compatible endpoint. This is the one engine that sends images."""

import base64
import io
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from PIL import Image

from edge_heron.engines.engine import ModelIdentity
from edge_heron.events import Answered, Event, Failed, Notice, Text
from edge_heron.records.answers import Answer, Backend, Decoding, Timing
from edge_heron.records.messages import Conversation, Message, images_in
from edge_heron.records.questions import QuestionId
from edge_heron.records.runs import ModelInfo
from edge_heron.remote.chat import Reply, complete
from edge_heron.remote.endpoint import OPENAI_URL, Endpoint, with_overrides
from edge_heron.remote.errors import ModelGoneError, RequestError, RetryableError
from edge_heron.remote.retry import with_retries
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key

_MAX_NEW_TOKENS = 1024
_LONGEST_SIDE = 2048  # hosted models scale larger images down to this, or refuse them
_TIMEOUT_S = 600.0  # a local server on a CPU takes minutes
_FAULTS_IN_A_ROW = 3


class ServedEngine:
    def __init__(self, name: str, endpoint: Endpoint, parameters: Mapping[str, Any], tag: str | None) -> None:
        """A server's weights cannot be hashed, so `tag` is how a user says that they have changed."""
        self._name, self._endpoint, self._parameters = name, endpoint, dict(parameters)
        self._client = endpoint.client(_TIMEOUT_S)
        self._announced, self._faults = False, 0
        keyed: dict[str, Any] = {
            "family": "served",
            "source": name,
            "endpoint": endpoint.url,
            "parameters": self._parameters,
            "tag": tag,
        }
        self.identity = ModelIdentity(
            f"{name}-{tag}" if tag else name, content_key(keyed), ModelInfo(**keyed)
        )

    def close(self) -> None:
        self._client.close()

    def prompt(self, question: str) -> str:
        return question

    def look_ahead(self, images: Iterable[Image.Image]) -> None:
        """No image is sent before its turn."""

    def generate(
        self,
        conversations: Mapping[QuestionId, Conversation],
        wanted: Collection[QuestionId],
        decoding: Decoding,
    ) -> Iterator[Event]:
        if decoding.no_repeat_ngram:
            raise EdgeHeronError("the chat API has no n-gram ban; drop `no_repeat_ngram`")
        if not self._announced:
            self._announced = True
            yield Notice(f"Sending images and questions to {self._name} at {self._endpoint.url}")
        asked = {key: conversation for key, conversation in conversations.items() if key in wanted}
        images = {id(image): image for conversation in asked.values() for image in images_in(conversation)}
        urls = {identity: _data_url(image) for identity, image in images.items()}
        for key, conversation in asked.items():
            messages = [{"role": each.role, "content": _content(each, urls)} for each in conversation]
            request = partial(complete, self._client, self._endpoint, self._body(messages, decoding))
            start = time.perf_counter()
            try:
                reply = with_retries(self._endpoint, request)
            except ModelGoneError as error:
                raise EdgeHeronError(f"{error}; check `model`") from None
            except RequestError as error:
                self._faults = self._faults + 1 if isinstance(error, RetryableError) else 0
                if self._faults == _FAULTS_IN_A_ROW:
                    raise EdgeHeronError(f"{self._faults} requests in a row failed: {error}") from None
                yield Failed(key, str(error))
                continue
            self._faults = 0
            yield from self._events(key, reply, 1000 * (time.perf_counter() - start))

    def _body(self, messages: list[dict[str, Any]], decoding: Decoding) -> dict[str, Any]:
        # OpenAI's newer models refuse max_tokens, and other servers may know nothing else.
        limit = "max_completion_tokens" if self._endpoint.url == OPENAI_URL else "max_tokens"
        defaults = {"temperature": 0, limit: decoding.max_new_tokens or _MAX_NEW_TOKENS}
        return {"model": self._name, "messages": messages, **with_overrides(defaults, self._parameters)}

    def _events(self, key: QuestionId, reply: Reply, total_ms: float) -> Iterator[Event]:
        text = reply.content or reply.refusal or ""  # a refusal is the model's answer, and is marked as one
        if not text and reply.finish_reason != "stop":
            hint = (
                "; raise `max_new_tokens` if the model reasons first"
                if reply.finish_reason == "length"
                else ""
            )
            yield Failed(
                key, f"{self._endpoint.host} gave no text (finish reason {reply.finish_reason}){hint}"
            )
            return
        served = f"{self._endpoint.host} ({reply.model or self._name})"
        yield Text(key, text)
        answer = Answer(
            text=text,
            token_ids=None,
            image_tokens=None,
            prompt_tokens=reply.input_tokens,
            answer_tokens=reply.output_tokens,
            stop_reason="length" if reply.finish_reason == "length" else "stop",
            timing=Timing(total_ms),
            backend=Backend(served, served, None),
        )
        yield Answered(key, answer)


def _content(message: Message, urls: Mapping[int, str]) -> str | list[dict[str, Any]]:
    if not images_in((message,)):
        return "".join(map(str, message.parts))  # some servers take only a string from these roles
    return [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "image_url", "image_url": {"url": urls[id(part)]}}
        for part in message.parts
    ]


def _data_url(image: Image.Image) -> str:
    """Encoded afresh from the pixels, so that no EXIF, such as a photo's location, leaves with them."""
    copy, data = Image.frombytes("RGB", image.size, image.tobytes()), io.BytesIO()
    copy.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE), Image.Resampling.LANCZOS)
    copy.save(data, "JPEG", quality=95, subsampling=0)
    return "data:image/jpeg;base64," + base64.b64encode(data.getvalue()).decode()
