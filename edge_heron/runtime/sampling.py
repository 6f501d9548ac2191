"""Choosing the next token."""

from collections.abc import Sequence

import numpy as np

from edge_heron.runtime.arrays import Floats
from edge_heron_models.errors import EdgeHeronError


def banned_tokens(history: Sequence[int], ngram: int) -> set[int]:
    """The tokens that would complete a run of `ngram` tokens which `history` already holds."""
    if ngram < 1 or len(history) < ngram:
        return set()
    tail = history[len(history) - ngram + 1 :]
    return {
        history[start + ngram - 1]
        for start in range(len(history) - ngram + 1)
        if history[start : start + ngram - 1] == tail
    }


def greedy(logits: Floats, history: Sequence[int], ngram: int) -> int:
    """`history` includes the prompt, as it does for transformers' no_repeat_ngram_size."""
    if not np.isfinite(logits).all():
        raise EdgeHeronError("the decoder's output is not finite; try `device='cpu'` or another quantization")
    if banned := banned_tokens(history, ngram):
        logits = logits.copy()
        logits[list(banned)] = -np.inf
    return int(logits.argmax())
