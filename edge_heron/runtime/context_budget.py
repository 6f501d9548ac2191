"""Deciding whether a question fits, and how long its answer may be."""

from collections.abc import Callable
from dataclasses import dataclass

from edge_heron.records.answers import Decoding
from edge_heron.runtime.generation import GenerationRequest
from edge_heron_models.errors import EdgeHeronError


@dataclass(frozen=True)
class ContextBudget:
    """What a model has left for text behind one image."""

    context_length: int
    image_tokens: int
    default_answer_limit: Callable[[int], int]
    """Given the prompt's length."""

    def plan(self, prompt_ids: list[int], decoding: Decoding) -> GenerationRequest:
        """A question is never cut to fit: the model would be marked on something it was not asked."""
        size = len(prompt_ids)
        free = self.context_length - self.image_tokens - size
        if free < 1:
            raise EdgeHeronError(
                f"the prompt's {size:,} tokens and the image's {self.image_tokens:,} overflow the model's "
                f"context of {self.context_length:,}; shorten the question"
            )
        limit = decoding.max_new_tokens or self.default_answer_limit(size)
        if limit < 1:
            raise EdgeHeronError(
                f"the prompt's {size:,} tokens use up the model's length limit of {size + limit:,}; "
                "shorten the question or pass `max_new_tokens`"
            )
        return (
            GenerationRequest(prompt_ids, limit)
            if limit <= free
            else GenerationRequest(prompt_ids, free, "context")
        )
