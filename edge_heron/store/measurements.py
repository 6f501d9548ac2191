"""Figures about a run that belong to no one answer: what the device did, and the model's drift."""

import json
from dataclasses import asdict
from typing import Any

from edge_heron.records.measurements import DeviceMeasurement, Drift
from edge_heron.store.database import Store


def save_device_measurement(store: Store, run: str, measurement_id: str, figures: DeviceMeasurement) -> None:
    """Saving again under the same id brings it up to date."""
    _save(store, run, measurement_id, "device", figures)


def save_drift(store: Store, run: str, drift: Drift) -> None:
    """A run has only one."""
    _save(store, run, "drift", "drift", drift)


def device_measurements(store: Store, run: str) -> list[DeviceMeasurement]:
    """The oldest first."""
    return [DeviceMeasurement(**figures) for figures in _load(store, run, "device")]


def load_drift(store: Store, run: str) -> Drift | None:
    return next((Drift(**figures) for figures in reversed(_load(store, run, "drift"))), None)


def drop_measurements(store: Store, run: str) -> None:
    with store.transaction():
        store.db.execute("DELETE FROM measurements WHERE run = ?", [run])


def _save(store: Store, run: str, key: str, kind: str, figures: DeviceMeasurement | Drift) -> None:
    with store.transaction():
        store.db.execute(
            """
            INSERT INTO measurements SELECT ?, ?, ?, count(*), ? FROM measurements WHERE run = ?
            ON CONFLICT (run, id) DO UPDATE SET figures = excluded.figures
            """,
            [run, key, kind, json.dumps(asdict(figures), ensure_ascii=False), run],
        )


def _load(store: Store, run: str, kind: str) -> list[dict[str, Any]]:
    sql = "SELECT figures FROM measurements WHERE run = ? AND kind = ? ORDER BY sequence, id"
    return [json.loads(row["figures"]) for row in store.query(sql, [run, kind])]
