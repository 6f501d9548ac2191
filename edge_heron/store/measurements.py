"""Figures about a run that belong to no one answer: what the device did, and the model's drift."""

import json
from typing import Any, Literal

from edge_heron.store.database import Store

Kind = Literal["device", "drift"]


def save_measurement(store: Store, run: str, sitting: str, kind: Kind, figures: dict[str, Any]) -> None:
    """Saving again under the same `sitting` brings it up to date."""
    with store.transaction():
        store.db.execute(
            """
            INSERT INTO measurements SELECT ?, ?, ?, count(*), ? FROM measurements WHERE run = ?
            ON CONFLICT (run, id) DO UPDATE SET figures = excluded.figures
            """,
            [run, sitting, kind, json.dumps(figures, ensure_ascii=False), run],
        )


def replace_measurement(store: Store, run: str, kind: Kind, figures: dict[str, Any]) -> None:
    """For a kind of which a run has only one."""
    save_measurement(store, run, kind, kind, figures)


def load_measurements(store: Store, run: str, kind: Kind) -> list[dict[str, Any]]:
    """The oldest first."""
    sql = "SELECT figures FROM measurements WHERE run = ? AND kind = ? ORDER BY sequence, id"
    return [json.loads(row["figures"]) for row in store.query(sql, [run, kind])]


def drop_measurements(store: Store, run: str) -> None:
    with store.transaction():
        store.db.execute("DELETE FROM measurements WHERE run = ?", [run])
