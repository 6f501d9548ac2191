"""The kinds of scorer: a judge's verdicts, a rule, and the user's own marks."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from edge_heron.records.judges import RULES, YOU, Judge, Verdict
from edge_heron.records.questions import JUDGE, SCORERS, Question, QuestionId
from edge_heron.records.scores import Score, Unscored
from edge_heron.scoring.aggregate import RIGHT_OR_WRONG
from edge_heron.scoring.rules.lookup import score_by_rule

_HIGHEST_MARK = 10
_KINDS = (RIGHT_OR_WRONG, *((name,) for name in SCORERS if name not in (*RIGHT_OR_WRONG, JUDGE)))
HandMarks = Mapping[QuestionId, Sequence[float]]
"""On one run's answers. An answer has several where merged caches disagree."""


class Scorer(Protocol):
    @property
    def judge(self) -> Judge:
        """Whose scores these are. Runs are ranked and compared only under one judge."""

    def covers(self, question: Question) -> bool:
        """Whether the question belongs to this scorer's part of a benchmark."""

    def score(self, question: Question, answer: str) -> Score | Unscored | None:
        """None where this scorer has nothing to say of the answer yet."""


@dataclass(frozen=True)
class JudgeRatio:
    """Heron-Bench's score: a judge's mark for the answer, out of its mark for the reference."""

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


@dataclass(frozen=True)
class ByRule:
    """Unlike rules are kept apart, as two judges are."""

    judge: Judge
    rules: tuple[str, ...]

    def covers(self, question: Question) -> bool:
        return question.scorer in self.rules

    def score(self, question: Question, answer: str) -> Score:
        return score_by_rule(question, answer)


def rule_scorers(questions: Iterable[Question]) -> list[ByRule]:
    """The first kind that a benchmark has is called `rules`, and any other, say, `rules:cer`."""
    used = {question.scorer for question in questions}
    kinds = [kind for kind in _KINDS if used.intersection(kind)]
    return [ByRule(Judge(RULES if k is kinds[0] else f"{RULES}:{k[0]}", RULES, {}), k) for k in kinds]


@dataclass(frozen=True)
class ByHand:
    """On the scale of the question's judge or rule, so that the two can be compared."""

    judge: Judge
    most: int
    marks: HandMarks

    def covers(self, question: Question) -> bool:
        return question.highest_mark == self.most

    def score(self, question: Question, answer: str) -> Score | Unscored | None:
        if not (given := self.marks.get(question.id)):
            return None
        if len(given) == 1:
            return Score(given[0], self.most, self.most)
        words = [("wrong", "right")[int(points)] if self.most == 1 else f"{points:g}" for points in given]
        return Unscored(
            f"Merged caches marked it {' and '.join(words)}. Mark it again to settle it.", disputed=True
        )


def hand_scorers(questions: Iterable[Question], marks: HandMarks) -> list[ByHand]:
    """Where a benchmark has both scales, right or wrong is called `you:rules`."""
    scales = sorted({question.highest_mark for question in questions}, reverse=True) if marks else []
    return [
        ByHand(Judge(name, YOU, {}), most, marks)
        for name, most in zip((YOU, f"{YOU}:rules"), scales, strict=False)
    ]


def scorers_for(
    questions: Sequence[Question], verdicts: Mapping[Judge, Mapping[QuestionId, Verdict]], marks: HandMarks
) -> list[Scorer]:
    """For one run, given what each judge and the user have said of it."""
    return [
        *rule_scorers(questions),
        *(JudgeRatio(judge, said) for judge, said in verdicts.items()),
        *hand_scorers(questions, marks),
    ]
