"""Heron-Bench's score: the model's marks as a percentage of the reference answer's."""

import math
from collections.abc import Callable, Mapping, Sequence

from edge_heron.benchmarks.benchmark import Question
from edge_heron.events import QuestionId
from edge_heron.judge.verdict import Marks

CATEGORIES = ("conv", "detail", "complex")
Scores = dict[str, float | None]


def category_scores(questions: Sequence[Question], marks: Mapping[QuestionId, Marks]) -> Scores:
    """The average needs every category of the benchmark: a mean of fewer is a different number."""
    scores = _scores_by(lambda question: question.category, questions, marks)
    known = [score for score in scores.values() if score is not None]
    average = math.fsum(known) / len(known) if len(known) == len(scores) else None
    return dict.fromkeys(CATEGORIES) | scores | {"average": average}


def subcategory_scores(questions: Sequence[Question], marks: Mapping[QuestionId, Marks]) -> Scores:
    return _scores_by(lambda question: question.subcategory, questions, marks)


def _scores_by(
    group_of: Callable[[Question], str | None],
    questions: Sequence[Question],
    marks: Mapping[QuestionId, Marks],
) -> Scores:
    groups: dict[str, list[Marks]] = {}
    for question in questions:
        if (group := group_of(question)) is not None:
            groups.setdefault(group, []).extend([marks[question.id]] if question.id in marks else [])
    return {group: _ratio(groups[group]) for group in sorted(groups)}


def _ratio(marks: list[Marks]) -> float | None:
    reference = math.fsum(pair.reference for pair in marks)
    return 100 * math.fsum(pair.answer for pair in marks) / reference if reference else None
