"""The kinds of scorer: a judge's verdicts, a rule, and the user's own marks."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from edge_heron.records.judges import RULES, YOU, Judge, Verdict
from edge_heron.records.questions import JUDGE, SCORERS, Question, QuestionId, rotations
from edge_heron.records.scores import Score, Unscored
from edge_heron.scoring.aggregate import RIGHT_OR_WRONG
from edge_heron.scoring.rules.lookup import score_by_rule
from edge_heron.text.language import tr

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
class Settlement:
    is_right: bool
    by: str


Settlements = Mapping[QuestionId, Settlement]
"""Of one run's answers. They count only where the rule is unclear."""


def settled_score(question: Question, answer: str, settlements: Settlements) -> Score:
    score = score_by_rule(question, answer)
    if not score.unclear:
        return score
    if (said := settlements.get(question.id)) is None:
        return replace(score, unclear_answer=answer.strip())
    settled = (
        tr("Settled as right by {who}.", who=said.by)
        if said.is_right
        else tr("Settled as wrong by {who}.", who=said.by)
    )
    why = f"{score.explanation} {settled}"
    return Score(int(said.is_right), 1, 1, why, score.extracted, settled_by=said.by)


@dataclass(frozen=True)
class ByRule:
    """Unlike rules are kept apart, as two judges are."""

    judge: Judge
    rules: tuple[str, ...]
    groups: Mapping[QuestionId, Sequence[Question]]
    """Each question with its rotated copies, which are not questions of their own."""
    answers: Mapping[QuestionId, str]
    settlements: Settlements

    def covers(self, question: Question) -> bool:
        return question.scorer in self.rules and question.id in self.groups and not question.is_unlabelled

    def score(self, question: Question, answer: str) -> Score | None:
        """MMBench's circular score: a question is right only if every copy is."""
        copies = self.groups[question.id]
        if any(copy.id not in self.answers for copy in copies):
            return None
        scores = {copy.id: settled_score(copy, self.answers[copy.id], self.settlements) for copy in copies}
        worst = min(scores, key=lambda key: (scores[key].points, scores[key].unclear))
        if worst == question.id:
            return scores[worst]
        return replace(
            scores[worst],
            explanation=tr("In its rotated copy {id}: {why}", id=worst, why=scores[worst].explanation),
        )


def _rule_scorers(
    questions: Sequence[Question], answers: Mapping[QuestionId, str], settlements: Settlements
) -> list[ByRule]:
    """The first kind that a benchmark has is called `rules`, and any other, say, `rules:cer`."""
    used = {question.scorer for question in questions}
    kinds = [kind for kind in _KINDS if used.intersection(kind)]
    names = [RULES if kind is kinds[0] else f"{RULES}:{kind[0]}" for kind in kinds]
    groups = rotations(questions)
    return [
        ByRule(Judge(name, RULES, {}), kind, groups, answers, settlements)
        for name, kind in zip(names, kinds, strict=True)
    ]


@dataclass(frozen=True)
class ByHand:
    """On the scale of the question's judge or rule, so that the two can be compared."""

    judge: Judge
    most: int
    marks: HandMarks

    def covers(self, question: Question) -> bool:
        return question.highest_mark == self.most and not question.is_unlabelled

    def score(self, question: Question, answer: str) -> Score | Unscored | None:
        if not (given := self.marks.get(question.id)):
            return None
        if len(given) == 1:
            return Score(given[0], self.most, self.most)
        words = [
            (tr("wrong"), tr("right"))[int(points)] if self.most == 1 else f"{points:g}" for points in given
        ]
        return Unscored(
            tr("Merged caches marked it {marks}. Mark it again to settle it.", marks=tr(" and ").join(words)),
            disputed=True,
        )


def hand_scorers(questions: Iterable[Question], marks: HandMarks) -> list[ByHand]:
    """Where a benchmark has both scales, right or wrong is called `you:rules`."""
    scales = sorted({question.highest_mark for question in questions}, reverse=True) if marks else []
    return [
        ByHand(Judge(name, YOU, {}), most, marks)
        for name, most in zip((YOU, f"{YOU}:rules"), scales, strict=False)
    ]


def scorers_for(
    questions: Sequence[Question],
    answers: Mapping[QuestionId, str],
    verdicts: Mapping[Judge, Mapping[QuestionId, Verdict]],
    marks: HandMarks,
    settlements: Settlements,
) -> list[Scorer]:
    """For one run, given what each judge and the user have said of it."""
    return [
        *_rule_scorers(questions, answers, settlements),
        *(JudgeRatio(judge, said) for judge, said in verdicts.items() if not judge.settles),
        *hand_scorers(questions, marks),
    ]


def settlements_of(
    judge: Judge | None, verdicts: Mapping[Judge, Mapping[QuestionId, Verdict]], marks: HandMarks
) -> Settlements:
    """The user's mark outranks the judge's word, unless it is disputed."""
    found = {}
    if judge:
        said = verdicts.get(judge, {})
        found = {key: Settlement(bool(v.marks.answer), judge.label) for key, v in said.items() if v.marks}
    return found | {key: Settlement(bool(given[0]), YOU) for key, given in marks.items() if len(given) == 1}
