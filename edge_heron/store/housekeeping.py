"""Renaming and removing runs."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from edge_heron.records.runs import Run
from edge_heron.records.sweeps import Entrant
from edge_heron.store import runs
from edge_heron.store.database import Store
from edge_heron.store.run_lock import hold_run
from edge_heron.store.sweeps import list_sweeps, save_sweep
from edge_heron_models.errors import EdgeHeronError

_TABLES_BY_RUN = ("run_answers", "measurements", "run_inputs", "verdicts")
_ITS_OWN = """
    SELECT {0} FROM run_answers WHERE run = :run AND {0} NOT NULL
    EXCEPT SELECT {0} FROM run_answers WHERE run != :run
"""
_OWN_ANSWERS = f"answers WHERE key IN ({_ITS_OWN.format('answer')})"
_OWN_VERDICTS = f"verdicts WHERE run = :run OR run = '' AND prompt IN ({_ITS_OWN.format('prompt')})"


@dataclass(frozen=True)
class Holdings:
    """What a run has that no other shares, and so what would go with it."""

    answers: int
    verdicts: int
    cost_usd: float
    bytes: int


def holdings(store: Store, run: str) -> Holdings:
    answers, answer_bytes = store.db.execute(
        f"SELECT count(*), total(length(CAST(text || details AS BLOB))) FROM {_OWN_ANSWERS}", {"run": run}
    ).fetchone()
    verdicts, cost, verdict_bytes = store.db.execute(
        f"SELECT count(*), total(cost_usd), total(length(CAST(raw AS BLOB))) FROM {_OWN_VERDICTS}",
        {"run": run},
    ).fetchone()
    return Holdings(answers, verdicts, cost, int(answer_bytes + verdict_bytes))


def rename_run(store: Store, run: Run, name: str) -> None:
    renamed = replace(run, name=name)
    with store.transaction():
        if runs.find_run(store, name):
            raise EdgeHeronError(f"there is a run called {name!r} already")
        with hold_run(store, run.name):
            runs.save_run(store, renamed)
            for table in _TABLES_BY_RUN:
                store.db.execute(f"UPDATE {table} SET run = ? WHERE run = ?", [name, run.name])
            store.db.execute("DELETE FROM runs WHERE name = ?", [run.name])
            edit_sweeps(store, lambda each: replace(each, run=name) if each.run == run.name else each)


def remove_run(store: Store, run: Run) -> None:
    """A sweep goes with the last of its runs."""
    with hold_run(store, run.name), store.transaction():
        store.db.execute("PRAGMA defer_foreign_keys = ON")
        for rows in (_OWN_VERDICTS, _OWN_ANSWERS, *(f"{table} WHERE run = :run" for table in _TABLES_BY_RUN)):
            store.db.execute(f"DELETE FROM {rows}", {"run": run.name})
        store.db.execute("DELETE FROM runs WHERE name = ?", [run.name])
        for table in ("questions", "rubrics", "image_folders", "missing_rubrics"):
            store.db.execute(f"DELETE FROM {table} WHERE benchmark NOT IN (SELECT benchmark FROM runs)")
        left = {other.name for other in runs.list_runs(store)}
        for record in list_sweeps(store):
            if not any(entrant.run in left for entrant in record.entrants):
                store.db.execute("DELETE FROM sweeps WHERE key = ?", [record.key])
    store.db.vacuum()


def edit_sweeps(store: Store, edit: Callable[[Entrant], Entrant]) -> None:
    with store.transaction():
        records = list_sweeps(store)
        edited = [replace(record, entrants=tuple(map(edit, record.entrants))) for record in records]
        if edited != records:
            store.db.execute("DELETE FROM sweeps")
            for record in edited:
                save_sweep(store, record)
