"""Marking answers by hand."""

from collections.abc import Sequence
from dataclasses import dataclass

from edge_heron.records.questions import Question, question_id
from edge_heron.records.runs import Run
from edge_heron.scoring.by_hand import highest_mark, mark_subject
from edge_heron.store import marks, runs
from edge_heron.store.database import Store
from edge_heron.store.questions import load_questions
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key

_WORDS = {"right": 1, "wrong": 0}


@dataclass(frozen=True)
class Unmarked:
    """It does not say which run wrote it."""

    benchmark_name: str
    question: Question
    answer: str

    def mark(self, store: Store, points: float | None) -> None:
        marks.set_mark(store, self.benchmark_name, mark_subject(self.question, self.answer), points)


def unmarked(store: Store, of_runs: Sequence[Run]) -> list[Unmarked]:
    """Each distinct answer once. The questions are shuffled, so that those marked first are a fair sample.

    A question's answers come together, so that the runs can be compared, in an order that says nothing.
    """
    first, found = of_runs[0], dict[str, Unmarked]()
    questions, done = load_questions(store, first.benchmark), marks.run_marks(store, first.name)
    for texts in (runs.answer_texts(store, run.name) for run in of_runs):
        for question in (question for question in questions if question.id in texts):
            if (subject := mark_subject(question, texts[question.id])) not in done:
                found[subject] = Unmarked(first.benchmark_name, question, texts[question.id])
    return [found[key] for key in sorted(found, key=lambda key: (content_key(found[key].question.id), key))]


def mark_answer(store: Store, name: str, key: str, mark: str) -> None:
    run, wanted = runs.require_run(store, name), question_id(key)
    question = next((q for q in load_questions(store, run.benchmark) if q.id == wanted), None)
    if question is None or (answer := runs.answer_texts(store, run.name).get(question.id)) is None:
        raise EdgeHeronError(f"{run.name} has no answer to a question {key}; edge-heron show lists them")
    scale = _WORDS if highest_mark(question) == 1 else {str(points): points for points in range(11)}
    if mark.lower() not in (*scale, "none"):
        choices = "right or wrong" if scale is _WORDS else "from 0 to 10"
        raise EdgeHeronError(f"question {key} is marked {choices}; none takes a mark away")
    Unmarked(run.benchmark_name, question, answer).mark(store, scale.get(mark.lower()))
