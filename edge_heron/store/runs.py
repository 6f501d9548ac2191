"""Runs and answers in the cache.

An answer is filed under all that produced it and is never changed. A run is a name for one model on one
benchmark, and only points at answers.
"""

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter

from edge_heron.records.answers import Answer
from edge_heron.records.decoding import SETTINGS, Decoding
from edge_heron.records.prompts import prompt_key
from edge_heron.records.questions import Question, QuestionId, question_id
from edge_heron.records.runs import ModelInfo, Run, StoredAnswer
from edge_heron.store.connection import Store
from edge_heron.store.questions import QUESTION_COLUMNS, QUESTION_JOINS, question_from, run_question
from edge_heron.text.names import full_name, listed
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key

_PLAIN_COLUMNS = ("name", "benchmark", "benchmark_name", "fingerprint")
_ANSWER = TypeAdapter(Answer)


def list_runs(store: Store) -> list[Run]:
    return [_run_from(row) for row in store.query("SELECT * FROM runs ORDER BY name")]


def latest_first(store: Store) -> list[str]:
    """The runs' names, by when each last gained an answer."""
    return store.column(
        "SELECT name FROM runs ORDER BY (SELECT max(rowid) FROM run_answers WHERE run = name) DESC"
    )


def find_run(store: Store, name: str) -> Run | None:
    return next(map(_run_from, store.query("SELECT * FROM runs WHERE name = ?", [name])), None)


def require_run(store: Store, part: str) -> Run:
    """By its name, or any unambiguous part of that."""
    if run := find_run(store, part):
        return run
    held = {run.name: run for run in list_runs(store)}
    if name := full_name(part, held):
        return held[name]
    known = f"it has {listed(held)}" if held else "it has none yet"
    raise EdgeHeronError(f"the cache {store.path} has no run called {part!r}; {known}")


def save_run(store: Store, run: Run) -> None:
    """Where its benchmark changes, the references that were written for the old one stay the run's own."""
    row = {name: getattr(run, name) for name in _PLAIN_COLUMNS}
    row |= {"model": _json(run.model.as_json()), "settings": _json(run.decoding.settings())}
    with store.transaction():
        store.db.execute(
            """
            INSERT OR IGNORE INTO former_prompts SELECT name, subject
            FROM runs JOIN questions USING (benchmark) JOIN written_references USING (subject)
            WHERE name = ? AND benchmark != ?
            """,
            [run.name, run.benchmark],
        )
        store.db.table("runs").upsert(row, pk="name")


def find_answer(store: Store, key: str) -> StoredAnswer | None:
    return next(map(answer_from, store.query("SELECT * FROM answers WHERE key = ?", [key])), None)


def told_apart(store: Store, answer: StoredAnswer) -> StoredAnswer:
    """Under a key of its own, where the cache holds another answer to the same prompt."""

    def content(each: StoredAnswer) -> str:
        return content_key(each.text, each.details(), each.conditions)

    cached = find_answer(store, answer.key)
    if cached is None or content(cached) == content(answer):
        return answer
    return replace(answer, key=f"{content(answer)[:22]}-{plain_key(answer)}")


def plain_key(answer: StoredAnswer) -> str:
    """The hash of what produced it, without what `told_apart` adds."""
    return answer.key.rpartition("-")[2]


def save_answer(store: Store, answer: StoredAnswer) -> None:
    """Where its key is already cached, that answer stands."""
    row = {"key": answer.key, "text": answer.text, "details": _json(answer.details())}
    store.insert_new("answers", row | {"conditions": answer.conditions})


def add_answer(store: Store, run: str, question: Question, answer: StoredAnswer) -> None:
    """Make `answer` the run's answer to `question`."""
    with store.transaction():
        save_answer(store, answer)
        text = store.value("SELECT text FROM answers WHERE key = ?", [answer.key])
        question = run_question(store, run, question.id)
        _remember_prompt(store, run, question.id)
        store.db.execute(
            "INSERT OR REPLACE INTO run_answers VALUES (?, ?, ?, ?)",
            [run, str(question.id), answer.key, prompt_key(question, text) if question.reference else None],
        )


def _remember_prompt(store: Store, run: str, key: QuestionId) -> None:
    store.db.execute(
        """
        INSERT OR IGNORE INTO former_prompts SELECT run, prompt FROM run_answers a
        WHERE run = ? AND question_id = ? AND (
            EXISTS (SELECT 1 FROM verdicts WHERE prompt = a.prompt)
            OR EXISTS (SELECT 1 FROM batch_requests WHERE prompt = a.prompt)
        )
        """,
        [run, str(key)],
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
        add_answer(store, row["run"], question_from(row), StoredAnswer(row["answer"], row["answer_text"]))


def drop_answers(store: Store, run: str, ids: Iterable[QuestionId]) -> None:
    """Take answers out of a run. The caller puts them back under other ids, or retires them."""
    with store.transaction():
        for key in ids:
            _remember_prompt(store, run, key)
            store.db.execute("DELETE FROM run_answers WHERE run = ? AND question_id = ?", [run, str(key)])


def delete_unheld(store: Store, keys: Iterable[str]) -> None:
    """Delete those of these answers that no run holds or has retired."""
    store.db.conn.executemany(
        """
        DELETE FROM answers WHERE key = ? AND NOT EXISTS (SELECT 1 FROM run_answers WHERE answer = key)
        AND NOT EXISTS (SELECT 1 FROM retired_answers WHERE answer = key)
        """,
        ([key] for key in keys),
    )


def run_answers(store: Store, run: str) -> dict[QuestionId, StoredAnswer]:
    rows = store.query("SELECT * FROM run_answers JOIN answers ON key = answer WHERE run = ?", [run])
    return {question_id(row["question_id"]): answer_from(row) for row in rows}


def answer_texts(store: Store, run: str) -> dict[QuestionId, str]:
    sql = "SELECT question_id, text FROM run_answers JOIN answers ON key = answer WHERE run = ?"
    return {question_id(row["question_id"]): row["text"] for row in store.query(sql, [run])}


def cut_off_answers(store: Store, run: str) -> set[QuestionId]:
    """Those that reached a length limit."""
    sql = """
        SELECT question_id FROM run_answers JOIN answers ON key = answer WHERE run = ? AND coalesce(
            json_extract(details, '$.stop_reason'), json_extract(details, '$.row.metadata.stop_reason')
        ) IN ('length', 'context')
    """
    return set(map(question_id, store.column(sql, [run])))


def _run_from(row: dict[str, Any]) -> Run:
    settings = json.loads(row["settings"])
    if unknown := settings.keys() - SETTINGS.keys():
        raise EdgeHeronError(
            f"the run {row['name']!r} was made by a newer release, with the setting {listed(unknown)}; "
            "upgrade edge-heron"
        )
    model = ModelInfo.model_validate_json(row["model"])
    return Run(**{name: row[name] for name in _PLAIN_COLUMNS}, model=model, decoding=Decoding(**settings))


def answer_from(row: dict[str, Any]) -> StoredAnswer:
    details = json.loads(row["details"])
    generated = _ANSWER.validate_python(details | {"text": row["text"]}) if "timing" in details else None
    return StoredAnswer(row["key"], row["text"], generated, details.get("row"), row["conditions"])


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def name_taken(store: Store, name: str, cause: str) -> EdgeHeronError:
    return EdgeHeronError(
        f"the run {name!r} in {store.path} {cause}; choose another `name`, or pass `replace=True`"
    )
