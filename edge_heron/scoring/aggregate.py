"""Adding up the scores of single answers, by category and overall."""

import math
from collections.abc import Callable, Mapping, Sequence

from edge_heron.records.questions import Question, QuestionId
from edge_heron.records.scores import Score

CATEGORIES = ("conv", "detail", "complex")
Scores = dict[str, float | None]
AnswerScores = Mapping[QuestionId, Score]


def category_scores(questions: Sequence[Question], scored: AnswerScores) -> Scores:
    """The average needs every category of the benchmark: a mean of fewer is a different number."""
    scores = _scores_by(lambda question: question.category, questions, scored)
    known = [score for score in scores.values() if score is not None]
    average = math.fsum(known) / len(known) if len(known) == len(scores) else None
    return dict.fromkeys(CATEGORIES) | scores | {"average": average}


def subcategory_scores(questions: Sequence[Question], scored: AnswerScores) -> Scores:
    return _scores_by(lambda question: question.subcategory, questions, scored)


def grouped(
    questions: Sequence[Question], scored: AnswerScores, group_of: Callable[[Question], str | None]
) -> dict[str, list[Question]]:
    """The scored questions of every group, in order of name. A group with none is there too."""
    groups: dict[str, list[Question]] = {}
    for question in questions:
        if (name := group_of(question)) is not None:
            groups.setdefault(name, []).extend([question] if question.id in scored else [])
    return dict(sorted(groups.items()))


def _scores_by(
    group_of: Callable[[Question], str | None], questions: Sequence[Question], scored: AnswerScores
) -> Scores:
    groups = grouped(questions, scored, group_of)
    return {name: _ratio([scored[question.id] for question in group]) for name, group in groups.items()}


def _ratio(scores: list[Score]) -> float | None:
    out_of = math.fsum(score.out_of for score in scores)
    return 100 * math.fsum(score.points for score in scores) / out_of if out_of else None
