"""Adding up the scores of single answers, by category and overall."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Literal

from edge_heron.records.questions import Question, QuestionId
from edge_heron.records.scores import Score

CATEGORIES = ("conv", "detail", "complex")
RIGHT_OR_WRONG = ("match", "choice")
Scores = dict[str, float | None]
Headline = Literal["average", "pooled"]
AnswerScores = Mapping[QuestionId, Score]


def category_scores(questions: Sequence[Question], scored: AnswerScores) -> Scores:
    """A judge's average needs every category of the benchmark: a mean of fewer is a different number."""
    scores = _scores_by(lambda question: question.category, questions, scored)
    if is_share(scored):
        return scores | {"average": pooled_score(scored)}
    known = [score for score in scores.values() if score is not None]
    average = math.fsum(known) / len(known) if len(known) == len(scores) else None
    return dict.fromkeys(CATEGORIES) | scores | {"average": average}


def pooled_score(scored: AnswerScores) -> float | None:
    """Over all questions, whatever their category."""
    return _ratio(list(scored.values()))


def if_unclear_are_right(scored: AnswerScores, unless_in: AnswerScores | None = None) -> AnswerScores:
    """The most that settling could give. An answer that `unless_in` has too would lift both, so it stays."""

    def lifted(key: QuestionId, score: Score) -> Score:
        other = (unless_in or {}).get(key)
        is_shared = other is not None and other.unclear and other.unclear_answer == score.unclear_answer
        return replace(score, points=score.most) if score.unclear and not is_shared else score

    return {key: lifted(key, score) for key, score in scored.items()}


def headline_of(questions: Sequence[Question]) -> Headline:
    """LLaVA-Bench, whose prompt has no closing line, publishes the pooled score; Heron-Bench the average."""
    return "average" if questions[0].rubric.closing_line else "pooled"


def is_share(scored: AnswerScores) -> bool:
    """Whether each score is from 0 to 1, as a rule's is, and not a mark against the reference's."""
    return any(score.most == 1 for score in islice(scored.values(), 1))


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
