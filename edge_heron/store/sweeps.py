"""Sweeps in the cache."""

import json
from collections.abc import Callable
from dataclasses import replace

from pydantic import TypeAdapter

from edge_heron.records.sweeps import Candidate, SweepRecord
from edge_heron.store.connection import Store
from edge_heron.store.old_sweeps import with_flat_candidates

_RECORD = TypeAdapter(SweepRecord)


def save_sweep(store: Store, record: SweepRecord) -> None:
    with store.transaction():
        text = _RECORD.dump_json(record).decode()
        store.db.execute("INSERT OR REPLACE INTO sweeps VALUES (?, ?)", [record.key, text])


def list_sweeps(store: Store) -> list[SweepRecord]:
    """The latest last."""
    return [
        _RECORD.validate_python(with_flat_candidates(json.loads(row["record"])))
        for row in store.query("SELECT * FROM sweeps ORDER BY rowid")
    ]


def edit_sweeps(store: Store, edit: Callable[[Candidate], Candidate]) -> None:
    with store.transaction():
        records = list_sweeps(store)
        edited = [replace(record, candidates=tuple(map(edit, record.candidates))) for record in records]
        if edited != records:
            store.db.execute("DELETE FROM sweeps")
            for record in edited:
                save_sweep(store, record)


def unlink_run(store: Store, run: str) -> None:
    """Whatever takes the name later is not the run that a sweep measured. A sweep goes with its last run."""
    edit_sweeps(store, lambda each: replace(each, fingerprint="") if each.run == run else each)
    for record in list_sweeps(store):
        if not any(candidate.run and candidate.fingerprint for candidate in record.candidates):
            store.db.execute("DELETE FROM sweeps WHERE key = ?", [record.key])
