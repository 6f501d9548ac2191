"""95 % intervals from a bootstrap over images, since the questions on one image are not independent."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from edge_heron.records.questions import Question
from edge_heron.scoring.aggregate import AnswerScores, grouped

RESAMPLES, SEED = 2000, 0
Interval = tuple[float, float]
Intervals = dict[str, Interval | None]
_Array = NDArray[np.float64]


def category_intervals(
    questions: Sequence[Question], scored: AnswerScores, minus: AnswerScores | None = None
) -> Intervals:
    """For each category and their average. With `minus`, which scores the same ids, for the difference."""
    groups = grouped(questions, scored, lambda question: question.category)
    found = {name: _interval([group], scored, minus) for name, group in groups.items()}
    return found | {"average": _interval(list(groups.values()), scored, minus)}


def subcategory_intervals(questions: Sequence[Question], scored: AnswerScores) -> Intervals:
    groups = grouped(questions, scored, lambda question: question.subcategory)
    return {name: _interval([group], scored, None) for name, group in groups.items()}


def _interval(
    groups: list[list[Question]], scored: AnswerScores, minus: AnswerScores | None
) -> Interval | None:
    """Around the mean of the groups' scores. None where a group has fewer than two images.

    The bootstrap gives the standard error, and Student's t the width. Its percentiles would be too narrow:
    a subcategory of Heron-Bench has about three images, whose whole range covers the truth 75 % of the time.
    """
    if not groups or min(len({question.image for question in group}) for group in groups) < 2:
        return None
    images = {name: index for index, name in enumerate(sorted({q.image for group in groups for q in group}))}
    weights = _weights(len(images))

    def scores(each: AnswerScores) -> _Array:
        sums = np.zeros((len(images), len(groups), 2))
        for column, group in enumerate(groups):
            for question in group:
                sums[images[question.image], column] += (
                    each[question.id].points,
                    each[question.id].out_of,
                )
        drawn = np.einsum("ri,igm->rgm", weights, sums, optimize=True)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray((100 * drawn[..., 0] / drawn[..., 1]).mean(axis=1))

    with np.errstate(invalid="ignore"):
        values = scores(scored) if minus is None else scores(scored) - scores(minus)
    estimate, resampled = float(values[0]), values[1:][np.isfinite(values[1:])]  # a resample may miss a group
    if not math.isfinite(estimate) or len(resampled) < RESAMPLES / 20:
        return None
    count = len(images)
    margin = _student_t(count - 1) * float(resampled.std()) * math.sqrt(count / (count - 1))
    if minus is not None:
        return estimate - margin, estimate + margin
    best = {q.id: replace(scored[q.id], points=scored[q.id].most) for group in groups for q in group}
    perfect = float(scores(best)[0])
    return max(0.0, estimate - margin), min(perfect, estimate + margin)


@functools.lru_cache(maxsize=8)
def _weights(images: int) -> _Array:
    """How often each image is drawn. The first row is the sample itself."""
    # RandomState, whose stream NumPy promises never to change.
    draws = np.random.RandomState(SEED).randint(images, size=(RESAMPLES, images), dtype=np.int32)
    return np.array([np.ones(images), *(np.bincount(draw, minlength=images) for draw in draws)])


def _student_t(freedom: int) -> float:
    """The 97.5th percentile, within 0.1 %: tabled for 1 to 3, then by the Cornish-Fisher series."""
    if freedom <= 3:
        return (12.706, 4.303, 3.182)[freedom - 1]
    z = NormalDist().inv_cdf(0.975)
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return z + math.fsum(term / freedom**power for power, term in enumerate(terms, 1))
