"""95 % intervals of scores and of paired differences. See docs/scores.md.

With `among` above 1, an interval is one of that many that must all hold together (Bonferroni's correction).
"""

import functools
import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from edge_heron.records.questions import Question
from edge_heron.scoring.aggregate import (
    RIGHT_OR_WRONG,
    AnswerScores,
    category_scores,
    grouped,
    headline_of,
    is_share,
    pooled_score,
)

Interval = tuple[float, float]
Array = NDArray[np.float64]
Groups = Sequence[Sequence[Question]]
POINTS, OUT_OF, MOST, COUNT = range(4)
_TAIL = 0.025
RESAMPLES, SEED = 2000, 0
MOST_RESAMPLED_IMAGES = 500
"""Beyond this, the delta method gives the same standard error with no matrix of resamples."""
Intervals = dict[str, Interval | None]


def sums_by_image(groups: Groups, scored: AnswerScores) -> Array:
    """[images, groups, 4], with the images in order of name."""
    images = {name: index for index, name in enumerate(sorted({q.image for group in groups for q in group}))}
    sums = np.zeros((len(images), len(groups), 4))
    for column, group in enumerate(groups):
        rows = [(score.points, score.out_of, score.most, 1) for score in (scored[q.id] for q in group)]
        np.add.at(sums[:, column], [images[question.image] for question in group], rows)
    return sums


def normal_z(among: int = 1) -> float:
    return NormalDist().inv_cdf(1 - _TAIL / among)


def student_t(freedom: int, among: int = 1) -> float:
    """Tabled or exact for the fewest degrees of freedom, and otherwise by the Cornish-Fisher series."""
    tail = _TAIL / among
    if freedom <= 3 and among == 1:
        return (12.706, 4.303, 3.182)[freedom - 1]
    if freedom == 1:
        return 1 / math.tan(math.pi * tail)
    if freedom <= 3:  # exact for 2, and on the wide side for 3
        return (1 - 2 * tail) / math.sqrt(2 * tail * (1 - tail))
    z = normal_z(among)
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return z + math.fsum(term / freedom**power for power, term in enumerate(terms, 1))


def ratio_interval(sums: Array, minus: Array | None, among: int = 1) -> Interval | None:
    """Around the mean of the groups' scores.

    The bootstrap gives the standard error, and Student's t the width. Its percentiles would be too narrow:
    a subcategory of Heron-Bench has about three images, whose whole range covers the truth 75 % of the time.
    """
    sides = [(1, sums)] if minus is None else [(1, sums), (-1, minus)]
    totals = sums.sum(axis=0)
    if not all(each[..., OUT_OF].sum(axis=0).all() for _, each in sides):
        return None
    count = int((sums[..., COUNT] > 0).sum(axis=0).min())  # a mean is only as sure as its smallest group
    if len(sums) > MOST_RESAMPLED_IMAGES:
        estimate = sum(sign * float(_scores(each.sum(axis=0))) for sign, each in sides)
        spread = float(np.linalg.norm(np.sum([sign * _influence(each) for sign, each in sides], axis=0)))
    else:
        drawn = (sign * _scores(np.tensordot(_weights(len(sums)), each, 1)) for sign, each in sides)
        with np.errstate(invalid="ignore"):
            values = np.sum(list(drawn), axis=0)
        # A resample may miss a group.
        estimate, resampled = float(values[0]), values[1:][np.isfinite(values[1:])]
        if len(resampled) < RESAMPLES / 20:
            return None
        spread = float(resampled.std())
    # A few marks can agree by chance, so the error is at least that of one image marked half a point apart.
    one_point = max(100 * totals[:, COUNT].sum() / each[..., OUT_OF].sum() for _, each in sides)
    t = student_t(count - 1, among)
    margin = max(t * spread * math.sqrt(count / (count - 1)), t * float(one_point) / 2 / len(sums))
    if minus is not None:
        return estimate - margin, estimate + margin
    return max(0.0, estimate - margin), min(float(_scores(totals, MOST)), estimate + margin)


def _scores(totals: Array, part: int = POINTS) -> Array:
    """[..., groups, 4] -> [...]"""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray((100 * totals[..., part] / totals[..., OUT_OF]).mean(axis=-1))


def _influence(sums: Array) -> Array:
    """How far each image pulls the score."""
    points, out_of = sums[..., POINTS], sums[..., OUT_OF]
    expected = out_of * points.sum(axis=0) / out_of.sum(axis=0)
    return np.asarray((100 * (points - expected) / out_of.sum(axis=0)).mean(axis=1))


@functools.lru_cache(maxsize=4)
def _weights(images: int) -> Array:
    """How often each image is drawn. The first row is the sample itself."""
    # RandomState, whose stream NumPy promises never to change.
    draws = np.random.RandomState(SEED).randint(images, size=(RESAMPLES, images), dtype=np.int32)
    return np.array([np.ones(images), *(np.bincount(draw, minlength=images) for draw in draws)])


def share_interval(points: Array, counts: Array, right_or_wrong: bool, among: int = 1) -> Interval:
    """Wilson's interval, on the number of independent questions that these are worth (Korn and Graubard).

    That lies between the images, if each image's questions stand or fall together, and the questions.
    """
    questions, images = float(counts.sum()), len(counts)
    share, fewest = float(points.sum()) / questions, questions**2 / float((counts**2).sum())
    z = normal_z(among)
    variance = _variance(points, counts) * (student_t(images - 1, among) / z) ** 2
    # With part credit, a few images can agree by chance, and the next may be wholly wrong or wholly right.
    least = share * (1 - share) / questions if right_or_wrong else (max(share, 1 - share) / images) ** 2
    worth = max(fewest, share * (1 - share) / max(variance, least)) if 0 < share < 1 else fewest
    centre, scale = share + z**2 / (2 * worth), 1 + z**2 / worth
    margin = z * math.sqrt(share * (1 - share) / worth + (z / (2 * worth)) ** 2)
    low, high = (centre - margin) / scale, (centre + margin) / scale
    return 100 * max(0.0, min(low, share)), 100 * min(1.0, max(high, share))


def share_difference_interval(gaps: Array, counts: Array, among: int = 1) -> Interval:
    """As Agresti and Min's, with half a question added to each outcome, and the variance taken by image."""
    questions, gap = float(counts.sum()), float(gaps.sum())
    error = math.sqrt(_variance(gaps, counts) * questions**2 + 1) / (questions + 2)
    centre, margin = gap / (questions + 2), student_t(len(counts) - 1, among) * error
    low, high = min(centre - margin, gap / questions), max(centre + margin, gap / questions)
    return 100 * max(-1.0, low), 100 * min(1.0, high)


def _variance(values: Array, counts: Array) -> float:
    """Of the mean over questions."""
    residuals = values - counts * values.sum() / counts.sum()
    return float((residuals**2).sum() / counts.sum() ** 2) * len(counts) / (len(counts) - 1)


def category_intervals(
    questions: Sequence[Question], scored: AnswerScores, minus: AnswerScores | None = None, among: int = 1
) -> Intervals:
    """For each category and their average. With `minus`, which scores the same ids, for the difference."""
    groups = grouped(questions, scored, lambda question: question.category)
    found = {name: _interval([group], scored, minus, among) for name, group in groups.items()}
    if is_share(scored):
        return found | {"average": pooled_interval(questions, scored, minus, among)}
    return found | {"average": _interval(list(groups.values()), scored, minus, among)}


def subcategory_intervals(questions: Sequence[Question], scored: AnswerScores) -> Intervals:
    groups = grouped(questions, scored, lambda question: question.subcategory)
    return {name: _interval([group], scored, None) for name, group in groups.items()}


def pooled_interval(
    questions: Sequence[Question], scored: AnswerScores, minus: AnswerScores | None = None, among: int = 1
) -> Interval | None:
    return _interval([[question for question in questions if question.id in scored]], scored, minus, among)


def headline_score(
    questions: Sequence[Question], scored: AnswerScores, among: int = 1
) -> tuple[float | None, Interval | None]:
    """The score that the benchmark's authors publish, and its interval."""
    if is_share(scored) or headline_of(questions) == "pooled":
        return pooled_score(scored), pooled_interval(questions, scored, among=among)
    average = category_scores(questions, scored)["average"]
    return average, category_intervals(questions, scored, among=among)["average"]


def _interval(
    groups: Groups, scored: AnswerScores, minus: AnswerScores | None, among: int = 1
) -> Interval | None:
    """None where a group has fewer than two images."""
    if not groups or min(len({question.image for question in group}) for group in groups) < 2:
        return None
    sums, others = sums_by_image(groups, scored), None if minus is None else sums_by_image(groups, minus)
    if not is_share(scored):
        return ratio_interval(sums, others, among)
    points, counts = sums[:, 0, POINTS], sums[:, 0, COUNT]
    if others is not None:
        return share_difference_interval(points - others[:, 0, POINTS], counts, among)
    return share_interval(points, counts, all(q.scorer in RIGHT_OR_WRONG for q in groups[0]), among)
