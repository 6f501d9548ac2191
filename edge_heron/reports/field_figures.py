"""A run's figures for each field of its JSON answers, and what its confidence is worth."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from edge_heron.records.answers import Answer
from edge_heron.records.questions import Question, QuestionId
from edge_heron.records.scores import Score
from edge_heron.scoring.aggregate import AnswerScores, is_share, pooled_score
from edge_heron.scoring.confidence import ConfidenceReport, Trial, confidence_report
from edge_heron.scoring.intervals import pooled_interval
from edge_heron.text.json_objects import whole_object


def field_figures(
    questions: Sequence[Question], scored: AnswerScores, texts: Mapping[QuestionId, str]
) -> dict[str, Any]:
    """As `RunReport` names them. Empty unless the rule `fields` gave these scores."""
    if not (by_field := _by_field(scored)):
        return {}
    wholly = {key: Score(float(score.points == 1), 1, 1) for key, score in scored.items()}
    counted = _as_right_or_wrong(tuple(questions))

    def interval(scores: AnswerScores) -> object:
        is_count = all(score.points in (0, 1) for score in scores.values())
        return pooled_interval(counted if is_count else questions, scores)

    return {
        "fields": _pooled(by_field),
        "field_intervals": {name: interval(scores) for name, scores in by_field.items()},
        "wholly_right": pooled_score(wholly),
        "wholly_right_interval": interval(wholly),
        "valid_json": sum(whole_object(texts[key]) is not None for key in scored) / len(scored),
    }


@lru_cache(maxsize=1)  # the runs on one benchmark come one after another
def _as_right_or_wrong(questions: tuple[Question, ...]) -> list[Question]:
    return [replace(question, scorer="match") for question in questions]


def field_scores(scored: AnswerScores) -> dict[str, float]:
    return _pooled(_by_field(scored))


def _pooled(by_field: Mapping[str, AnswerScores]) -> dict[str, float]:
    return {name: pooled_score(scores) or 0.0 for name, scores in by_field.items()}


def confidence_figures(
    questions: Sequence[Question],
    scored: AnswerScores,
    answers: Mapping[QuestionId, Answer],
    precision: float,
) -> dict[str, Any]:
    """A judge's mark is neither right nor wrong, so it gives none."""

    def report(scores: AnswerScores, field: str | None) -> ConfidenceReport | None:
        trials = [
            Trial(q.image, sure, scores[q.id].points == 1)
            for q in questions
            if q.id in scores and q.id in answers and (sure := _confidence(answers[q.id], field)) is not None
        ]
        return confidence_report(trials, precision) if trials else None

    if not (answers and is_share(scored)) or not (whole := report(scored, None)):
        return {}
    has_fields = any(answer.fields for answer in answers.values())
    fields = {name: report(scores, name) for name, scores in _by_field(scored).items() if has_fields}
    return {"confidence": whole, "field_confidence": {name: each for name, each in fields.items() if each}}


def _confidence(answer: Answer, field: str | None) -> float | None:
    if answer.logprobs and not answer.text and answer.stop_reason != "stop":
        return 0.0  # JSON that was cut off is set aside, whatever the threshold
    if field is None:
        return answer.confidence
    return answer.fields[field].confidence if answer.fields and field in answer.fields else None


def _by_field(scored: AnswerScores) -> dict[str, dict[QuestionId, Score]]:
    found: dict[str, dict[QuestionId, Score]] = {}
    for key, score in scored.items():
        for name, points in (score.fields or {}).items():
            found.setdefault(name, {})[key] = Score(points, 1, 1)
    return found
