"""From an answer's tokens to its text, while they are still coming in."""

import codecs
from collections.abc import Iterator, Sequence
from dataclasses import replace

from edge_heron.events import Answered, Event, Failed, Text
from edge_heron.records.answers import Answer, StopReason, Timing
from edge_heron.runtime.chat import Vocabulary
from edge_heron.runtime.generation import GenerationRequest
from edge_heron.runtime.model import Prefilled
from edge_heron.runtime.scheduler import Step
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
        self, request: GenerationRequest, vocabulary: Vocabulary, stops: Sequence[str], prefilled: Prefilled
    ) -> None:
        self._request = request
        self._vocabulary = vocabulary
        self._prefilled = prefilled
        self._characters = CharacterStream(vocabulary.sentencepiece)
        self._reply = ReplyStream(request.open_reasoning, stops)
        self._tokens: list[int] = []
        self._logprobs: list[float] = []
        self.ended = False

    def take(self, step: Step) -> Iterator[Event]:
        """Yields its text, and at the end `Answered` or `Failed`."""
        data = self._vocabulary.token_bytes(step.token, not self._tokens)
        self._tokens.append(step.token)
        self._logprobs.append(round(step.logprob, _LOGPROB_DIGITS))
        if self._request.choices:
            data = data.lstrip() if step.stop_reason else b""
        characters = self._characters.feed(data, final=step.stop_reason == "stop")
        if step.stop_reason in ("length", "context"):
            characters += self._characters.cut_off()
        if text := self._reply.feed(characters, final=step.stop_reason is not None):
            yield Text(step.key, text)
        if reason := "stop" if self._reply.stopped else step.stop_reason:
            self.ended = True
            yield self._ending(step, reason)

    def _ending(self, step: Step, reason: StopReason) -> Answered | Failed:
        if self._request.overflow and reason != "stop":
            return Failed(step.key, self._request.overflow)
        if self._reply.only_reasoning:
            return Failed(step.key, _only_reasoning(len(self._tokens), reason))
        prefilled, batch = self._prefilled, step.batch
        parts_ms = (prefilled.encode_ms, prefilled.prefill_ms + batch.prompt_ms, batch.decode_ms)
        answer = Answer(
            text=self._reply.split.reply,
            token_ids=tuple(self._tokens),
            image_tokens=batch.prefix_cells,
            prompt_tokens=len(self._request.prompt_ids),
            answer_tokens=len(self._tokens),
            stop_reason=reason,
            timing=Timing(sum(parts_ms), *parts_ms, batch.size),
            backend=prefilled.backend,
            thought=self._reply.split.reasoning,
            logprobs=tuple(self._logprobs),
        )
        return Answered(step.key, answer)


def _only_reasoning(tokens: int, reason: StopReason) -> str:
    remedy = {
        "length": "raise `max_new_tokens`",
        "context": "its context is full, so a larger `max_new_tokens` will not help",
        "stop": "it stopped by itself, so a larger `max_new_tokens` will not help",
    }
    return f"the model spent all of its {tokens:,} tokens on reasoning, and gave no answer; {remedy[reason]}"
