"""A run's answers and verdicts as rows in Heron-Bench's file formats, in order of question_id."""

import json
from typing import Any

from edge_heron.events import Listener, Notice, ignore
from edge_heron.records.judges import IMPORTED_ENDPOINT, Judge, judge_labels
from edge_heron.records.questions import Question, id_order
from edge_heron.records.runs import Run, StoredAnswer
from edge_heron.records.scores import Score
from edge_heron.reports.results import rule_scores, run_results
from edge_heron.store import runs
from edge_heron.store.connection import Store
from edge_heron.store.following import current_run, current_runs
from edge_heron.store.questions import load_questions
from edge_heron.store.retired import retired_answers
from edge_heron.store.verdicts import run_verdicts
from edge_heron_models.errors import EdgeHeronError

# Heron-Bench's script pairs files by line number, so it would misalign the rest without complaint.
_GAPS = "Heron-Bench's own script needs a row for every question"


def export_answers(store: Store, name: str, on_event: Listener = ignore) -> list[dict[str, Any]]:
    """A run whose scores are withheld still gives its answers."""
    (run,) = current_runs(store, [name])
    scores = {} if run.name in store.withheld else rule_scores(store, run)
    questions, answers = _in_order_of_id(store, run), runs.run_answers(store, run.name)
    if len(answers) < len(questions):
        on_event(Notice(f"{len(answers)} of {len(questions)} questions are answered; {_GAPS}"))
    return [
        _answer_row(run, question, answer)
        | ({"rule": _by_rule(question, scores[question.id])} if question.id in scores else {})
        for question in questions
        if (answer := answers.get(question.id))
    ]


def _answer_row(run: Run, question: Question, answer: StoredAnswer) -> dict[str, Any]:
    if answer.imported_row:
        return {name: value for name, value in answer.imported_row.items() if name != "rule"}
    return {
        "question_id": question.id,
        "images": question.image,
        "image_category": question.subcategory,
        "prompt": question.text,
        "answer_id": answer.key[:22],
        "model_id": run.name,
        "metadata": answer.details(),
        "text": answer.text,
    }


def export_reviews(
    store: Store, name: str, judge_name: str | None = None, on_event: Listener = ignore
) -> list[dict[str, Any]]:
    """Failures are left out: the format's only way to say one is [-1, -1], which readers average in."""
    run = current_run(store, name)
    answers = runs.run_answers(store, run.name)
    found = run_results(store, run.name, _in_order_of_id(store, run))
    judge = _choose_judge(run.name, [each.judge for each in found], judge_name)
    results, rows = next(each for each in found if each.judge == judge), []
    imported = run_verdicts(store, run.name)[judge] if judge.endpoint == IMPORTED_ENDPOINT else {}
    for number, question in enumerate(results.questions, 1):
        if (score := results.scores.get(question.id)) is None:
            continue
        row = {
            "id": number,
            "question_id": question.id,
            "answer1_id": question.reference_id,
            "answer2_id": _answer_row(run, question, answers[question.id]).get("answer_id", question.id),
            "category": question.category,
            "content": score.explanation,
        }
        if imported:
            row |= json.loads(imported[question.id].raw) | {"question_id": question.id}
        rows.append(row | {"tuple": [score.out_of, score.points]})
    if len(rows) < len(results.questions):
        on_event(
            Notice(f"{len(rows)} of {len(results.questions)} questions have marks; the others are left out")
        )
    return rows


def export_retired(store: Store, name: str) -> list[dict[str, Any]]:
    """The answers that no longer count, each with the question as it was asked, and the reason."""
    (run,) = current_runs(store, [name])
    return [
        {
            "question_id": each.question_id,
            "images": each.asked.images[0],
            "prompt": each.asked.text,
            "model_id": run.name,
            "metadata": each.answer.details(),
            "text": each.answer.text,
            "retired": each.reason,
        }
        for each in retired_answers(store, run.name)
    ]


def _in_order_of_id(store: Store, run: Run) -> list[Question]:
    return sorted(load_questions(store, run.benchmark), key=lambda question: id_order(question.id))


def _by_rule(question: Question, score: Score) -> dict[str, Any]:
    found = {"scorer": question.scorer, "reference": question.reference, "score": score.points}
    return found | {
        name: getattr(score, name) for name in ("extracted", "unclear", "settled_by", "explanation")
    }


def _choose_judge(run: str, judges: list[Judge], wanted: str | None) -> Judge:
    if not judges:
        raise EdgeHeronError(f"the run {run!r} has no verdicts yet; run edge-heron sync")
    labels = judge_labels(judges)
    matches = [judge for judge in judges if wanted in (None, judge.name, labels[judge])]
    if len(matches) != 1:
        choices = ", ".join(f"{labels[judge]} ({judge.endpoint})" for judge in judges)
        raise EdgeHeronError(f"choose one judge of the run {run!r} with `judge`: {choices}")
    return matches[0]
