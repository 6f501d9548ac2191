"""The interval of a judge's score, which is a ratio of marks: a bootstrap over images."""

import functools
import math

import numpy as np

from edge_heron.scoring.clusters import COUNT, MOST, OUT_OF, POINTS, Array, Interval, student_t

RESAMPLES, SEED = 2000, 0
MOST_RESAMPLED_IMAGES = 500
"""Beyond this, the delta method gives the same standard error with no matrix of resamples."""


def ratio_interval(sums: Array, minus: Array | None) -> Interval | None:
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
    t = student_t(count - 1)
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
