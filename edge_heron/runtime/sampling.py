"""Choosing the next token: logits processors, in llama.cpp's order, and then a sampler."""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import chain

import numpy as np

from edge_heron.records.decoding import Decoding, SettingError
from edge_heron.runtime.arrays import Floats
from edge_heron.runtime.chat import Vocabulary

LogitsProcessor = Callable[[Floats, Sequence[int]], None]
"""Changes the logits in place. It is given the tokens since the last image: the prompt's and the answer's."""
Sampler = Callable[[Floats, Sequence[int]], int]

PENALTY_WINDOW = 64  # llama.cpp's default for repeat_last_n


def processors_for(
    decoding: Decoding, vocabulary: Vocabulary, mask: LogitsProcessor | None = None
) -> list[LogitsProcessor]:
    """A schema's `mask` comes first, so that the filters choose among the tokens that it allows."""
    processors = [mask] if mask else []
    if vocabulary.suppressed:
        processors.append(logit_bias(dict.fromkeys(vocabulary.suppressed, -np.inf)))
    if decoding.no_repeat_ngram:
        processors.append(ngram_ban(decoding.no_repeat_ngram))
    if decoding.logit_bias:
        if (token := max(decoding.logit_bias)) >= vocabulary.size:
            fault = f"names the token {token}, and this model's ids end at {vocabulary.size - 1}"
            raise SettingError("logit_bias", fault)
        processors.append(logit_bias(decoding.logit_bias))
    amounts = (decoding.repeat_penalty, decoding.presence_penalty, decoding.frequency_penalty)
    if amounts != (1, 0, 0):
        processors.append(penalties(*amounts))
    if decoding.temperature:  # these never drop the likeliest token
        if 0 < decoding.top_k < vocabulary.size:
            processors.append(top_k(decoding.top_k))
        if decoding.top_p < 1:
            processors.append(top_p(decoding.top_p))
        if decoding.min_p:
            processors.append(min_p(decoding.min_p))
    return processors


def logit_bias(biases: Mapping[int, float]) -> LogitsProcessor:
    tokens = np.array(list(biases))
    amounts = np.array(list(biases.values()), np.float32)

    def process(logits: Floats, history: Sequence[int]) -> None:
        logits[tokens] += amounts

    return process


def ngram_ban(size: int) -> LogitsProcessor:
    """The prompt counts, as it does for transformers' no_repeat_ngram_size."""

    def process(logits: Floats, history: Sequence[int]) -> None:
        starts = range(len(history) - size + 1)
        tail = history[len(starts) :]
        logits[[history[at + size - 1] for at in starts if history[at : at + size - 1] == tail]] = -np.inf

    return process


def penalties(repeat: float, presence: float, frequency: float) -> LogitsProcessor:
    def process(logits: Floats, history: Sequence[int]) -> None:
        tokens, counts = np.unique(history[-PENALTY_WINDOW:], return_counts=True)
        seen = logits[tokens]
        logits[tokens] = np.where(seen > 0, seen / repeat, seen * repeat) - (presence + frequency * counts)

    return process


def top_k(count: int) -> LogitsProcessor:
    def process(logits: Floats, history: Sequence[int]) -> None:
        logits[logits < np.partition(logits, -count)[-count]] = -np.inf

    return process


def top_p(share: float) -> LogitsProcessor:
    def process(logits: Floats, history: Sequence[int]) -> None:
        ranked = np.sort(logits)[::-1]
        totals = np.cumsum(np.exp(ranked - ranked[0]), dtype=np.float64)
        logits[logits < ranked[np.searchsorted(totals, share * totals[-1])]] = -np.inf

    return process


def min_p(ratio: float) -> LogitsProcessor:
    def process(logits: Floats, history: Sequence[int]) -> None:
        logits[logits < logits.max() + np.log(ratio)] = -np.inf

    return process


def greedy(logits: Floats, history: Sequence[int]) -> int:
    return int(logits.argmax())


def random_sampler(temperature: float, seed: Sequence[int]) -> Sampler:
    """By the Gumbel-max trick. Unlike a walk along summed probabilities, rounding turns only a near tie."""

    def sample(logits: Floats, history: Sequence[int]) -> int:
        noise = np.random.default_rng([len(history), *seed]).gumbel(size=len(logits))
        return int((logits.astype(np.float64) / max(temperature, 1) + min(temperature, 1) * noise).argmax())

    return sample


class ChoiceSampler:
    """Takes the likeliest of a few letters, for one answer. That is usually one step.

    SmolVLM almost always writes "Answer:" first, and its letters' odds before that are noise. So a token that
    is likelier than all others together is skipped, and the letter comes from where letters were likeliest.
    """

    def __init__(self, choices: Sequence[Sequence[int]], stop_ids: Collection[int], steps: int) -> None:
        """`choices` has the tokens that spell each letter. One of them is taken within `steps`."""
        self._choices = choices
        self._endings = {*stop_ids, *chain.from_iterable(choices)}
        self._steps_left = steps
        self._best = (-np.inf, choices[0][0])

    def __call__(self, logits: Floats, history: Sequence[int]) -> int:
        logprobs = log_softmax(logits)
        shares = [np.logaddexp.reduce(logprobs[list(tokens)]) for tokens in self._choices]
        letter = max(self._choices[int(np.argmax(shares))], key=lambda token: logits[token])
        self._best = max(self._best, (float(np.logaddexp.reduce(shares)), letter))
        self._steps_left -= 1
        top = int(logits.argmax())
        if self._steps_left and top not in self._endings and logprobs[top] > np.log(0.5):
            return top
        return self._best[1]


def log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max()
    return np.asarray(shifted - np.log(np.exp(shifted).sum()))
