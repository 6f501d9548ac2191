"""Judges in the cache, and which one each endpoint keeps to."""

import json
from dataclasses import astuple
from typing import Any

from edge_heron.records.judges import Judge, Price
from edge_heron.store.connection import Store


def save_judge(store: Store, judge: Judge) -> None:
    price = json.dumps(astuple(judge.price)) if judge.price else None
    store.db.execute(
        """
        INSERT INTO judges (key, name, endpoint, parameters, price) VALUES (?, ?, ?, ?, ?)
        ON CONFLICT (key) DO UPDATE SET price = excluded.price WHERE excluded.price != coalesce(price, '')
        """,
        [judge.key, judge.name, judge.endpoint, json.dumps(judge.parameters), price],
    )


def list_judges(store: Store) -> dict[str, Judge]:
    return {row["key"]: judge_from(row) for row in store.query("SELECT * FROM judges")}


def default_judge(store: Store, endpoint: str) -> Judge | None:
    sql = "SELECT judges.* FROM default_judges d JOIN judges ON key = judge WHERE d.endpoint = ?"
    return next(map(judge_from, store.query(sql, [endpoint])), None)


def any_default_judge(store: Store) -> Judge | None:
    """For counting verdicts where no endpoint is set."""
    sql = "SELECT judges.* FROM default_judges d JOIN judges ON key = judge ORDER BY d.gone, d.endpoint"
    return next(map(judge_from, store.query(sql)), None)


def offer_default_judge(store: Store, judge: Judge) -> None:
    """A judge that has replied becomes its endpoint's default, if that has none that is still served."""
    with store.transaction():
        save_judge(store, judge)
        store.db.execute(
            """
            INSERT INTO default_judges VALUES (?, ?, 0)
            ON CONFLICT (endpoint) DO UPDATE SET judge = excluded.judge, gone = 0 WHERE gone
            """,
            [judge.endpoint, judge.key],
        )


def mark_judge_gone(store: Store, judge: Judge) -> None:
    with store.transaction():
        store.db.execute("UPDATE default_judges SET gone = 1 WHERE judge = ?", [judge.key])


def judge_from(row: dict[str, Any]) -> Judge:
    price = Price(*json.loads(row["price"])) if row["price"] else None
    return Judge(row["name"], row["endpoint"], json.loads(row["parameters"]), price)
