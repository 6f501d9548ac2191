"""A run's answers and verdicts as rows in Heron-Bench's file formats, in order of question_id."""

import json
from typing import Any

from edge_heron.events import Listener, Notice, ignore
from edge_heron.records.judges import IMPORTED_ENDPOINT, Judge, judge_labels
from edge_heron.store import runs
from edge_heron.store.database import Store
from edge_heron.store.questions import load_questions
from edge_heron.store.verdicts import run_verdicts
from edge_heron_models.errors import EdgeHeronError

# Heron-Bench's script pairs files by line number, so it would misalign the rest without complaint.
_GAPS = "Heron-Bench's own script needs a row for every question"


def export_answers(store: Store, name: str, on_event: Listener = ignore) -> list[dict[str, Any]]:
    run = runs.require_run(store, name)
    questions, answers = load_questions(store, run.benchmark), runs.run_answers(store, name)
    if len(answers) < len(questions):
        on_event(Notice(f"{len(answers)} of {len(questions)} questions are answered; {_GAPS}"))
    return [
        answer.imported_row
        or {
            "question_id": question.id,
            "images": question.image,
            "image_category": question.subcategory,
            "prompt": question.text,
            "answer_id": answer.key[:22],
            "model_id": name,
            "metadata": answer.details(),
            "text": answer.text,
        }
        for question in questions
        if (answer := answers.get(question.id))
    ]


def export_reviews(
    store: Store, name: str, judge_name: str | None = None, on_event: Listener = ignore
) -> list[dict[str, Any]]:
    """Failures are left out: the format's only way to say one is [-1, -1], which readers average in."""
    run = runs.require_run(store, name)
    by_judge = run_verdicts(store, name)
    judge = _choose_judge(name, list(by_judge), judge_name)
    answers = {row["question_id"]: row for row in export_answers(store, name)}
    questions, rows = load_questions(store, run.benchmark), []
    for number, question in enumerate(questions, 1):
        verdict = by_judge[judge].get(question.id)
        if verdict is None or verdict.marks is None:
            continue
        row = {
            "id": number,
            "question_id": question.id,
            "answer1_id": question.reference_id,
            "answer2_id": answers[question.id].get("answer_id", question.id),
            "category": question.category,
            "content": verdict.content,
        }
        if judge.endpoint == IMPORTED_ENDPOINT:
            row |= json.loads(verdict.raw)
        rows.append(row | {"tuple": [verdict.marks.reference, verdict.marks.answer]})
    if len(rows) < len(questions):
        on_event(Notice(f"{len(rows)} of {len(questions)} questions have marks; the others are left out"))
    return rows


def _choose_judge(run: str, judges: list[Judge], wanted: str | None) -> Judge:
    if not judges:
        raise EdgeHeronError(f"the run {run!r} has no verdicts yet; run edge-heron sync")
    labels = judge_labels(judges)
    matches = [judge for judge in judges if wanted in (None, judge.name, labels[judge])]
    if len(matches) != 1:
        choices = ", ".join(f"{labels[judge]} ({judge.endpoint})" for judge in judges)
        raise EdgeHeronError(f"choose one judge of the run {run!r} with `judge`: {choices}")
    return matches[0]
