"""Marking answers by hand."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from edge_heron.records.judges import YOU
from edge_heron.records.questions import JUDGE, Question, question_id
from edge_heron.records.runs import Run
from edge_heron.records.scores import Score
from edge_heron.reports.results import rule_scores, run_results
from edge_heron.scoring.rules.lookup import score_by_rule
from edge_heron.store import marks, runs
from edge_heron.store.connection import Store
from edge_heron.store.following import current_run
from edge_heron.store.inputs import run_inputs
from edge_heron.store.questions import load_questions
from edge_heron.text.language import tr
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key

_WORDS = {"right": 1, "wrong": 0}


@dataclass(frozen=True)
class Unmarked:
    """It does not say which run wrote it."""

    subject: str
    question: Question
    answer: str
    scored: Score | None = None
    """What a rule or a judge made of it, which is shown only once the marking is over."""

    @property
    def is_unclear(self) -> bool:
        return self.scored is not None and self.scored.unclear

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
        results = [
            each for each in run_results(store, run.name, questions, texts) if each.judge.endpoint != YOU
        ]
        scores = {key: score for each in results for key, score in each.scores.items()} | rule_scores(
            store, run
        )
        answered = (q for q in questions if q.id in texts and not q.is_unlabelled)
        for question in (q for q in answered if len(done.get(q.id, ())) != 1):
            key = marks.mark_subject(run, question, texts[question.id], pictures)
            found[key] = Unmarked(key, question, texts[question.id], scores.get(question.id))
    return sorted(found.values(), key=lambda each: (content_key(each.question.id), each.subject))


def what_it_showed(given: Sequence[tuple[Unmarked, int]]) -> list[str]:
    """Of the marks from one sitting."""
    ruled = [(each, points) for each, points in given if each.question.highest_mark == 1]
    judged = [(each, points) for each, points in given if each.question.highest_mark != 1]
    found = []
    if ruled:
        right = sum(points for _, points in ruled)
        found.append(tr("You marked {right} right and {wrong} wrong.", right=right, wrong=len(ruled) - right))
    if sure := [
        (each.scored.points == 1) == points for each, points in ruled if each.scored and not each.is_unclear
    ]:
        found.append(
            tr(
                "The rules agree with you on {same} of the {all} that they were sure of.",
                same=sum(sure),
                all=len(sure),
            )
        )
        if not all(sure):
            found.append(
                tr("Where you disagree, the rule's score stays. If a reference is wrong, correct it.")
            )
    if settled := sum(each.is_unclear for each, _ in ruled):
        found.append(tr("Your marks settle unclear answers ({n}), and the scores now count them.", n=settled))
    if judged:
        mean = statistics.mean(points for _, points in judged)
        found.append(tr("Your marks average {mean:.1f} out of 10 ({n} marked).", mean=mean, n=len(judged)))
    if near := [abs(each.scored.points - points) <= 1 for each, points in judged if each.scored]:
        found.append(
            tr("The judge is within one mark of you on {same} of {all}.", same=sum(near), all=len(near))
        )
    return found


def mark_answer(store: Store, name: str, key: str, mark: str) -> str | None:
    """Returns what to tell the user where the mark differs from a rule's score, which it does not change."""
    run, wanted = current_run(store, name), question_id(key)
    question = next((q for q in load_questions(store, run.benchmark) if q.id == wanted), None)
    if question is None or (answer := runs.answer_texts(store, run.name).get(question.id)) is None:
        raise EdgeHeronError(f"{run.name} has no answer to a question {key}; edge-heron show lists them")
    if question.is_unlabelled:
        raise EdgeHeronError(f"question {key} has no reference yet; give it one in the benchmark's table")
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
