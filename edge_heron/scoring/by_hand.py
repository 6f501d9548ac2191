"""The user's own marks, on the scale of the question's judge or rule, so that the two can be compared."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from edge_heron.records.judges import YOU, Judge
from edge_heron.records.questions import Question, QuestionId
from edge_heron.records.scores import Score, Unscored

HandMarks = Mapping[QuestionId, Sequence[float]]
"""On one run's answers. An answer has several where merged caches disagree."""


@dataclass(frozen=True)
class ByHand:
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
