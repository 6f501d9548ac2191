"""Choosing the next token."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_heron.runtime.arrays import Floats
from edge_heron_models.errors import EdgeHeronError


@dataclass(frozen=True)
class Sampling:
    """The default is greedy."""

    temperature: float = 0.0
    seed: tuple[int, ...] = ()
    """All that one answer's random numbers depend on."""
    suppressed: tuple[int, ...] = ()
    choices: tuple[tuple[int, ...], ...] = ()
    """The tokens that spell each of the only answers allowed."""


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


def next_token(logits: Floats, history: Sequence[int], ngram: int, sampling: Sampling) -> int:
    """`history` includes the prompt, as it does for transformers' no_repeat_ngram_size."""
    if not np.isfinite(logits).all():
        raise EdgeHeronError("the decoder's output is not finite; try `device='cpu'` or another quantization")
    if sampling.choices:
        spellings = max(sampling.choices, key=lambda tokens: float(np.logaddexp.reduce(logits[list(tokens)])))
        return max(spellings, key=lambda token: logits[token])
    if banned := banned_tokens(history, ngram).union(sampling.suppressed):
        logits = logits.copy()
        logits[list(banned)] = -np.inf
    if not (temperature := sampling.temperature):
        return int(logits.argmax())
    # The Gumbel-max trick: unlike a walk along summed probabilities, it lets rounding turn only a near tie.
    noise = np.random.default_rng([len(history), *sampling.seed]).gumbel(size=len(logits))
    return int((logits.astype(np.float64) / max(temperature, 1) + min(temperature, 1) * noise).argmax())
