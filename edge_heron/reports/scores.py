"""Heron-Bench's score: the model's marks as a percentage of the reference answer's."""

import math
from collections.abc import Callable, Mapping, Sequence

from edge_heron.benchmarks.benchmark import Question
from edge_heron.events import QuestionId
from edge_heron.judge.verdict import Marks

CATEGORIES = ("conv", "detail", "complex")
Scores = dict[str, float | None]
Marking = Mapping[QuestionId, Marks]


def category_scores(questions: Sequence[Question], marks: Marking) -> Scores:
    """The average needs every category of the benchmark: a mean of fewer is a different number."""
    scores = _scores_by(lambda question: question.category, questions, marks)
    known = [score for score in scores.values() if score is not None]
    average = math.fsum(known) / len(known) if len(known) == len(scores) else None
    return dict.fromkeys(CATEGORIES) | scores | {"average": average}


def subcategory_scores(questions: Sequence[Question], marks: Marking) -> Scores:
    return _scores_by(lambda question: question.subcategory, questions, marks)


def grouped(
    questions: Sequence[Question], marks: Marking, group_of: Callable[[Question], str | None]
) -> dict[str, list[Question]]:
    """The marked questions of every group, in order of name. A group with none is there too."""
    groups: dict[str, list[Question]] = {}
    for question in questions:
        if (name := group_of(question)) is not None:
            groups.setdefault(name, []).extend([question] if question.id in marks else [])
    return dict(sorted(groups.items()))


def _scores_by(
    group_of: Callable[[Question], str | None], questions: Sequence[Question], marks: Marking
) -> Scores:
    groups = grouped(questions, marks, group_of)
    return {name: _ratio([marks[question.id] for question in group]) for name, group in groups.items()}


def _ratio(marks: list[Marks]) -> float | None:
    reference = math.fsum(pair.reference for pair in marks)
    return 100 * math.fsum(pair.answer for pair in marks) / reference if reference else None
