"""What judging has cost. A verdict or a reference holds its own stated cost; every other try is a charge."""

import secrets
from dataclasses import dataclass, field, replace

from edge_heron.records.judges import Judge
from edge_heron.store.connection import Store
from edge_heron.store.judges import save_judge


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
    (row,) = store.query(
        """
        WITH prompts AS (SELECT prompt FROM run_answers WHERE run = :run),
        subjects AS (
            SELECT q.subject FROM run_answers a JOIN runs ON runs.name = a.run
            JOIN questions q ON q.benchmark = runs.benchmark AND q.question_id = a.question_id
            WHERE a.run = :run AND q.subject IS NOT NULL
        )
        SELECT sum(cost_usd) AS usd FROM (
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
    return None if row["usd"] is None else round(float(row["usd"]), 8)


def judge_cost(store: Store, judge: Judge) -> float:
    """Over the whole cache."""
    sql = "SELECT total(cost_usd) AS usd FROM {} WHERE judge = ?"
    tables = ("verdicts", "written_references", "charges")
    return float(sum(store.query(sql.format(table), [judge.key])[0]["usd"] for table in tables))
