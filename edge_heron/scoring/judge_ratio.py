"""Heron-Bench's score: a judge's mark for the answer, out of its mark for the reference."""

from collections.abc import Mapping
from dataclasses import dataclass

from edge_heron.records.judges import Judge
from edge_heron.records.questions import JUDGE, Question, QuestionId
from edge_heron.records.scores import Score, Unscored
from edge_heron.records.verdicts import Verdict

_HIGHEST_MARK = 10


@dataclass(frozen=True)
class JudgeRatio:
    judge: Judge
    verdicts: Mapping[QuestionId, Verdict]
    """On one run's answers."""

    def covers(self, question: Question) -> bool:
        return question.scorer == JUDGE or question.id in self.verdicts

    def score(self, question: Question, answer: str) -> Score | Unscored | None:
        if (verdict := self.verdicts.get(question.id)) is None:
            return None
        reasons = verdict.content or verdict.error
        if verdict.marks is None:
            return Unscored(reasons)
        return Score(verdict.marks.answer, verdict.marks.reference, _HIGHEST_MARK, reasons)
