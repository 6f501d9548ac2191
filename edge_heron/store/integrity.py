"""Noticing damage before it becomes a score. SQLite checks its structure, but not what the rows hold.

The keys do that: a benchmark's is a hash of its questions, a prompt's of the question and answer, and a
verdict's of its row.
"""

import functools
import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from edge_heron.records.prompts import prompt_key
from edge_heron.records.questions import Question, benchmark_key
from edge_heron.records.runs import Run
from edge_heron.store import runs
from edge_heron.store.connection import Store, damaged, reading_rows
from edge_heron.store.database import open_store
from edge_heron.store.inputs import run_inputs
from edge_heron.store.judges import list_judges
from edge_heron.store.measurements import device_measurements, load_drift, load_latency
from edge_heron.store.questions import QUESTIONS_OF_BENCHMARK, question_from
from edge_heron.store.retired import retired_answers
from edge_heron.store.sweeps import list_sweeps
from edge_heron.store.verdicts import verdict_id

_READERS = (runs.run_answers, retired_answers, run_inputs, device_measurements, load_drift, load_latency)


def verify(store: Store, names: Sequence[str] = ()) -> list[Run]:
    """The runs so named, with their rows checked once for each connection. No names means the whole cache."""
    with reading_rows(store.path), store.snapshot():
        if not store.verified:
            _verify_tables(store)
        if not names and None not in store.verified:
            _verify_file(store)
        named = {run.name: run for run in (runs.require_run(store, name) for name in names)}
        chosen = list(named.values()) or runs.list_runs(store)
        if None not in store.verified:
            _verify_runs(store, [run for run in chosen if run.name not in store.verified], bool(names))
    store.verified.update(named or [None])
    return chosen


def _verify_tables(store: Store) -> None:
    if _expected_columns() - _columns(store):
        raise damaged(store.path, "a table has changed")
    list_judges(store)


def _verify_file(store: Store) -> None:
    if store.value("PRAGMA integrity_check(1)") != "ok" or store.query("PRAGMA foreign_key_check"):
        raise damaged(store.path, "its rows and indexes disagree")
    if store.query("SELECT 1 FROM verdicts WHERE run != '' AND run NOT IN (SELECT name FROM runs)"):
        raise damaged(store.path, "a verdict has changed")
    list_sweeps(store)
    _verify_verdicts(store, store.db.query("SELECT * FROM verdicts"))


def _verify_runs(store: Store, chosen: Sequence[Run], with_verdicts: bool) -> None:
    questions_of = functools.cache(functools.partial(_questions, store))
    for run in chosen:
        _verify_answers(store, run.name, questions_of(run.benchmark))
        for read in _READERS:
            read(store, run.name)
        if with_verdicts:
            sql = "SELECT v.* FROM run_answers a JOIN verdicts v USING (prompt) WHERE a.run = ?"
            _verify_verdicts(store, store.query(sql, [run.name]))


@functools.cache
def _expected_columns() -> set[tuple[str, str]]:
    with open_store(Path(os.devnull, "none"), create=False) as empty:
        return _columns(empty)


def _columns(store: Store) -> set[tuple[str, str]]:
    sql = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"
    return set(store.db.execute(sql).fetchall())


def _questions(store: Store, key: str) -> dict[str, Question]:
    found, as_read = {}, []
    for row in store.query(QUESTIONS_OF_BENCHMARK, [key]):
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


def _verify_verdicts(store: Store, rows: Iterable[dict[str, Any]]) -> None:
    for row in rows:
        marks = [row["reference_mark"], row["answer_mark"]]
        if not row["run"]:
            intact = row["id"] == verdict_id(row)
        elif row["status"] != "marked":
            intact = marks == [None, None]
        else:  # a merge gives an imported verdict a new id, but its file's own row is kept
            pair = json.loads(row["raw"]).get("tuple")
            intact = _are_marks(marks) and (pair == marks or not _are_marks(pair))
        if not intact:
            raise damaged(store.path, "a verdict has changed")


def _are_marks(pair: object) -> bool:
    return isinstance(pair, list) and all(type(mark) in (int, float) and 0 <= mark <= 10 for mark in pair)
