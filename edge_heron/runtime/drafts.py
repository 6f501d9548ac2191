"""One answer while its tokens come in."""

from collections.abc import Iterator

from edge_heron.events import Answered, Event, Failed, Text
from edge_heron.records.answers import Answer, Backend, StopReason, Timing
from edge_heron.records.questions import QuestionId
from edge_heron.runtime.characters import CharacterStream
from edge_heron.runtime.generation import GenerationRequest, Step
from edge_heron.runtime.replies import ReplyStream
from edge_heron.runtime.vocabulary import Vocabulary


class Draft:
    def __init__(
        self, key: QuestionId, request: GenerationRequest, vocabulary: Vocabulary, stops: tuple[str, ...]
    ) -> None:
        self._key, self._request, self._vocabulary, self._tokens = key, request, vocabulary, list[int]()
        self._characters = CharacterStream(vocabulary.sentencepiece)
        self._reply = ReplyStream(request.open_thought, stops)
        self.stop_reason: StopReason | None = None

    def take(self, step: Step) -> Iterator[Event]:
        data = self._vocabulary.token_bytes(step.token, not self._tokens)
        self._tokens.append(step.token)
        if self._request.sampling.choices:
            data = data.lstrip() if step.stop_reason else b""
        characters = self._characters.feed(data, final=step.stop_reason == "stop")
        if step.stop_reason in ("length", "context"):
            characters += self._characters.cut_off()
        if text := self._reply.feed(characters, final=step.stop_reason is not None):
            yield Text(self._key, text)
        self.stop_reason = "stop" if self._reply.stopped else step.stop_reason

    def ending(self, image_tokens: int, timing: Timing, backend: Backend) -> Answered | Failed:
        assert self.stop_reason is not None
        if self._request.overflow and self.stop_reason != "stop":
            return Failed(self._key, self._request.overflow)
        if self._reply.all_thought:
            return Failed(self._key, _all_thought(len(self._tokens), self.stop_reason))
        answer = Answer(
            text=self._reply.split.reply,
            token_ids=tuple(self._tokens),
            image_tokens=image_tokens,
            prompt_tokens=len(self._request.prompt_ids),
            answer_tokens=len(self._tokens),
            stop_reason=self.stop_reason,
            timing=timing,
            backend=backend,
            thought=self._reply.split.thought,
        )
        return Answered(self._key, answer)


def _all_thought(tokens: int, reason: StopReason) -> str:
    remedy = {
        "length": "raise `max_new_tokens`",
        "context": "its context is full, so a larger `max_new_tokens` will not help",
        "stop": "it stopped by itself, so a larger `max_new_tokens` will not help",
    }
    return f"the model spent all of its {tokens:,} tokens on thought, and gave no answer; {remedy[reason]}"
