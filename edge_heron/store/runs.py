"""Runs and answers in the cache.

An answer is filed under all that produced it and is never changed. A run is a name for one model on one
benchmark, and only points at answers.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from edge_heron.benchmarks.benchmark import Question
from edge_heron.events import QuestionId
from edge_heron.files.tables import question_id
from edge_heron.judge.prompt import prompt_key
from edge_heron.store.database import Store
from edge_heron.store.questions import QUESTION_COLUMNS, QUESTION_JOINS, question_from, run_question
from edge_heron_models.errors import EdgeHeronError

IMPORTED = "imported"


@dataclass(frozen=True)
class Run:
    name: str
    benchmark: str
    benchmark_name: str
    fingerprint: str
    model: dict[str, Any]
    settings: dict[str, Any]

    def __post_init__(self) -> None:
        if not self.name.strip() or not self.name.isprintable():
            raise EdgeHeronError(f"{self.name!r} cannot name a run; use visible characters on one line")


@dataclass(frozen=True)
class StoredAnswer:
    key: str
    text: str
    details: dict[str, Any]


def list_runs(store: Store) -> list[Run]:
    return [_run_from(row) for row in store.query("SELECT * FROM runs ORDER BY name")]


def find_run(store: Store, name: str) -> Run | None:
    return next(map(_run_from, store.query("SELECT * FROM runs WHERE name = ?", [name])), None)


def require_run(store: Store, name: str) -> Run:
    if run := find_run(store, name):
        return run
    names = [run.name for run in list_runs(store)]
    known = f"it has {', '.join(names[:8])}{', …' if names[8:] else ''}" if names else "it has none yet"
    raise EdgeHeronError(f"the cache {store.path} has no run called {name!r}; {known}")


def save_run(store: Store, run: Run) -> None:
    row = vars(run) | {"model": _json(run.model), "settings": _json(run.settings)}
    with store.transaction():
        store.db.table("runs").upsert(row, pk="name")


def find_answer(store: Store, key: str) -> StoredAnswer | None:
    return next(map(_answer_from, store.query("SELECT * FROM answers WHERE key = ?", [key])), None)


def add_answer(store: Store, run: str, question: Question, answer: StoredAnswer) -> None:
    """Make `answer` the run's answer to `question`. Where its key is already cached, that answer stands."""
    with store.transaction():
        store.insert_new(
            "answers", {"key": answer.key, "text": answer.text, "details": _json(answer.details)}
        )
        text = store.query("SELECT text FROM answers WHERE key = ?", [answer.key])[0]["text"]
        question = run_question(store, run, question.id)
        store.db.execute(
            "INSERT OR REPLACE INTO run_answers VALUES (?, ?, ?, ?)",
            [run, str(question.id), answer.key, prompt_key(question, text) if question.reference else None],
        )


def refresh_prompts(store: Store, subject: str) -> None:
    """The answers that waited for this subject's reference can now be judged."""
    for row in store.query(
        f"""
        SELECT a.run, a.answer, answers.text AS answer_text, {QUESTION_COLUMNS}
        FROM questions q {QUESTION_JOINS}
        JOIN runs ON runs.benchmark = q.benchmark
        JOIN run_answers a ON a.run = runs.name AND a.question_id = q.question_id
        JOIN answers ON answers.key = a.answer WHERE q.subject = ?
        """,
        [subject],
    ):
        add_answer(store, row["run"], question_from(row), StoredAnswer(row["answer"], row["answer_text"], {}))


def drop_answers(store: Store, run: str, ids: Iterable[QuestionId]) -> None:
    """Take answers out of a run. They stay in the cache."""
    with store.transaction():
        for key in ids:
            store.db.execute("DELETE FROM run_answers WHERE run = ? AND question_id = ?", [run, str(key)])


def run_answers(store: Store, run: str) -> dict[QuestionId, StoredAnswer]:
    rows = store.query("SELECT * FROM run_answers JOIN answers ON key = answer WHERE run = ?", [run])
    return {question_id(row["question_id"]): _answer_from(row) for row in rows}


def answer_texts(store: Store, run: str) -> dict[QuestionId, str]:
    rows = store.query(
        "SELECT question_id, text FROM run_answers JOIN answers ON key = answer WHERE run = ?", [run]
    )
    return {question_id(row["question_id"]): row["text"] for row in rows}


def count_answers(store: Store, run: str) -> int:
    return int(store.query("SELECT count(*) AS n FROM run_answers WHERE run = ?", [run])[0]["n"])


def _run_from(row: dict[str, Any]) -> Run:
    return Run(**row | {"model": json.loads(row["model"]), "settings": json.loads(row["settings"])})


def _answer_from(row: dict[str, Any]) -> StoredAnswer:
    return StoredAnswer(row["key"], row["text"], json.loads(row["details"]))


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
