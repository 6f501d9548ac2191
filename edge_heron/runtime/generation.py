"""What the scheduler is asked to generate for a question: how many tokens, and how each is chosen."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from edge_heron.records.answers import StopReason
from edge_heron.records.decoding import Decoding
from edge_heron.records.questions import QuestionId
from edge_heron.runtime.arrays import Floats
from edge_heron.runtime.chat import ChatFormat, Group, UnsupportedError
from edge_heron.runtime.json_constraint import JsonConstraint
from edge_heron.runtime.sampling import (
    ChoiceSampler,
    LogitsProcessor,
    Sampler,
    greedy,
    processors_for,
    random_sampler,
)
from edge_heron_models.errors import EdgeHeronError

_CHOICE_TOKENS = 8  # room for "The correct answer is **B"


@dataclass(frozen=True)
class GenerationRequest:
    prompt_ids: list[int]
    limit: int
    """The most tokens to generate."""
    limit_reason: StopReason = "length"
    processors: Sequence[LogitsProcessor] = ()
    sampler: Sampler = greedy
    forced: Sequence[int] | None = None
    """Tokens to take in place of the sampler's, for comparing logits along a known answer."""
    choices: Collection[int] = ()
    """Tokens that are a whole answer."""
    constraint: JsonConstraint | None = None
    open_reasoning: str = ""
    overflow: str = ""
    """Where only memory set the limit: why an answer that reaches it fails, and is not cached as cut off."""

    @property
    def tokens(self) -> int:
        return len(self.prompt_ids) + self.limit

    def next_token(self, logits: Floats, history: Sequence[int]) -> int:
        """`history` is the prompt and the answer so far."""
        if self.forced:
            return self.forced[len(history) - len(self.prompt_ids)]
        if self.processors:
            logits = logits.copy()
        for process in self.processors:
            process(logits, history)
        return self.sampler(logits, history)


@dataclass(frozen=True)
class ContextBudget:
    """What a model has left for text behind one image."""

    chat: ChatFormat
    image_tokens: int
    max_cells: int | None = None
    """The most tokens that there is memory for."""

    def plan(self, prompt_ids: list[int], max_new_tokens: int | None) -> GenerationRequest:
        """A question is never cut to fit: the model would be marked on something it was not asked."""
        size = len(prompt_ids)
        free = self.chat.context_length - self.image_tokens - size
        if free < 1:
            raise EdgeHeronError(
                f"the prompt's {size:,} tokens and the image's {self.image_tokens:,} overflow the model's "
                f"context of {self.chat.context_length:,}; {self._remedy(size, 'shorten the question')}"
            )
        limit = max_new_tokens or self.chat.default_answer_limit(size)
        if limit < 1:
            raise EdgeHeronError(
                f"the prompt's {size:,} tokens use up the model's length limit of {size + limit:,}; "
                "shorten the question or pass `max_new_tokens`"
            )
        request = GenerationRequest(prompt_ids, min(limit, free), "length" if limit <= free else "context")
        if self.max_cells is None or (room := self.max_cells - self.image_tokens - size) >= request.limit:
            return request
        overflow = (
            f"the image's {self.image_tokens:,} tokens, the prompt's {size:,} and the answer overflow the "
            f"{self.max_cells:,} that fit the memory; raise `max_memory`, or "
        )
        if room < 1:
            raise EdgeHeronError(overflow + self._remedy(size, "shorten the question"))
        # Few answers reach their limit, so this one is tried.
        return replace(request, limit=room, overflow=overflow + self._remedy(room, "lower `max_new_tokens`"))

    def _remedy(self, text_tokens: int, for_text: str) -> str:
        if text_tokens >= self.image_tokens:
            return for_text
        return "use fewer or smaller images (`tiling=False`, for a bundle that tiles)"


def request_for(
    group: Group, key: QuestionId, letters: Sequence[str], budget: ContextBudget, decoding: Decoding
) -> GenerationRequest:
    """Only the seed and the conversation itself decide the answer's random numbers."""
    prompt = group.prompts[key]
    vocabulary = budget.chat.vocabulary
    if decoding.constrained and letters:
        if prompt.open_reasoning:
            raise UnsupportedError(
                "this model's template makes it reason before it answers; drop `constrained`"
            )
        spellings = [vocabulary.spellings(letter) for letter in letters]
        request = budget.plan(prompt.ids, _CHOICE_TOKENS)
        chooser = ChoiceSampler(spellings, vocabulary.stop_ids, request.limit)
        return replace(request, sampler=chooser, choices=set(chain.from_iterable(spellings)))
    seed = (decoding.seed, int(group.digests[key], 16))
    schema = decoding.enforced_schema
    constraint = JsonConstraint(schema, vocabulary.token_table, prompt.open_reasoning) if schema else None
    return replace(
        budget.plan(prompt.ids, decoding.max_new_tokens),
        constraint=constraint,
        open_reasoning=prompt.open_reasoning,
        processors=processors_for(decoding, vocabulary, constraint.mask if constraint else None),
        sampler=random_sampler(decoding.temperature, seed) if decoding.temperature else greedy,
    )
