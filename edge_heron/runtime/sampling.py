"""Choosing the next token."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain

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


class Chooser:
    """Finds the likeliest of a few answers, which is usually one step.

    SmolVLM is all but sure to write "Answer:" first, and its letters' odds before that are noise. So a token
    that is likelier than all others together is let pass, and the letters are read where they are likeliest.
    """

    def __init__(self, choices: tuple[tuple[int, ...], ...], stop_ids: Collection[int]) -> None:
        self._choices, self._endings = choices, {*stop_ids, *chain.from_iterable(choices)}
        self._best = (-np.inf, choices[0][0])

    def step(self, logits: Floats, last: bool) -> tuple[int, bool]:
        """A token, and whether it is the choice."""
        _require_finite(logits)
        odds = np.exp(logits.astype(np.float64) - logits.max())
        total, top = odds.sum(), int(logits.argmax())
        shares = [float(np.logaddexp.reduce(logits[list(tokens)])) for tokens in self._choices]
        letter = max(self._choices[int(np.argmax(shares))], key=lambda token: logits[token])
        self._best = max(
            self._best, (float(np.logaddexp.reduce(shares) - logits.max() - np.log(total)), letter)
        )
        if last or top in self._endings or odds[top] <= total / 2:
            return self._best[1], True
        return top, False


def _require_finite(logits: Floats) -> None:
    if not np.isfinite(logits).all():
        raise EdgeHeronError("the decoder's output is not finite; try `device='cpu'` or another quantization")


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
    _require_finite(logits)
    if banned := banned_tokens(history, ngram).union(sampling.suppressed):
        logits = logits.copy()
        logits[list(banned)] = -np.inf
    if not (temperature := sampling.temperature):
        return int(logits.argmax())
    # The Gumbel-max trick: unlike a walk along summed probabilities, it lets rounding turn only a near tie.
    noise = np.random.default_rng([len(history), *sampling.seed]).gumbel(size=len(logits))
    return int((logits.astype(np.float64) / max(temperature, 1) + min(temperature, 1) * noise).argmax())
