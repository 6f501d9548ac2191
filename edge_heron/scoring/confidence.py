"""Whether a model's confidence tells its right answers from its wrong ones. See docs/json.md."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from statistics import NormalDist

from edge_heron_models.hashing import content_key

DEFAULT_PRECISION = 95.0
SHARES_KEPT = (100, 75, 50, 25)
_RISK = 0.1
"""At most this often does a threshold pass its test and then fall short of the wanted precision."""
_CANDIDATES = 40
_USEFUL_AUROC = 0.7


@dataclass(frozen=True)
class Trial:
    image: str
    confidence: float
    is_right: bool


@dataclass(frozen=True)
class Threshold:
    """Chosen on a third of the images. The figures are from the others."""

    value: float
    kept: float
    """The percentage of answers whose confidence is at least `value`."""
    precision: float
    """The percentage of those that are right."""
    tested_on: int
    """Answers, kept or not."""


@dataclass(frozen=True)
class ConfidenceReport:
    answers: int
    accuracy: dict[int, float]
    """By the percentage of answers that is kept, the surest first."""
    auroc: float | None
    """How often a right answer is surer than a wrong one. None where all are right, or all wrong."""
    helps: bool | None
    """Whether that is above one half, beyond the noise. None with too few answers to say either."""
    wanted_precision: float
    threshold: Threshold | None
    images_needed: int
    """To show the wanted precision at all, even if every answer is right."""


def confidence_report(trials: Sequence[Trial], precision: float = DEFAULT_PRECISION) -> ConfidenceReport:
    ties = [[each.is_right for each in group] for _, group in _surest_first(trials)]
    # Answers of equal confidence cannot be told apart, so each counts as their mean.
    right = list(accumulate(sum(tie) / len(tie) for tie in ties for _ in tie))
    counts = {share: math.ceil(len(trials) * share / 100) for share in SHARES_KEPT}
    auroc, helps = _separation(ties, _worth(trials))
    wanted = precision / 100
    return ConfidenceReport(
        answers=len(trials),
        accuracy={share: 100 * right[count - 1] / count for share, count in counts.items()},
        auroc=auroc,
        helps=helps,
        wanted_precision=precision,
        threshold=_threshold(trials, wanted),
        images_needed=math.ceil(1.5 * math.ceil(math.log(_RISK) / math.log(wanted))),
    )


def _surest_first(trials: Sequence[Trial]) -> "groupby[float, Trial]":
    return groupby(sorted(trials, key=lambda each: -each.confidence), lambda each: each.confidence)


def _worth(trials: Sequence[Trial]) -> float:
    """What one answer is worth as evidence, if the answers on an image stand or fall together."""
    return len(trials) / sum(count**2 for count in Counter(each.image for each in trials).values())


def _separation(ties: list[list[bool]], worth: float) -> tuple[float | None, bool | None]:
    """By Mann and Whitney's test, one-sided at 5 %."""
    right = wrong = 0
    wins = 0.0
    for tie in ties:
        wins += (len(tie) - sum(tie)) * (right + sum(tie) / 2)
        right, wrong = right + sum(tie), wrong + len(tie) - sum(tie)
    if not (right and wrong):
        return None, None
    auroc = wins / (right * wrong)
    error = math.sqrt((right + wrong + 1) / (12 * right * wrong * worth))
    margin = NormalDist().inv_cdf(0.95) * error
    if auroc - margin > 0.5:
        return auroc, True
    return auroc, False if auroc + margin < _USEFUL_AUROC else None


def _threshold(trials: Sequence[Trial], wanted: float) -> Threshold | None:
    """Only one threshold is ever put to the test, so its passing is no luck of a search."""
    images = sorted({each.image for each in trials}, key=lambda name: content_key("threshold", name))
    for_choosing = set(images[: len(images) // 3])
    value = _choose([each for each in trials if each.image in for_choosing], wanted)
    others = [each for each in trials if each.image not in for_choosing]
    kept = [each for each in others if value is not None and each.confidence >= value]
    if value is None or not kept:
        return None
    wrong = sum(not each.is_right for each in kept)
    if _chance_of_so_few(wrong * _worth(kept), len(kept) * _worth(kept), wanted) > _RISK:
        return None
    return Threshold(value, 100 * len(kept) / len(others), 100 * (1 - wrong / len(kept)), len(others))


def _choose(trials: Sequence[Trial], wanted: float) -> float | None:
    """The lowest that should pass the test with room to spare, or else the one with the best chance."""
    values = sorted({_rounded_down(each.confidence) for each in trials})
    chances = {}
    for value in values[:: max(1, len(values) // _CANDIDATES)]:
        kept = [each for each in trials if each.confidence >= value]
        wrong, worth = sum(not each.is_right for each in kept), _worth(kept)
        expected = 2 * wrong + math.sqrt(6 * wrong)  # on twice as many images, and one deviation more
        chances[value] = max(_RISK, _chance_of_so_few(expected * worth, 2 * len(kept) * worth, wanted))
    return min(chances, key=chances.__getitem__, default=None)


def _rounded_down(confidence: float) -> float:
    """To a number that can be typed: two digits of it, or of its distance from 1."""
    if not 0 < confidence < 1:
        return confidence
    digits = 1 - math.floor(math.log10(min(confidence, 1 - confidence)))
    return min(confidence, math.floor(confidence * 10**digits) / 10**digits) if digits < 300 else 0.0


def _chance_of_so_few(wrong: float, kept: float, precision: float) -> float:
    """Of at most this many wrong answers, if the true precision were only this: the exact binomial test."""
    count = math.floor(kept + 1e-9)
    return math.fsum(
        math.exp(
            math.lgamma(count + 1)
            - math.lgamma(errors + 1)
            - math.lgamma(count - errors + 1)
            + errors * math.log(1 - precision)
            + (count - errors) * math.log(precision)
        )
        for errors in range(min(math.ceil(wrong - 1e-9), count) + 1)
    )
