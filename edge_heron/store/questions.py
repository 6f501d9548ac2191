"""A benchmark's text in the cache, which lets another machine judge from that file alone."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.records.prompts import subject_key
from edge_heron.records.questions import MODEL_WRITTEN, Question, QuestionId, Rubric, question_id
from edge_heron.store.connection import Store
from edge_heron_models.errors import EdgeHeronError

QUESTION_COLUMNS = """
    q.*, r.role, r.prompt AS rubric, r.closing_line, r.temperature, w.text AS written, w.model AS writer
"""
QUESTION_JOINS = """
    JOIN rubrics r ON r.benchmark = q.benchmark AND r.category = q.category
    LEFT JOIN written_references w ON w.subject = q.subject
"""
QUESTIONS_OF_BENCHMARK = f"SELECT {QUESTION_COLUMNS} FROM questions q {QUESTION_JOINS} WHERE q.benchmark = ?"
BENCHMARK_TABLES = ("questions", "rubrics", "image_folders", "missing_rubrics")
_LISTS = ("options", "more_images")


def save_benchmark(store: Store, benchmark: Benchmark) -> None:
    with store.transaction():
        if benchmark.images.is_dir():
            store.db.execute(
                "INSERT INTO image_folders VALUES (?, ?) "
                "ON CONFLICT (benchmark) DO UPDATE SET folder = excluded.folder",
                [benchmark.key, path_text(benchmark.images)],
            )
        save_questions(store, benchmark.key, benchmark.questions)


def save_questions(store: Store, benchmark_key: str, questions: Sequence[Question]) -> None:
    with store.transaction():
        if store.query("SELECT 1 FROM rubrics WHERE benchmark = ?", [benchmark_key]):
            return
        for category, rubric in {q.category: q.rubric for q in questions}.items():
            store.insert_new("rubrics", {"benchmark": benchmark_key, "category": category, **vars(rubric)})
        for question in questions:
            columns = {name: value for name, value in vars(question).items() if name not in ("id", "rubric")}
            columns |= {name: json.dumps(columns[name], ensure_ascii=False) for name in _LISTS}
            columns["subject"] = (
                None if question.reference or question.is_unlabelled else subject_key(question)
            )
            columns |= {"benchmark": benchmark_key, "question_id": str(question.id)}
            store.insert_new("questions", columns)


def drop_unused_benchmark(store: Store, benchmark_key: str) -> None:
    if not store.query("SELECT 1 FROM runs WHERE benchmark = ? LIMIT 1", [benchmark_key]):
        for table in BENCHMARK_TABLES:
            store.db.execute(f"DELETE FROM {table} WHERE benchmark = ?", [benchmark_key])


def path_text(path: Path) -> str:
    return os.fsencode(path.resolve()).decode(errors="replace")


def load_questions(store: Store, benchmark_key: str) -> list[Question]:
    """In the order of the table that they were first read from."""
    sql = f"{QUESTIONS_OF_BENCHMARK} ORDER BY q.rowid"
    return [
        *store.remembered(
            (sql, benchmark_key), lambda: list(map(question_from, store.query(sql, [benchmark_key])))
        )
    ]


def image_folder(store: Store, benchmark_key: str) -> Path | None:
    rows = store.query("SELECT folder FROM image_folders WHERE benchmark = ?", [benchmark_key])
    return Path(rows[0]["folder"]) if rows else None


def run_question(store: Store, run: str, key: QuestionId) -> Question:
    """As the cache has it now: a sync may have given it a reference or a rubric since the run began."""
    rows = store.query(
        f"""
        SELECT {QUESTION_COLUMNS} FROM runs JOIN questions q ON q.benchmark = runs.benchmark {QUESTION_JOINS}
        WHERE runs.name = ? AND q.question_id = ?
        """,
        [run, str(key)],
    )
    if not rows:
        raise EdgeHeronError(
            f"the run {run!r} has no question {key} any more; did another command replace it?"
        )
    return question_from(rows[0])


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
        scorer=row["scorer"],
        options=tuple(json.loads(row["options"])),
        more_images=tuple(json.loads(row["more_images"])),
    )
