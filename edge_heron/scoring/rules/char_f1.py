"""`char-f1`: CC-OCR's F1 over characters, whatever their order. As there, width counts."""

from edge_heron.records.questions import Question
from edge_heron.records.scores import Score
from edge_heron.scoring.rules.overlap import f1


def _characters(text: str) -> str:
    return "".join(text.replace("###", "").replace("***", "").lower().split())


def score(question: Question, answer: str) -> Score:
    given = _characters(answer)
    return f1(_characters(question.reference), given, "characters", given)
