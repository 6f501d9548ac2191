"""A benchmark's text in the cache, which lets another machine judge from that file alone."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from edge_heron.benchmarks.benchmark import MODEL_WRITTEN, Benchmark, Question, Rubric
from edge_heron.files.tables import id_order, question_id
from edge_heron.judge.prompt import subject_key
from edge_heron.store.database import Store

QUESTION_COLUMNS = """
    q.*, r.role, r.prompt AS rubric, r.closing_line, r.temperature, w.text AS written, w.model AS writer
"""
QUESTION_JOINS = """
    JOIN rubrics r ON r.benchmark = q.benchmark AND r.category = q.category
    LEFT JOIN written_references w ON w.subject = q.subject
"""


def save_benchmark(store: Store, benchmark: Benchmark) -> None:
    with store.transaction():
        if benchmark.images.is_dir():
            place = os.fsencode(benchmark.images.resolve()).decode(errors="replace")
            store.db.execute("INSERT OR REPLACE INTO image_folders VALUES (?, ?)", [benchmark.key, place])
        if store.query("SELECT 1 FROM rubrics WHERE benchmark = ?", [benchmark.key]):
            return
        for category, rubric in {q.category: q.rubric for q in benchmark.questions}.items():
            store.insert_new("rubrics", {"benchmark": benchmark.key, "category": category, **vars(rubric)})
        for question in benchmark.questions:
            columns = {name: value for name, value in vars(question).items() if name not in ("id", "rubric")}
            columns["subject"] = None if question.reference else subject_key(question)
            store.insert_new(
                "questions", {"benchmark": benchmark.key, "question_id": str(question.id), **columns}
            )


def load_questions(store: Store, benchmark_key: str) -> list[Question]:
    rows = store.query(
        f"SELECT {QUESTION_COLUMNS} FROM questions q {QUESTION_JOINS} WHERE q.benchmark = ?", [benchmark_key]
    )
    return sorted(map(question_from, rows), key=lambda question: id_order(question.id))


def image_folder(store: Store, benchmark_key: str) -> Path | None:
    rows = store.query("SELECT folder FROM image_folders WHERE benchmark = ?", [benchmark_key])
    return Path(rows[0]["folder"]) if rows else None


def with_reference(store: Store, question: Question) -> Question:
    """With the reference that a model has written for it, where it has none of its own."""
    sql = "SELECT text FROM written_references WHERE subject = ?"
    rows = [] if question.reference else store.query(sql, [subject_key(question)])
    return replace(question, reference=rows[0]["text"]) if rows else question


def question_from(row: dict[str, Any]) -> Question:
    """From a row of QUESTION_COLUMNS."""
    return Question(
        id=question_id(row["question_id"]),
        image=row["image"],
        text=row["text"],
        category=row["category"],
        subcategory=row["subcategory"],
        context=row["context"],
        reference=row["written"] or row["reference"],
        reference_id=MODEL_WRITTEN + row["writer"] if row["written"] else row["reference_id"],
        rubric=Rubric(row["role"], row["rubric"], bool(row["closing_line"]), row["temperature"]),
    )
