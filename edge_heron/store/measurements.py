"""Figures about a run that belong to no one answer: what the device did, drift and latency."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from edge_heron.records.measurements import DeviceMeasurement, Drift, Latency
from edge_heron.store.connection import Store


def save_device_measurement(store: Store, run: str, measurement_id: str, figures: DeviceMeasurement) -> None:
    """Saving again under the same id brings it up to date."""
    _save(store, run, measurement_id, "device", figures)


def raise_peak_memory(store: Store, run: str, conditions: str, peak_bytes: int) -> None:
    """In the run's latest device measurement under these conditions, unless that is higher."""
    store.write(
        """
        UPDATE measurements SET figures = json_set(figures, '$.peak_memory_bytes', :peak)
        WHERE rowid = (
            SELECT max(rowid) FROM measurements
            WHERE run = :run AND kind = 'device' AND json_extract(figures, '$.conditions') = :conditions
        ) AND json_extract(figures, '$.peak_memory_bytes') < :peak
        """,
        {"run": run, "conditions": conditions, "peak": peak_bytes},
    )


def save_drift(store: Store, run: str, drift: Drift) -> None:
    """A run has only one."""
    _save(store, run, "drift", "drift", drift)


def save_latency(store: Store, run: str, latency: Latency) -> None:
    """A run has only one."""
    _save(store, run, "latency", "latency", latency)


def load_latency(store: Store, run: str) -> Latency | None:
    return next((Latency(**figures) for figures in _load(store, run, "latency")), None)


def find_latency(store: Store, conditions: str) -> tuple[str, Latency] | None:
    """The latest that was taken under these conditions, and its run."""
    rows = store.query(
        """
        SELECT run, figures FROM measurements
        WHERE kind = 'latency' AND json_extract(figures, '$.conditions') = ? ORDER BY rowid DESC
        """,
        [conditions],
    )
    return next(((row["run"], Latency(**json.loads(row["figures"]))) for row in rows), None)


def device_measurements(store: Store, run: str) -> list[DeviceMeasurement]:
    """The oldest first."""
    return [DeviceMeasurement(**figures) for figures in _load(store, run, "device")]


def load_drift(store: Store, run: str) -> Drift | None:
    return next((Drift(**figures) for figures in reversed(_load(store, run, "drift"))), None)


def drop_measurements(store: Store, run: str, kinds: Sequence[str] = ("device", "drift", "latency")) -> None:
    with store.transaction():
        for kind in kinds:
            store.db.execute("DELETE FROM measurements WHERE run = ? AND kind = ?", [run, kind])


def inherit_measurements(store: Store, run: str) -> None:
    """A run that took its answers from the cache takes the figures of the run that shares most of them."""
    store.db.execute(
        """
        INSERT INTO measurements SELECT :run, id, kind, sequence, figures FROM measurements
        WHERE kind = 'device' AND run = (
            SELECT run FROM run_answers
            WHERE answer IN (SELECT answer FROM run_answers WHERE run = :run)
            AND run IN (SELECT run FROM measurements WHERE kind = 'device')
            GROUP BY run ORDER BY count(*) DESC, run LIMIT 1
        ) AND NOT EXISTS (SELECT 1 FROM measurements WHERE run = :run AND kind = 'device')
        """,
        {"run": run},
    )


def _save(store: Store, run: str, key: str, kind: str, figures: DeviceMeasurement | Drift | Latency) -> None:
    store.write(
        """
        INSERT INTO measurements SELECT ?, ?, ?, count(*), ? FROM measurements WHERE run = ?
        ON CONFLICT (run, id) DO UPDATE SET figures = excluded.figures
        """,
        [run, key, kind, json.dumps(asdict(figures), ensure_ascii=False), run],
    )


def _load(store: Store, run: str, kind: str) -> list[dict[str, Any]]:
    sql = "SELECT figures FROM measurements WHERE run = ? AND kind = ? ORDER BY sequence, id"
    return list(map(json.loads, store.column(sql, [run, kind])))
