"""Turning the questions on one image into batches, and a batch's tokens into answers."""

from collections.abc import Collection, Generator, Iterator, Sequence
from dataclasses import dataclass, replace

from edge_heron.events import Event, Progress
from edge_heron.records.answers import Backend, Decoding, Timing
from edge_heron.records.messages import Choices
from edge_heron.records.questions import QuestionId
from edge_heron.runtime.context_budget import ContextBudget
from edge_heron.runtime.drafts import Draft
from edge_heron.runtime.generation import GenerationRequest, generate, split_batches
from edge_heron.runtime.llama.decoder import Decoder
from edge_heron.runtime.prompts import Group, Lead, Prompt, UnsupportedError, fail
from edge_heron.runtime.sampling import Sampling
from edge_heron.runtime.stopwatch import Stopwatch
from edge_heron.runtime.vocabulary import Vocabulary
from edge_heron_models.errors import EdgeHeronError

Batch = dict[QuestionId, GenerationRequest]
_CHOICE_TOKENS = 8  # room for "The correct answer is **B"


@dataclass(frozen=True)
class Task:
    """What one call of an engine asks for."""

    wanted: Collection[QuestionId]
    decoding: Decoding
    choices: Choices
    vocabulary: Vocabulary


@dataclass(frozen=True)
class Prefilled:
    """A decoder that holds a prefix, and the time that this call spent on it."""

    decoder: Decoder
    backend: Backend
    encode_ms: float = 0.0
    prefill_ms: float = 0.0


def plan_batches(
    group: Group[Lead], budget: ContextBudget, task: Task
) -> Generator[Event, None, list[Batch]]:
    """Yield a failure for each wanted question that does not fit; return the batches that hold the others."""
    requests: Batch = {}
    decoding = task.decoding
    for key, prompt in group.prompts.items():
        try:
            if decoding.constrained and (letters := task.choices.get(key)):
                requests[key] = _choice_request(prompt, letters, budget, task.vocabulary)
            else:
                seed = (decoding.seed, int(group.digests[key], 16))
                sampling = Sampling(decoding.temperature, seed, task.vocabulary.suppressed)
                request = budget.plan(prompt.ids, decoding)
                requests[key] = replace(request, sampling=sampling, open_thought=prompt.open_thought)
        except EdgeHeronError as error:
            yield from fail([key], task.wanted, error)
    return [batch for batch in split_batches(requests) if any(key in task.wanted for key in batch)]


def _choice_request(
    prompt: Prompt[Lead], letters: Sequence[str], budget: ContextBudget, vocabulary: Vocabulary
) -> GenerationRequest:
    if prompt.open_thought:
        raise UnsupportedError("this model's template makes it think before it answers; drop `constrained`")
    sampling = Sampling(choices=tuple(map(vocabulary.spellings, letters)))
    return replace(budget.plan(prompt.ids, Decoding(_CHOICE_TOKENS)), sampling=sampling)


def text_tokens(batches: list[Batch]) -> int:
    return max(sum(request.tokens for request in batch.values()) for batch in batches)


def longest_request(batches: list[Batch]) -> int:
    return max(request.tokens for batch in batches for request in batch.values())


def answer_batches(image: Prefilled, batches: list[Batch], task: Task) -> Iterator[Event]:
    decoder = image.decoder
    if decoder.text_cells < text_tokens(batches):
        cells = decoder.prefix_cells + decoder.text_cells
        image = replace(image, backend=replace(image.backend, max_cells=cells))
    for batch in batches:
        yield from _answer_batch(image, batch, task)


def _answer_batch(image: Prefilled, batch: Batch, task: Task) -> Iterator[Event]:
    ids, vocabulary = list(batch), task.vocabulary
    drafts = {
        key: Draft(key, request, vocabulary, task.decoding.stop)
        for key, request in batch.items()
        if key in task.wanted
    }
    watch, reading, prefill_ms = Stopwatch(), True, image.prefill_ms
    work = generate(image.decoder, list(batch.values()), vocabulary.stop_ids, task.decoding.no_repeat_ngram)
    for steps in watch.steps(work):
        if reading:  # the prompts count as prefill, up to and including the first token
            prefill_ms, watch.ms, reading = prefill_ms + watch.ms, 0.0, not steps
            yield Progress("Reading the questions", int(not reading), 1, minor=True)
        timing = Timing(
            image.encode_ms + prefill_ms + watch.ms, image.encode_ms, prefill_ms, watch.ms, len(batch)
        )
        for step in steps:
            if draft := drafts.get(key := ids[step.sequence]):
                yield from draft.take(step)
                if draft.stop_reason:
                    yield drafts.pop(key).ending(image.decoder.prefix_cells, timing, image.backend)
        if not drafts:
            return
