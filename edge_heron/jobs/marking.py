"""Marking answers by hand."""

from collections.abc import Sequence
from dataclasses import dataclass

from edge_heron.records.questions import JUDGE, Question, question_id
from edge_heron.records.runs import Run
from edge_heron.scoring.rules.lookup import score_by_rule
from edge_heron.store import marks, runs
from edge_heron.store.connection import Store
from edge_heron.store.following import current_run
from edge_heron.store.inputs import run_inputs
from edge_heron.store.questions import load_questions
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key

_WORDS = {"right": 1, "wrong": 0}


@dataclass(frozen=True)
class Unmarked:
    """It does not say which run wrote it."""

    subject: str
    question: Question
    answer: str

    def mark(self, store: Store, points: float | None) -> None:
        marks.set_mark(store, self.subject, points)


def unmarked(store: Store, of_runs: Sequence[Run]) -> list[Unmarked]:
    """Each distinct answer once. The questions are shuffled, so that those marked first are a fair sample.

    A question's answers come together, so that the runs can be compared, in an order that says nothing.
    """
    found = dict[str, Unmarked]()
    for run in (current_run(store, each.name) for each in of_runs):
        questions, texts = load_questions(store, run.benchmark), runs.answer_texts(store, run.name)
        done = marks.run_marks(store, run.name, questions, texts)
        pictures = run_inputs(store, run.name).pictures
        for question in (q for q in questions if q.id in texts and len(done.get(q.id, ())) != 1):
            key = marks.mark_subject(run, question, texts[question.id], pictures)
            found[key] = Unmarked(key, question, texts[question.id])
    return sorted(found.values(), key=lambda each: (content_key(each.question.id), each.subject))


def mark_answer(store: Store, name: str, key: str, mark: str) -> str | None:
    """Returns what to tell the user where the mark differs from a rule's score, which it does not change."""
    run, wanted = current_run(store, name), question_id(key)
    question = next((q for q in load_questions(store, run.benchmark) if q.id == wanted), None)
    if question is None or (answer := runs.answer_texts(store, run.name).get(question.id)) is None:
        raise EdgeHeronError(f"{run.name} has no answer to a question {key}; edge-heron show lists them")
    scale = _WORDS if question.highest_mark == 1 else {str(points): points for points in range(11)}
    if mark.lower() not in (*scale, "none"):
        choices = "right or wrong" if scale is _WORDS else "from 0 to 10"
        raise EdgeHeronError(f"question {key} is marked {choices}; none takes a mark away")
    pictures = run_inputs(store, run.name).pictures
    marks.set_mark(store, marks.mark_subject(run, question, answer, pictures), scale.get(mark.lower()))
    score = None if question.scorer == JUDGE else score_by_rule(question, answer)
    if score and not score.unclear and scale.get(mark.lower(), score.points) != score.points:
        return "The rule was sure of this answer, so its score stays. Your mark counts in a table of its own"
    return None
