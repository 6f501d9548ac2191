"""The paired difference between two sets of scores, and what may be said of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from edge_heron.records.questions import Question, QuestionId
from edge_heron.scoring.aggregate import (
    AnswerScores,
    Headline,
    Scores,
    category_scores,
    grouped,
    headline_of,
    if_unclear_are_right,
    is_share,
    pooled_score,
)
from edge_heron.scoring.intervals import Interval, Intervals, category_intervals, pooled_interval
from edge_heron.text.language import tr

INDISTINGUISHABLE, CANNOT_TELL = "indistinguishable", "cannot tell"
_FEWEST_IMAGES = 5
"""A category with fewer would make the average of the categories say almost nothing."""


@dataclass(frozen=True)
class Gap:
    question_id: QuestionId
    question: str
    a: float
    b: float


@dataclass(frozen=True)
class Difference:
    """`a` less `b`, on the questions that both have scores for."""

    a: str
    b: str
    questions: int
    images: int
    difference: Scores
    intervals: Intervals
    higher: str | None
    """The one that is higher beyond the noise, if either is."""
    verdict: str
    largest: list[Gap]
    pooled: float | None
    pooled_interval: Interval | None
    basis: Headline
    """Which difference the verdict rests on."""
    remark: str | None
    """Why it cannot tell, or why it does not rest on the average."""
    more_images: int | None
    """About how many more would settle it, if the gap held. None where it is settled, or there is no gap."""
    rests_on_unclear: bool
    """Settling the unclear answers could put either one ahead."""
    open_categories: list[str]
    """Those whose verdict depends on how the unclear answers are settled."""

    @property
    def gap(self) -> float | None:
        return self.pooled if self.basis == "pooled" else self.difference["average"]

    @property
    def gap_interval(self) -> Interval | None:
        return self.pooled_interval if self.basis == "pooled" else self.intervals["average"]


def difference(
    questions: Sequence[Question],
    a: str,
    first: AnswerScores,
    b: str,
    second: AnswerScores,
    top: int = 0,
    among: int = 1,
) -> Difference:
    """`among` is the number of comparisons that this one was picked from."""
    common = [question for question in questions if question.id in first and question.id in second]
    first, second = ({question.id: each[question.id] for question in common} for each in (first, second))
    ours, theirs = category_scores(questions, first), category_scores(questions, second)
    gaps = {name: _less(ours[name], theirs[name]) for name in ours}
    intervals = category_intervals(questions, first, second, among)
    images = len({question.image for question in common})
    pooled = _less(pooled_score(first), pooled_score(second))
    pooled_range = pooled_interval(common, first, second, among)
    groups = grouped(questions, first, lambda question: question.category)
    sizes = {name: len({question.image for question in group}) for name, group in groups.items()}
    basis, remark, smallest = headline_of(questions), None, min(sizes, key=sizes.__getitem__)
    if basis == "average" and not is_share(first) and sizes[smallest] < min(_FEWEST_IMAGES, images):
        basis = "pooled"
        remark = tr(
            "pooled over all questions, since {category} has too few images for an average", category=smallest
        )
    gap, interval = (pooled, pooled_range) if basis == "pooled" else (gaps["average"], intervals["average"])
    if interval is None:
        unrated = next((name for name in sizes if sizes[name] and gaps[name] is None), None)
        remark = (
            tr("every reference in {category} got 0", category=unrated)
            if unrated
            else tr("it takes two images or more")
        )
    low, high = interval or (-math.inf, math.inf)
    higher = _higher(a, b, interval)
    extremes = extremes_of(first, second)
    leads = [sum(x[key].points - y[key].points for key in x) for x, y in extremes]
    is_open = bool(interval) and any(
        _higher(a, b, pooled_interval(common, *e, among)) != higher for e in extremes
    )
    ends = [intervals, *(category_intervals(questions, x, y, among) for x, y in extremes)]
    if is_open:
        higher = None
        remark = tr("that depends on unclear answers; mark them, or run edge-heron sync --unclear")
    more = None
    if interval and not (higher or is_open) and gap and abs(gap) > 1e-9:
        # The width falls with the root of the images.
        more = max(1, int(float(f"{images * (((high - low) / 2 / gap) ** 2 - 1):.2g}")))
    apart = [Gap(q.id, q.text, first[q.id].points, second[q.id].points) for q in common]
    largest = sorted((each for each in apart if each.a != each.b), key=lambda each: -abs(each.a - each.b))
    verdict = (
        tr("{run} is higher", run=higher)
        if higher
        else tr(INDISTINGUISHABLE if interval and not is_open else CANNOT_TELL)
    )
    return Difference(
        a,
        b,
        len(common),
        images,
        gaps,
        intervals,
        higher,
        verdict,
        largest[:top],
        pooled,
        pooled_range,
        basis,
        remark,
        more,
        bool(leads) and min(leads) <= 0 <= max(leads),
        [name for name in intervals if len({_higher(a, b, each[name]) for each in ends}) > 1],
    )


def _higher(a: str, b: str, interval: Interval | None) -> str | None:
    low, high = interval or (-math.inf, math.inf)
    return a if low > 1e-9 else b if high < -1e-9 else None


def extremes_of(first: AnswerScores, second: AnswerScores) -> list[tuple[AnswerScores, AnswerScores]]:
    """The scores if all unclear answers were settled in favour of one side, or of the other."""
    ours, theirs = if_unclear_are_right(first, second), if_unclear_are_right(second, first)
    return [] if (ours, theirs) == (first, second) else [(ours, second), (first, theirs)]


def _less(mine: float | None, yours: float | None) -> float | None:
    return None if mine is None or yours is None else mine - yours
