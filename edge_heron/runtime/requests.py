"""Deciding whether a question fits, and how long its answer may be."""

from edge_heron.answers import Decoding
from edge_heron.runtime.frontend import Frontend, Tiles
from edge_heron.runtime.generation import Request
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.spec import BaseSpec


def plan_request(
    frontend: Frontend, spec: BaseSpec, tiles: Tiles, question: str, decoding: Decoding
) -> Request:
    """A question is never cut to fit: the model would be marked on something it was not asked."""
    ids = frontend.prompt_ids(question)
    room = spec.context_length - tiles.prefix_tokens - len(ids)
    if room < 1:
        raise EdgeHeronError(
            f"the prompt's {len(ids):,} tokens and the image's {tiles.prefix_tokens:,} overflow the model's "
            f"context of {spec.context_length:,}; shorten the question"
        )
    limit = decoding.max_new_tokens or frontend.default_answer_limit(len(ids))
    if limit < 1:
        raise EdgeHeronError(
            f"the prompt's {len(ids):,} tokens use up the model's length limit of {len(ids) + limit:,}; "
            "shorten the question or pass --max-new-tokens"
        )
    return Request(ids, limit) if limit <= room else Request(ids, room, "context")
