"""Scores that need no judge. Unlike rules are kept apart, as two judges are."""

from collections.abc import Iterable
from dataclasses import dataclass

from edge_heron.records.judges import RULES, Judge
from edge_heron.records.questions import JUDGE, SCORERS, Question
from edge_heron.records.scores import Score
from edge_heron.scoring.aggregate import RIGHT_OR_WRONG
from edge_heron.scoring.rules.lookup import score_by_rule

_KINDS = (RIGHT_OR_WRONG, *((name,) for name in SCORERS if name not in (*RIGHT_OR_WRONG, JUDGE)))


@dataclass(frozen=True)
class ByRule:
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
