"""What the reports ask of a way of scoring answers."""

from typing import Protocol

from edge_heron.records.judges import Judge
from edge_heron.records.questions import Question
from edge_heron.records.scores import Score, Unscored


class Scorer(Protocol):
    @property
    def judge(self) -> Judge:
        """Whose scores these are. Runs are ranked and compared only under one judge."""

    def covers(self, question: Question) -> bool:
        """Whether the question belongs to this scorer's part of a benchmark."""

    def score(self, question: Question, answer: str) -> Score | Unscored | None:
        """None where this scorer has nothing to say of the answer yet."""
