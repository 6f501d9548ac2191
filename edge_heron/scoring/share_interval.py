"""The interval of a score by rule, which is a share from 0 to 100. A bootstrap fails near either end."""

import math

from edge_heron.scoring.clusters import Array, Interval, Z, student_t

_LEAST_STEP = 0.1
"""Where answers get part credit: by how much one image might at least have differed."""


def share_interval(points: Array, counts: Array, right_or_wrong: bool) -> Interval:
    """Wilson's interval, on the number of independent questions that these are worth (Korn and Graubard).

    That lies between the images, if each image's questions stand or fall together, and the questions.
    """
    questions, images = float(counts.sum()), len(counts)
    share, fewest = float(points.sum()) / questions, questions**2 / float((counts**2).sum())
    variance = _variance(points, counts) * (student_t(images - 1) / Z) ** 2
    least = share * (1 - share) / questions if right_or_wrong else (_LEAST_STEP / images) ** 2
    worth = max(fewest, share * (1 - share) / max(variance, least)) if 0 < share < 1 else fewest
    centre, scale = share + Z**2 / (2 * worth), 1 + Z**2 / worth
    margin = Z * math.sqrt(share * (1 - share) / worth + (Z / (2 * worth)) ** 2)
    low, high = (centre - margin) / scale, (centre + margin) / scale
    return 100 * max(0.0, min(low, share)), 100 * min(1.0, max(high, share))


def share_difference_interval(gaps: Array, counts: Array, right_or_wrong: bool) -> Interval:
    """As Agresti and Min's, with half a question added to each outcome, and the variance taken by image."""
    questions, gap = float(counts.sum()), float(gaps.sum())
    added, step = (2, 1) if right_or_wrong else (0, _LEAST_STEP)
    error = math.sqrt(_variance(gaps, counts) * questions**2 + step**2) / (questions + added)
    centre, margin = gap / (questions + added), student_t(len(counts) - 1) * error
    low, high = min(centre - margin, gap / questions), max(centre + margin, gap / questions)
    return 100 * max(-1.0, low), 100 * min(1.0, high)


def _variance(values: Array, counts: Array) -> float:
    """Of the mean over questions."""
    residuals = values - counts * values.sum() / counts.sum()
    return float((residuals**2).sum() / counts.sum() ** 2) * len(counts) / (len(counts) - 1)
