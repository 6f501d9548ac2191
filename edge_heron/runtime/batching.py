"""Turning the questions on one image into batches, and a batch's tokens into answers."""

from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from dataclasses import dataclass, field, replace

from edge_heron.events import Answered, Event, Failed, Progress, Text
from edge_heron.records.answers import Answer, Backend, Decoding, Timing
from edge_heron.records.questions import QuestionId
from edge_heron.runtime.characters import CharacterStream
from edge_heron.runtime.context_budget import ContextBudget
from edge_heron.runtime.generation import GenerationRequest, generate, split_batches
from edge_heron.runtime.llama.decoder import Decoder
from edge_heron.runtime.stopwatch import Stopwatch
from edge_heron_models.errors import EdgeHeronError

Batch = dict[QuestionId, GenerationRequest]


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
    sentencepiece: bool = False


@dataclass
class _Draft:
    characters: CharacterStream
    tokens: list[int] = field(default_factory=list)
    text: str = ""


def plan_batches(
    prompts: Mapping[QuestionId, list[int]],
    wanted: Collection[QuestionId],
    budget: ContextBudget,
    decoding: Decoding,
) -> Generator[Event, None, list[Batch]]:
    """Yield a failure for each wanted question that does not fit; return the batches that hold the others."""
    requests: Batch = {}
    for question_id, ids in prompts.items():
        try:
            requests[question_id] = budget.plan(ids, decoding)
        except EdgeHeronError as error:
            if question_id in wanted:
                yield Failed(question_id, str(error))
    return [batch for batch in split_batches(requests) if any(key in wanted for key in batch)]


def text_tokens(batches: list[Batch]) -> int:
    return max(sum(request.tokens for request in batch.values()) for batch in batches)


def longest_request(batches: list[Batch]) -> int:
    return max(request.tokens for batch in batches for request in batch.values())


def as_limited(backend: Backend, decoder: Decoder, image_tokens: int, batches: list[Batch]) -> Backend:
    limited = decoder.text_cells < text_tokens(batches)
    return replace(backend, max_cells=image_tokens + decoder.text_cells) if limited else backend


def answer_batch(
    image: Prefilled, batch: Batch, wanted: Collection[QuestionId], decoding: Decoding
) -> Iterator[Event]:
    ids = list(batch)
    drafts = {
        question_id: _Draft(CharacterStream(image.sentencepiece))
        for question_id in ids
        if question_id in wanted
    }
    watch, reading, prefill_ms = Stopwatch(), True, image.prefill_ms
    work = generate(image.decoder, list(batch.values()), image.stop_ids, decoding.no_repeat_ngram)
    for steps in watch.steps(work):
        if reading:  # the prompts count as prefill, up to and including the first token
            prefill_ms, watch.ms, reading = prefill_ms + watch.ms, 0.0, not steps
            yield Progress("Reading the questions", int(not reading), 1, minor=True)
        decode_ms = watch.ms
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
