"""Answering with a model behind an OpenAI-compatible endpoint. This is the one engine that sends images."""

import base64
import io
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from PIL import Image

from edge_heron.engines.engine import ModelIdentity
from edge_heron.events import Answered, Event, Failed, Notice, Text
from edge_heron.files.schemas import misfit
from edge_heron.records.answers import Answer, Backend, Field, Timing
from edge_heron.records.decoding import DEFAULT_MAX_NEW_TOKENS, SETTINGS, Decoding
from edge_heron.records.judges import Price
from edge_heron.records.messages import Choices, Conversation, Message, images_in
from edge_heron.records.questions import QuestionId
from edge_heron.records.runs import SERVED, ModelInfo
from edge_heron.remote import money
from edge_heron.remote.chat import Reply, cut_prompt
from edge_heron.remote.client import Client
from edge_heron.remote.endpoint import OPENAI_URL, Endpoint, with_overrides
from edge_heron.remote.faults import ModelGoneError, RefusedError, RetryableError
from edge_heron.remote.presets import PRESETS, UNKNOWN
from edge_heron.remote.sending import ChatRequest, Outcome, Sender
from edge_heron.text.json_objects import parse_json, whole_object
from edge_heron_models.errors import EdgeHeronError, one_line
from edge_heron_models.hashing import content_key

_LONGEST_SIDE = 2048  # hosted models scale larger images down to this, or refuse them
_TIMEOUT_S = 600.0  # a local server on a CPU takes minutes
_FAULTS_IN_A_ROW = 3
_REFUSED_IMAGES = 3  # one image that a server cannot take must fail only its own questions


class ServedEngine:
    def __init__(
        self,
        name: str,
        endpoint: Endpoint,
        parameters: Mapping[str, Any],
        tag: str | None,
        max_cost: float | None = None,
        price: tuple[float, float] | None = None,
    ) -> None:
        """`tag` names a version of the weights, which cannot be hashed."""
        budget = money.Budget(money.DEFAULT_MAX_COST if max_cost is None else max_cost)
        money.check_money(budget.cap_usd, price)
        self._name, self._endpoint, self._parameters = name, endpoint, dict(parameters)
        stated = Price(*price) if price else PRESETS.get(name, UNKNOWN).price
        self._price = money.known_price(stated, endpoint.is_loopback)
        self._client, self._heard = Client(endpoint, _TIMEOUT_S), list[Event]()
        reckoned = money.price_of(self._price)
        self._sender = Sender(self._client, reckoned, budget, self._heard.append, salvage=False)
        self._announced, self._has_replied, self._slowed = False, False, False
        self._faults = self._refused_images = 0
        keyed: dict[str, Any] = {
            "family": SERVED,
            "source": name,
            "endpoint": endpoint.url,
            "parameters": self._parameters,
            "tag": tag,
        }
        label = f"{name}-{tag}" if tag else name
        self.identity = ModelIdentity(label, content_key(keyed), ModelInfo(**keyed))

    def close(self) -> None:
        self._client.close()

    @property
    def revision(self) -> int:
        return 0

    def prompt(self, question: str) -> str:
        return question

    def look_ahead(self, images: Iterable[tuple[str, Image.Image]]) -> Mapping[str, Image.Image]:
        """No image is sent before its turn."""
        return {}

    def generate(
        self,
        conversations: Mapping[QuestionId, Conversation],
        wanted: Collection[QuestionId],
        decoding: Decoding,
        choices: Choices | None = None,
    ) -> Iterator[Event]:
        decoding.require_servable()
        if not self._announced:
            yield from self._introduction()
            self._announced = True
        asked = {key: conversation for key, conversation in conversations.items() if key in wanted}
        images = {id(image): image for conversation in asked.values() for image in images_in(conversation)}
        urls = {identity: _data_url(image) for identity, image in images.items()}
        for number, (key, conversation) in enumerate(asked.items()):
            messages = [{"role": each.role, "content": _content(each, urls)} for each in conversation]
            body = self._body(messages, decoding)
            outcome = self._ask(body)
            if self._heard and not self._slowed:
                self._slowed = True
                yield self._heard[0]
            self._heard.clear()
            self._stop_if_hopeless(outcome, new_image=number == 0)
            if not isinstance(outcome, Reply):
                yield Failed(key, str(outcome))
            elif fault := cut_prompt(self._endpoint, body, outcome) or self._lack_of_answer(outcome):
                yield Failed(key, fault)
            else:
                yield from self._events(key, outcome, decoding.enforced_schema)

    def _introduction(self) -> Iterator[Event]:
        yield Notice(f"Sending images and questions to {self._name} at {self._endpoint.url}")
        if warning := self._client.unlisted_warning(self._name):
            yield Notice(warning)
        if self._price is None:
            yield Notice(money.assumed_price_warning(self._name))

    def _body(self, messages: list[dict[str, Any]], decoding: Decoding) -> dict[str, Any]:
        # OpenAI's newer models refuse max_tokens, and other servers may know nothing else.
        is_openai = self._endpoint.url == OPENAI_URL or self._endpoint.azure
        limit = "max_completion_tokens" if is_openai else "max_tokens"
        defaults: dict[str, Any] = {
            "temperature": 0,
            limit: decoding.max_new_tokens or DEFAULT_MAX_NEW_TOKENS,
        }
        defaults |= {name: value for name, value in decoding.settings().items() if SETTINGS[name].in_requests}
        if decoding.temperature:
            defaults["seed"] = decoding.seed
        if schema := decoding.json_schema:
            wanted = {"name": "answer", "schema": schema, "strict": _is_strict(schema)}
            defaults["response_format"] = {"type": "json_schema", "json_schema": wanted}
        return {"model": self._name, "messages": messages, **with_overrides(defaults, self._parameters)}

    def _ask(self, body: dict[str, Any]) -> Outcome:
        tries: list[Outcome | None] = []
        try:
            self._sender.send([ChatRequest("", "", body)], lambda _, outcome, cost: tries.append(outcome))
        except ModelGoneError as error:
            raise EdgeHeronError(f"{error}; check `model`") from None
        if not tries or tries[-1] is None:
            raise money.CostCapError(
                f"stopped at the cost cap of {money.dollars(self._sender.budget.cap_usd)}; finished answers "
                "are kept, so run again or raise `max_cost`"
            )
        return tries[-1]

    def _stop_if_hopeless(self, outcome: Outcome, new_image: bool) -> None:
        self._has_replied |= isinstance(outcome, Reply)
        self._faults = self._faults + 1 if isinstance(outcome, RetryableError) else 0
        if self._faults >= _FAULTS_IN_A_ROW:
            raise EdgeHeronError(f"{self._faults} requests in a row failed: {outcome}")
        if isinstance(outcome, RefusedError) and not self._has_replied:
            self._refused_images += new_image
            if self._refused_images >= _REFUSED_IMAGES:
                raise EdgeHeronError(f"every request was refused: {outcome}; check `model` and `parameters`")

    def _lack_of_answer(self, reply: Reply) -> str | None:
        """An answer is empty only where the model plainly said nothing, and stopped."""
        if reply.failure and not reply.refusal:
            return f"{self._endpoint.host} {reply.failure}"
        split = reply.split
        if split.reply.strip() or reply.refusal:
            return None
        if reply.cut_off:
            return f"{self._name} reached the token limit before it answered; raise `max_new_tokens`"
        if split.reasoning or split.unfinished:
            return f"{self._name} gave only reasoning, and no answer; check the server's reasoning parser"
        if reply.content is None or reply.finish_reason != "stop":
            return f"{self._endpoint.host} gave no text (finish reason {reply.finish_reason})"
        return None

    def _events(self, key: QuestionId, reply: Reply, schema: str | None) -> Iterator[Event]:
        split = reply.split
        text = split.reply or reply.refusal or ""  # a refusal is the model's answer, and is marked as one
        if reply.cut_off:  # a server decodes half a character as U+FFFD
            text = text.rstrip("\ufffd")
        fields = None
        if schema and reply.cut_off:
            text = ""
        elif schema:
            if fault := _not_to_schema(text, schema):
                yield Failed(key, f"{self._endpoint.host} did not hold its answer to `schema`: {fault}")
                return
            fields = {name: Field(value, None) for name, value in (whole_object(text) or {}).items()}
        served = f"{self._endpoint.host} ({reply.model or self._name})"
        yield Text(key, text)
        answer = Answer(
            text=text,
            token_ids=None,
            image_tokens=None,
            prompt_tokens=reply.input_tokens,
            answer_tokens=reply.output_tokens,
            stop_reason="length" if reply.cut_off else "stop",
            timing=Timing(1000 * reply.seconds),
            backend=Backend(served, served, None),
            thought=split.reasoning,
            fields=fields,
        )
        yield Answered(key, answer)


def _is_strict(node: object) -> bool:
    """OpenAI enforces a schema only if every object requires all its fields and allows no others."""
    if isinstance(node, dict) and isinstance(fields := node.get("properties"), dict):
        if node.get("additionalProperties") is not False or set(fields) != set(node.get("required", ())):
            return False
        node = [*fields.values(), node.get("$defs")]
    inner = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return all(map(_is_strict, inner))


def _not_to_schema(text: str, schema: str) -> str | None:
    try:
        return misfit(schema, parse_json(text))
    except ValueError:
        return f"{one_line(text, 60)!r} is not JSON"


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
    copy, data = image.copy(), io.BytesIO()
    copy.info.clear()
    copy.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE), Image.Resampling.LANCZOS)
    copy.save(data, "JPEG", quality=95, subsampling=0)
    return "data:image/jpeg;base64," + base64.b64encode(data.getvalue()).decode()
