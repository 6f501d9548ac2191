"""From an answer's tokens to its text, while they are still coming in."""

import codecs
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from edge_heron.events import Answered, Event, Failed, Text, Token
from edge_heron.records.answers import Answer, Field, StopReason, Timing
from edge_heron.records.decoding import Decoding
from edge_heron.runtime.chat import Vocabulary
from edge_heron.runtime.generation import GenerationRequest
from edge_heron.runtime.json_constraint import Choice, JsonConstraint
from edge_heron.runtime.model import Prefilled
from edge_heron.runtime.sampling import log_softmax
from edge_heron.runtime.scheduler import Step
from edge_heron.text.json_objects import members, parse_json
from edge_heron.text.reasoning import LONGEST_TAG, TAG_STARTS, Split, split_reasoning

_LOGPROB_DIGITS = 5


class CharacterStream:
    """Incremental UTF-8. A broken character becomes one U+FFFD or, as in SentencePiece, one for each byte."""

    def __init__(self, bytewise: bool) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape" if bytewise else "replace")
        self._well_formed = True

    def feed(self, data: bytes, final: bool = False) -> str:
        text = self._decoder.decode(data, final)
        text = "".join("\ufffd" if "\udc80" <= character <= "\udcff" else character for character in text)
        self._well_formed &= "\ufffd" not in text
        return text

    def cut_off(self) -> str:
        """Text leaves out a character that it had only begun. Bytes that were never text are all shown."""
        return "" if self._well_formed else self.feed(b"", final=True)


class ReplyStream:
    """Reasoning that has only a closing tag, and none in the prompt, is known too late to be held back."""

    def __init__(self, opening: str, stops: Sequence[str] = ()) -> None:
        self._written, self._sent, self._stops = opening, "", stops
        self.split, self.stopped = Split(None, ""), False

    def feed(self, text: str, final: bool) -> str:
        """What `text` adds to the reply. What may yet turn into a tag or a stop string is held back."""
        self._written += text
        self.split = split_reasoning(self._written)
        reply, start = self.split.reply, self.split.reply.lstrip()
        undecided = not start or (start.startswith(TAG_STARTS) and len(start) < LONGEST_TAG)
        if undecided and not final:
            return ""
        if places := [reply.index(stop) for stop in self._stops if stop in reply]:
            reply, self.stopped = reply[: min(places)], True
            self.split = replace(self.split, reply=reply)
        elif not final:
            begun = [n for stop in self._stops for n in range(len(stop)) if reply.endswith(stop[:n])]
            reply = reply[: len(reply) - max(begun, default=0)]
        added, self._sent = reply.removeprefix(self._sent), reply
        return added

    @property
    def only_reasoning(self) -> bool:
        return self._written != self.split.reply and not (self.split.reply or self.stopped)


class Output:
    def __init__(
        self, request: GenerationRequest, vocabulary: Vocabulary, decoding: Decoding, prefilled: Prefilled
    ) -> None:
        self._request = request
        self._vocabulary = vocabulary
        self._prefilled = prefilled
        self._top_logprobs = decoding.top_logprobs
        self._characters = CharacterStream(vocabulary.sentencepiece)
        self._reply = ReplyStream(request.open_reasoning, decoding.stop)
        self._tokens: list[int] = []
        self._logprobs: list[float] = []
        self._reply_start = 0
        """How many of the tokens came before the reply: reasoning, or the words before a choice's letter."""
        self.ended = False

    def take(self, step: Step) -> Iterator[Event]:
        """Yields its text, and at the end `Answered` or `Failed`."""
        data = self._vocabulary.token_bytes(step.token, not self._tokens)
        self._tokens.append(step.token)
        self._logprobs.append(round(step.logprob, _LOGPROB_DIGITS))
        text, reason = self._read(step, data)
        if self._top_logprobs is not None and data and self._reply_start < len(self._tokens):
            yield Token(step.key, data, self._logprobs[-1], self._likeliest(step, self._top_logprobs))
        if text:
            yield Text(step.key, text)
        if reason:
            self.ended = True
            is_starved = self._request.overflow and reason != "stop"
            yield Failed(step.key, self._request.overflow) if is_starved else self._ending(step, reason)

    def _read(self, step: Step, data: bytes) -> tuple[str, StopReason | None]:
        """What the token adds to the reply, and why that ends here."""
        if self._request.choices:
            data = data.lstrip() if step.stop_reason else b""
            self._reply_start = len(self._tokens) - bool(step.stop_reason)
        characters = self._characters.feed(data, final=step.stop_reason == "stop")
        if step.stop_reason in ("length", "context"):
            characters += self._characters.cut_off()
        text = self._reply.feed(characters, final=step.stop_reason is not None)
        if self._reply.only_reasoning:
            self._reply_start = len(self._tokens)
        return text, "stop" if self._reply.stopped else step.stop_reason

    def _likeliest(self, step: Step, count: int) -> tuple[tuple[bytes, float], ...]:
        logprobs = log_softmax(step.logits)
        count = min(count, len(logprobs) - 1)
        tokens = sorted(
            np.argpartition(-logprobs, count)[:count].tolist(), key=lambda token: -logprobs[token]
        )
        spell = self._vocabulary.token_bytes
        is_first = len(self._tokens) == 1
        return tuple((spell(t, is_first), round(float(logprobs[t]), _LOGPROB_DIGITS)) for t in tokens)

    def _ending(self, step: Step, reason: StopReason) -> Answered | Failed:
        if self._reply.only_reasoning:
            return Failed(step.key, _only_reasoning(len(self._tokens), reason))
        split = self._reply.split
        answer = self._answer(step, reason, split.reply, split.reasoning)
        return Answered(step.key, replace(answer, confidence=_chance(self._logprobs[self._reply_start :])))

    def _answer(self, step: Step, reason: StopReason, text: str, reasoning: str | None) -> Answer:
        prefilled, batch = self._prefilled, step.batch
        parts_ms = (prefilled.encode_ms, prefilled.prefill_ms + batch.prompt_ms, batch.decode_ms)
        return Answer(
            text=text,
            token_ids=tuple(self._tokens),
            image_tokens=batch.prefix_cells,
            prompt_tokens=len(self._request.prompt_ids),
            answer_tokens=len(self._tokens),
            stop_reason=reason,
            timing=Timing(sum(parts_ms), *parts_ms, batch.size),
            backend=prefilled.backend,
            thought=reasoning,
            logprobs=tuple(self._logprobs),
        )


class JsonOutput(Output):
    """An answer under a schema. It ends as soon as its JSON is whole."""

    @property
    def _constraint(self) -> JsonConstraint:
        assert self._request.constraint is not None
        return self._request.constraint

    def _read(self, step: Step, data: bytes) -> tuple[str, StopReason | None]:
        constraint = self._constraint
        known = len(constraint.written)
        if constraint.is_reasoning:
            self._reply_start = len(self._tokens)
        constraint.take(step.token, data, step.logprob)
        added = bytes(constraint.written[known:])
        text = self._characters.feed(added if constraint.written[:known].strip() else added.lstrip())
        return text, "stop" if constraint.has_ended else step.stop_reason

    def _ending(self, step: Step, reason: StopReason) -> Answered | Failed:
        constraint = self._constraint
        if reason != "stop":
            return Answered(step.key, self._answer(step, reason, "", constraint.reasoning))
        if constraint.is_reasoning:
            return Failed(step.key, _only_reasoning(len(self._tokens), reason))
        if constraint.fault:
            return Failed(step.key, f"the model's tokens cannot follow `schema`: {constraint.fault}")
        text = constraint.written.decode()
        try:
            value = parse_json(text)
        except ValueError as error:
            return Failed(step.key, f"the answer is not usable JSON: {error}; set limits in `schema`")
        answer = self._answer(step, reason, text.strip(), constraint.reasoning)
        confidence = _chance(choice.logprob for choice in constraint.choices)
        fields = _fields(text, constraint.choices) if isinstance(value, dict) else None
        return Answered(step.key, replace(answer, confidence=confidence, fields=fields))


def _fields(text: str, choices: Sequence[Choice]) -> dict[str, Field]:
    """A field has the tokens that begin after the field before it, and before its own value's end."""
    fields = {}
    start = 0
    for name, value, at in members(text):
        end = len(text[:at].encode()) + text[at - 1].isdigit()  # only the next mark ends a number
        fields[name] = Field(value, _chance(each.logprob for each in choices if start <= each.offset < end))
        start = end
    return fields


def _chance(logprobs: Iterable[float]) -> float:
    return float(f"{math.exp(math.fsum(logprobs)):.{_LOGPROB_DIGITS}g}")


def _only_reasoning(tokens: int, reason: StopReason) -> str:
    remedy = {
        "length": "raise `max_new_tokens`",
        "context": "its context is full, so a larger `max_new_tokens` will not help",
        "stop": "it stopped by itself, so a larger `max_new_tokens` will not help",
    }
    return f"the model spent all of its {tokens:,} tokens on reasoning, and gave no answer; {remedy[reason]}"
