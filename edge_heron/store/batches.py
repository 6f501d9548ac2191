"""Batches in the cache. A batch is written down before it is created, so that a crash cannot hide one."""

from collections.abc import Iterable
from dataclasses import dataclass

from edge_heron.records.judges import Judge
from edge_heron.store.connection import Store
from edge_heron.store.judges import judge_from, save_judge


@dataclass(frozen=True)
class OpenBatch:
    token: str
    judge: Judge
    file_id: str
    batch_id: str | None
    """None until the endpoint has confirmed it."""
    tokens: int


def add_batch(store: Store, batch: OpenBatch, prompts: Iterable[str]) -> None:
    with store.transaction():
        save_judge(store, batch.judge)
        store.insert_new("batches", vars(batch) | {"judge": batch.judge.key})
        for prompt in prompts:
            store.insert_new("batch_requests", {"batch": batch.token, "prompt": prompt})


def confirm_batch(store: Store, token: str, batch_id: str) -> None:
    store.write("UPDATE batches SET batch_id = ? WHERE token = ?", [batch_id, token])


def close_batch(store: Store, token: str, outcome: str) -> None:
    """Its requests that have no verdict are pending again."""
    with store.transaction():
        store.db.execute("UPDATE batches SET outcome = ? WHERE token = ?", [outcome, token])
        store.db.execute("DELETE FROM batch_requests WHERE batch = ?", [token])


def open_batches(store: Store, endpoint: str) -> list[OpenBatch]:
    rows = store.query(
        "SELECT * FROM batches JOIN judges ON key = judge WHERE outcome IS NULL AND endpoint = ? ORDER BY 1",
        [endpoint],
    )
    return [OpenBatch(r["token"], judge_from(r), r["file_id"], r["batch_id"], r["tokens"]) for r in rows]


def batch_prompts(store: Store, token: str) -> set[str]:
    return set(store.column("SELECT prompt FROM batch_requests WHERE batch = ?", [token]))


def queue_limit(store: Store, judge: Judge) -> int | None:
    rows = store.query("SELECT queue_limit FROM judges WHERE key = ?", [judge.key])
    return rows[0]["queue_limit"] if rows else None


def set_queue_limit(store: Store, judge: Judge, tokens: int | None) -> None:
    store.write("UPDATE judges SET queue_limit = ? WHERE key = ?", [tokens, judge.key])
