"""Scores added up by image. The questions on one image are not independent, so images are what is sampled."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from edge_heron.records.questions import Question
from edge_heron.scoring.aggregate import AnswerScores

Interval = tuple[float, float]
Array = NDArray[np.float64]
Groups = Sequence[Sequence[Question]]
POINTS, OUT_OF, MOST, COUNT = range(4)
Z = NormalDist().inv_cdf(0.975)


def sums_by_image(groups: Groups, scored: AnswerScores) -> Array:
    """[images, groups, 4], with the images in order of name."""
    images = {name: index for index, name in enumerate(sorted({q.image for group in groups for q in group}))}
    sums = np.zeros((len(images), len(groups), 4))
    for column, group in enumerate(groups):
        rows = [(score.points, score.out_of, score.most, 1) for score in (scored[q.id] for q in group)]
        np.add.at(sums[:, column], [images[question.image] for question in group], rows)
    return sums


def student_t(freedom: int) -> float:
    """The 97.5th percentile, within 0.1 %: tabled for 1 to 3, then by the Cornish-Fisher series."""
    if freedom <= 3:
        return (12.706, 4.303, 3.182)[freedom - 1]
    terms = (
        (Z**3 + Z) / 4,
        (5 * Z**5 + 16 * Z**3 + 3 * Z) / 96,
        (3 * Z**7 + 19 * Z**5 + 17 * Z**3 - 15 * Z) / 384,
        (79 * Z**9 + 776 * Z**7 + 1482 * Z**5 - 1920 * Z**3 - 945 * Z) / 92160,
    )
    return Z + math.fsum(term / freedom**power for power, term in enumerate(terms, 1))
