"""Judges in the cache: which one each endpoint keeps to, and what judging has cost."""

import json
import secrets
from dataclasses import astuple, dataclass, field, replace
from typing import Any

from edge_heron.records.judges import Judge, Price
from edge_heron.store.connection import Store

SETTLING = "unclear"
"""In place of an endpoint, among the default judges."""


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
    return next((judge for judge in map(judge_from, store.query(sql)) if not judge.settles), None)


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


def choose_settling_judge(store: Store, judge: Judge) -> None:
    """From now on, only its word settles unclear answers."""
    with store.transaction():
        save_judge(store, judge)
        store.db.execute("INSERT OR REPLACE INTO default_judges VALUES (?, ?, 0)", [SETTLING, judge.key])


def mark_judge_gone(store: Store, judge: Judge) -> None:
    store.write("UPDATE default_judges SET gone = 1 WHERE judge = ?", [judge.key])


def judge_from(row: dict[str, Any]) -> Judge:
    price = Price(*json.loads(row["price"])) if row["price"] else None
    return Judge(row["name"], row["endpoint"], json.loads(row["parameters"]), price)


@dataclass(frozen=True)
class Charge:
    subject: str
    """The prompt, or the subject of a reference."""
    cost_usd: float
    estimated: bool
    id: str = field(default_factory=lambda: secrets.token_hex(16))
    """Give one where two caches could each learn of the same charge, so that a merge counts it once."""


def add_charge(store: Store, judge: Judge, charge: Charge) -> None:
    with store.transaction():
        save_judge(store, judge)
        store.insert_new("charges", vars(charge) | {"judge": judge.key})


def run_cost(store: Store, run: str, judge: Judge) -> float | None:
    """All that was paid for the run's answers and references. None where no price was known.

    A request that two runs share was paid once, and counts for both.
    """
    usd = store.value(
        """
        WITH prompts AS (SELECT prompt FROM run_answers WHERE run = :run),
        subjects AS (
            SELECT q.subject FROM run_answers a JOIN runs ON runs.name = a.run
            JOIN questions q ON q.benchmark = runs.benchmark AND q.question_id = a.question_id
            WHERE a.run = :run AND q.subject IS NOT NULL
        )
        SELECT sum(cost_usd) FROM (
            SELECT cost_usd FROM verdicts WHERE prompt IN prompts AND judge = :judge AND run IN ('', :run)
            AND (:model IS NULL OR coalesce(model, '') = :model)
            UNION ALL SELECT cost_usd FROM written_references WHERE subject IN subjects AND judge = :judge
            UNION ALL SELECT cost_usd FROM charges
            WHERE (subject IN prompts OR subject IN subjects) AND judge = :judge
        )
        """,
        {"run": run, "judge": replace(judge, model=None).key, "model": judge.model},
    )
    # Rounded, so that the order of the rows, which a merge changes, does not show.
    return None if usd is None else round(float(usd), 8)


def judge_cost(store: Store, judge: Judge) -> float:
    """Over the whole cache."""
    sql = "SELECT total(cost_usd) FROM {} WHERE judge = ?"
    tables = ("verdicts", "written_references", "charges")
    return float(sum(store.value(sql.format(table), [judge.key]) for table in tables))
