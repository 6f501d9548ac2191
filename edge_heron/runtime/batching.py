"""Turning the questions on one image into batches, and a batch's tokens into answers."""

import time
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from dataclasses import dataclass, field

from edge_heron.answers import Answer, Backend, Decoding, Timing
from edge_heron.events import Answered, Event, Failed, Progress, QuestionId, Text
from edge_heron.runtime.characters import CharacterStream
from edge_heron.runtime.decoder import Decoder
from edge_heron.runtime.generation import Request, generate, split_batches
from edge_heron.runtime.requests import Room
from edge_heron_models.errors import EdgeHeronError

Batch = dict[QuestionId, Request]


@dataclass(frozen=True)
class Prefilled:
    """A decoder that has read an image, and what it takes to turn its tokens into answers."""

    decoder: Decoder
    stop_ids: Collection[int]
    token_bytes: Callable[[int, bool], bytes]
    backend: Backend
    image_tokens: int
    encode_ms: float
    prefill_ms: float


@dataclass
class _Draft:
    tokens: list[int] = field(default_factory=list)
    text: str = ""
    characters: CharacterStream = field(default_factory=CharacterStream)


def ms_since(start: float) -> float:
    return 1000 * (time.perf_counter() - start)


def plan_batches(
    prompts: Mapping[QuestionId, list[int]], wanted: Collection[QuestionId], room: Room, decoding: Decoding
) -> Generator[Event, None, list[Batch]]:
    """Yield a failure for each wanted question that does not fit; return the batches that hold the others."""
    requests: Batch = {}
    for question_id, ids in prompts.items():
        try:
            requests[question_id] = room.plan(ids, decoding)
        except EdgeHeronError as error:
            if question_id in wanted:
                yield Failed(question_id, str(error))
    return [batch for batch in split_batches(requests) if any(key in wanted for key in batch)]


def text_tokens(batches: list[Batch]) -> int:
    return max(sum(request.tokens for request in batch.values()) for batch in batches)


def answer_batch(
    image: Prefilled, batch: Batch, wanted: Collection[QuestionId], decoding: Decoding
) -> Iterator[Event]:
    ids = list(batch)
    drafts = {question_id: _Draft() for question_id in ids if question_id in wanted}
    start, reading, prefill_ms = time.perf_counter(), True, image.prefill_ms
    for steps in generate(image.decoder, list(batch.values()), image.stop_ids, decoding.no_repeat_ngram):
        if reading:  # the prompts count as prefill, up to and including the first token
            prefill_ms += ms_since(start)
            start, reading = time.perf_counter(), not steps
            yield Progress("Reading the questions", int(not reading), 1, minor=True)
        decode_ms = ms_since(start)
        for step in steps:
            question_id = ids[step.sequence]
            if (draft := drafts.get(question_id)) is None:
                continue
            data = image.token_bytes(step.token, not draft.tokens)
            text = draft.characters.feed(data, final=step.stop_reason is not None)
            draft.tokens.append(step.token)
            draft.text += text
            if text:
                yield Text(question_id, text)
            if step.stop_reason is not None:
                del drafts[question_id]
                total_ms = image.encode_ms + prefill_ms + decode_ms
                answer = Answer(
                    text=draft.text,
                    token_ids=tuple(draft.tokens),
                    image_tokens=image.image_tokens,
                    prompt_tokens=len(batch[question_id].prompt_ids),
                    answer_tokens=len(draft.tokens),
                    stop_reason=step.stop_reason,
                    timing=Timing(total_ms, image.encode_ms, prefill_ms, decode_ms, len(batch)),
                    backend=image.backend,
                )
                yield Answered(question_id, answer)
        if not drafts:
            return
