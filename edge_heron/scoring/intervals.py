"""95 % intervals of scores and of paired differences. See docs/scores.md."""

from collections.abc import Sequence

from edge_heron.records.questions import Question
from edge_heron.scoring.aggregate import RIGHT_OR_WRONG, AnswerScores, grouped, is_share
from edge_heron.scoring.clusters import COUNT, POINTS, Groups, sums_by_image
from edge_heron.scoring.clusters import Interval as Interval
from edge_heron.scoring.ratio_interval import ratio_interval
from edge_heron.scoring.share_interval import share_difference_interval, share_interval

Intervals = dict[str, Interval | None]


def category_intervals(
    questions: Sequence[Question], scored: AnswerScores, minus: AnswerScores | None = None
) -> Intervals:
    """For each category and their average. With `minus`, which scores the same ids, for the difference."""
    groups = grouped(questions, scored, lambda question: question.category)
    found = {name: _interval([group], scored, minus) for name, group in groups.items()}
    if is_share(scored):
        return found | {"average": pooled_interval(questions, scored, minus)}
    return found | {"average": _interval(list(groups.values()), scored, minus)}


def subcategory_intervals(questions: Sequence[Question], scored: AnswerScores) -> Intervals:
    groups = grouped(questions, scored, lambda question: question.subcategory)
    return {name: _interval([group], scored, None) for name, group in groups.items()}


def pooled_interval(
    questions: Sequence[Question], scored: AnswerScores, minus: AnswerScores | None = None
) -> Interval | None:
    return _interval([[question for question in questions if question.id in scored]], scored, minus)


def _interval(groups: Groups, scored: AnswerScores, minus: AnswerScores | None) -> Interval | None:
    """None where a group has fewer than two images."""
    if not groups or min(len({question.image for question in group}) for group in groups) < 2:
        return None
    sums, others = sums_by_image(groups, scored), None if minus is None else sums_by_image(groups, minus)
    if not is_share(scored):
        return ratio_interval(sums, others)
    points, counts = sums[:, 0, POINTS], sums[:, 0, COUNT]
    right_or_wrong = all(question.scorer in RIGHT_OR_WRONG for question in groups[0])
    if others is None:
        return share_interval(points, counts, right_or_wrong)
    return share_difference_interval(points - others[:, 0, POINTS], counts, right_or_wrong)
