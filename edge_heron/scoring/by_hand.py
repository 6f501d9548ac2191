"""The user's own marks, on the scale of the question's judge or rule, so that the two can be compared."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from edge_heron.records.judges import YOU, Judge
from edge_heron.records.questions import JUDGE, Question
from edge_heron.records.scores import Score
from edge_heron_models.hashing import content_key


def highest_mark(question: Question) -> int:
    """Which the reference is taken to deserve."""
    return 10 if question.scorer == JUDGE else 1


def mark_subject(question: Question, answer: str) -> str:
    return content_key(question.images, question.text, answer.strip(), highest_mark(question))


@dataclass(frozen=True)
class ByHand:
    judge: Judge
    most: int
    marks: Mapping[str, float]

    def covers(self, question: Question) -> bool:
        return highest_mark(question) == self.most

    def score(self, question: Question, answer: str) -> Score | None:
        points = self.marks.get(mark_subject(question, answer))
        return None if points is None else Score(points, self.most, self.most)


def hand_scorers(questions: Iterable[Question], marks: Mapping[str, float]) -> list[ByHand]:
    """Where a benchmark has both scales, right or wrong is called `you:rules`."""
    scales = sorted(set(map(highest_mark, questions)), reverse=True) if marks else []
    return [
        ByHand(Judge(name, YOU, {}), most, marks)
        for name, most in zip((YOU, f"{YOU}:rules"), scales, strict=False)
    ]
