"""Deciding whether a question fits, and how long its answer may be."""

from collections.abc import Callable
from dataclasses import dataclass, replace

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
    max_cells: int | None = None
    """The most tokens that there is memory for."""

    def plan(self, prompt_ids: list[int], decoding: Decoding) -> GenerationRequest:
        """A question is never cut to fit: the model would be marked on something it was not asked."""
        size = len(prompt_ids)
        free = self.context_length - self.image_tokens - size
        if free < 1:
            raise EdgeHeronError(
                f"the prompt's {size:,} tokens and the image's {self.image_tokens:,} overflow the model's "
                f"context of {self.context_length:,}; {self._remedy(size, 'shorten the question')}"
            )
        limit = decoding.max_new_tokens or self.default_answer_limit(size)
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
