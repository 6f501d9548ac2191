"""Answers that no longer count. They stay with their run, can be read, and go when it is removed."""

import json
from collections.abc import Iterable
from dataclasses import asdict

from pydantic import TypeAdapter

from edge_heron.records.questions import QuestionId, question_id
from edge_heron.records.runs import Asked, RetiredAnswer, Run
from edge_heron.store import runs
from edge_heron.store.connection import Store
from edge_heron.store.inputs import run_inputs
from edge_heron.store.measurements import drop_measurements
from edge_heron.store.questions import run_question
from edge_heron.store.sweeps import unlink_run

REPLACED = "it was replaced"
_ASKED = TypeAdapter(Asked)


def retire(store: Store, run: str, ids: Iterable[QuestionId], reason: str) -> None:
    """Take the run's answers to these questions out of it for good."""
    if not (ids := list(ids)):
        return
    with store.transaction():
        held, pictures = runs.run_answers(store, run), run_inputs(store, run).pictures
        for key in ids:
            asked = Asked.of(run_question(store, run, key), pictures)
            add_retired(store, run, RetiredAnswer(key, asked, held[key], reason, revivable=False))
        runs.drop_answers(store, run, ids)
        drop_measurements(store, run, ["drift"])


def empty_run(store: Store, run: Run) -> None:
    """Free a run's name for other answers."""
    with store.transaction():
        retire(store, run.name, runs.answer_texts(store, run.name), REPLACED)
        store.db.execute("UPDATE retired_answers SET revivable = 0 WHERE run = ?", [run.name])
        store.db.execute("DELETE FROM run_inputs WHERE run = ?", [run.name])
        drop_measurements(store, run.name)
        unlink_run(store, run.name)


def add_retired(store: Store, run: str, retired: RetiredAnswer) -> None:
    runs.save_answer(store, retired.answer)
    store.db.execute(
        "INSERT OR REPLACE INTO retired_answers VALUES (?, ?, ?, ?, ?, ?)",
        [*_identity(run, retired), retired.reason, retired.revivable],
    )


def drop_retired(store: Store, run: str, retired: RetiredAnswer) -> None:
    """It counts again."""
    sql = "DELETE FROM retired_answers WHERE run = ? AND answer = ? AND question_id = ? AND asked = ?"
    store.db.execute(sql, _identity(run, retired))


def retired_answers(store: Store, run: str) -> list[RetiredAnswer]:
    """The latest last. One that the run holds again, for the same question, is left out."""
    rows = store.query(
        """
        SELECT r.*, answers.* FROM retired_answers r JOIN answers ON key = answer
        WHERE run = ? AND (revivable OR NOT EXISTS (
            SELECT 1 FROM run_answers a
            WHERE (a.run, a.question_id, a.answer) = (r.run, r.question_id, r.answer)
        )) ORDER BY r.rowid
        """,
        [run],
    )
    return [
        RetiredAnswer(
            question_id(row["question_id"]),
            _ASKED.validate_json(row["asked"]),
            runs.answer_from(row),
            row["reason"],
            bool(row["revivable"]),
        )
        for row in rows
    ]


def replying_models(store: Store, run: str) -> set[str]:
    """Of a served run: each host and model that gave an answer which counts, or may count again."""
    models = store.column(
        """
        SELECT DISTINCT json_extract(details, '$.backend.decoder') FROM answers WHERE key IN (
            SELECT answer FROM run_answers WHERE run = :run
            UNION ALL SELECT answer FROM retired_answers WHERE run = :run AND revivable
        )
        """,
        {"run": run},
    )
    return set(models)


def _identity(run: str, retired: RetiredAnswer) -> list[str]:
    asked = json.dumps(asdict(retired.asked), ensure_ascii=False)
    return [run, retired.answer.key, str(retired.question_id), asked]
