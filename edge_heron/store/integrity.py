"""Noticing damage before it becomes a score. SQLite checks its structure, but not what the rows hold.

The keys do that: a benchmark's is a hash of its questions, a prompt's of the question and answer, and a
verdict's of its row.
"""

import json
import sqlite3
from dataclasses import replace
from pathlib import Path

from edge_heron.records.prompts import prompt_key
from edge_heron.records.questions import Question, benchmark_key
from edge_heron.store import runs
from edge_heron.store.database import Store, damaged, explained, open_store
from edge_heron.store.inputs import run_inputs
from edge_heron.store.judges import list_judges
from edge_heron.store.measurements import device_measurements, load_drift, load_latency
from edge_heron.store.questions import QUESTION_COLUMNS, QUESTION_JOINS, question_from
from edge_heron.store.sweeps import list_sweeps
from edge_heron.store.verdicts import verdict_id


def verify(store: Store) -> None:
    """Reads the whole cache, once for each connection."""
    if store.verified:
        return
    try:
        with explained(store.path), store.snapshot():
            _read_everything(store)
    except (ValueError, LookupError, TypeError, sqlite3.DatabaseError) as error:
        raise damaged(store.path, f"a row cannot be read: {type(error).__name__}") from None
    store.verified = True


def _read_everything(store: Store) -> None:
    (structure,) = store.db.execute("PRAGMA integrity_check(1)").fetchone()
    if structure != "ok" or store.query("PRAGMA foreign_key_check"):
        raise damaged(store.path, "its rows and indexes disagree")
    with open_store(Path(store.path, "none"), create=False) as empty:
        if _columns(empty) - _columns(store):
            raise damaged(store.path, "a table has changed")
    benchmarks: dict[str, dict[str, Question]] = {}
    for run in runs.list_runs(store):
        if run.benchmark not in benchmarks:
            benchmarks[run.benchmark] = _questions(store, run.benchmark)
        _verify_answers(store, run.name, benchmarks[run.benchmark])
        for read in (runs.run_answers, run_inputs, device_measurements, load_drift, load_latency):
            read(store, run.name)
    list_judges(store)
    list_sweeps(store)
    _verify_verdicts(store)


def _columns(store: Store) -> set[tuple[str, str]]:
    sql = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"
    return set(store.db.execute(sql).fetchall())


def _questions(store: Store, key: str) -> dict[str, Question]:
    sql = f"SELECT {QUESTION_COLUMNS} FROM questions q {QUESTION_JOINS} WHERE q.benchmark = ?"
    found, as_read = {}, []
    for row in store.query(sql, [key]):
        question = found[row["question_id"]] = question_from(row)
        written_id = question.id if isinstance(question.id, int) else row["question_id"]
        differs = (written_id, row["reference"]) != (question.id, question.reference)
        as_read.append(replace(question, id=written_id, reference=row["reference"]) if differs else question)
    if benchmark_key(as_read) != key:
        raise damaged(store.path, "a question has changed")
    return found


def _verify_answers(store: Store, run: str, questions: dict[str, Question]) -> None:
    sql = "SELECT question_id, prompt, text FROM run_answers JOIN answers ON key = answer WHERE run = ?"
    for row in store.query(sql, [run]):
        question = questions.get(row["question_id"])
        if question is None or (row["prompt"] and row["prompt"] != prompt_key(question, row["text"])):
            raise damaged(store.path, f"an answer of the run {run!r} has changed")


def _verify_verdicts(store: Store) -> None:
    names = {run.name for run in runs.list_runs(store)}
    for row in store.db.query("SELECT * FROM verdicts"):
        marks = [row["reference_mark"], row["answer_mark"]]
        if not row["run"]:
            intact = row["id"] == verdict_id(row)
        elif row["run"] not in names:
            intact = False
        elif row["status"] != "marked":
            intact = marks == [None, None]
        else:  # a merge gives an imported verdict a new id, but its file's own row is kept
            pair = json.loads(row["raw"]).get("tuple")
            intact = _are_marks(marks) and (pair == marks or not _are_marks(pair))
        if not intact:
            raise damaged(store.path, "a verdict has changed")


def _are_marks(pair: object) -> bool:
    return isinstance(pair, list) and all(type(mark) in (int, float) and 0 <= mark <= 10 for mark in pair)
