"""Sweeps in the cache."""

from pydantic import TypeAdapter

from edge_heron.records.sweeps import SweepRecord
from edge_heron.store.database import Store

_RECORD = TypeAdapter(SweepRecord)


def save_sweep(store: Store, record: SweepRecord) -> None:
    with store.transaction():
        text = _RECORD.dump_json(record).decode()
        store.db.execute("INSERT OR REPLACE INTO sweeps VALUES (?, ?)", [record.key, text])


def list_sweeps(store: Store) -> list[SweepRecord]:
    """The latest last."""
    return [
        _RECORD.validate_json(row["record"]) for row in store.query("SELECT * FROM sweeps ORDER BY rowid")
    ]
