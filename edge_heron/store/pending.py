"""What still awaits a judge, and what judging has cost."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from edge_heron.records.judges import Judge
from edge_heron.records.questions import Question
from edge_heron.store.connection import Store
from edge_heron.store.judges import judge_cost
from edge_heron.store.questions import QUESTION_COLUMNS, QUESTION_JOINS, question_from
from edge_heron.store.verdicts import STANDING, latest_model

_ANSWERED_QUESTIONS = f"""
    run_answers a JOIN runs ON runs.name = a.run
    JOIN questions q ON q.benchmark = runs.benchmark AND q.question_id = a.question_id {QUESTION_JOINS}
"""
_IN_FORCE = f"(v.status != 'marked' OR +coalesce(v.model, '') = :model) AND {STANDING}"
"""Marks from a model that no longer replies under the judge's name do not settle an answer."""
_OF_RUNS = """(:runs = '[]' OR a.run IN (SELECT value FROM json_each(:runs)))
    AND a.run NOT IN (SELECT value FROM json_each(:withheld))"""
_FOR_A_JUDGE = """EXISTS (
    SELECT 1 FROM runs JOIN questions q ON q.benchmark = runs.benchmark
    WHERE runs.name = a.run AND q.question_id = a.question_id AND q.scorer = 'judge'
)"""


@dataclass(frozen=True)
class Tally:
    """Of the answers in all runs, under one judge."""

    pending: int
    judged: int
    failed: int
    cost_usd: float


@dataclass(frozen=True)
class Unreferenced:
    """A question that cannot be judged until a reference is written, and its distinct answers."""

    question: Question
    answers: list[str]


def pending_prompts(store: Store, judge: Judge | None, runs: Sequence[str], retry_failed: bool) -> list[str]:
    """Each distinct request that `judge` has not settled and that is in no batch, for `runs` or for all.

    Those that it has left unanswered before come last, so that they cannot keep the others from their turn.
    For a judge that settles, these are all the answers that rules score, unclear or not.
    """
    wanted = f"NOT {_FOR_A_JUDGE}" if judge and judge.settles else _FOR_A_JUDGE
    settled = "'marked'" if retry_failed else "'marked', 'failed'"
    return store.column(
        f"""
        SELECT prompt FROM run_answers a
        WHERE {_OF_RUNS} AND {wanted} AND prompt IS NOT NULL AND a.run NOT IN (
            SELECT name FROM runs JOIN missing_rubrics USING (benchmark)
        ) AND NOT EXISTS (
            SELECT 1 FROM verdicts v WHERE v.prompt = a.prompt AND v.judge = :judge
            AND v.status IN ({settled}) AND {_IN_FORCE}
        ) AND NOT EXISTS (
            SELECT 1 FROM batch_requests r JOIN batches b ON b.token = r.batch
            WHERE r.prompt = a.prompt AND b.judge = :judge
        )
        GROUP BY prompt
        ORDER BY (SELECT count(*) FROM verdicts v WHERE v.prompt = a.prompt AND v.judge = :judge),
            min(a.run || printf(' %20s', a.question_id))
        """,
        _of_runs(store, runs) | _of_judge(store, judge),
    )


def prompt_subject(store: Store, prompt: str) -> tuple[str, Question, str] | None:
    """A run, question and answer that make this prompt; None if no run holds it any more."""
    rows = store.query(
        f"""
        SELECT a.run, answers.text AS answer_text, {QUESTION_COLUMNS} FROM {_ANSWERED_QUESTIONS}
        JOIN answers ON answers.key = a.answer WHERE a.prompt = ? LIMIT 1
        """,
        [prompt],
    )
    return (rows[0]["run"], question_from(rows[0]), rows[0]["answer_text"]) if rows else None


def without_reference(store: Store, runs: Sequence[str]) -> list[Unreferenced]:
    found: dict[str, Unreferenced] = {}
    for row in store.query(
        f"""
        SELECT answers.text AS answer_text, {QUESTION_COLUMNS} FROM {_ANSWERED_QUESTIONS}
        JOIN answers ON answers.key = a.answer WHERE a.prompt IS NULL AND q.scorer = 'judge'
        AND {_OF_RUNS}
        GROUP BY q.subject, answer_text ORDER BY printf('%20s', q.question_id)
        """,
        _of_runs(store, runs),
    ):
        entry = found.setdefault(row["subject"], Unreferenced(question_from(row), []))
        entry.answers.append(row["answer_text"])
    return list(found.values())


def tally(store: Store, judge: Judge | None) -> Tally:
    rows = store.query(
        f"""
        SELECT count(*) AS n, (
            SELECT max(CASE status WHEN 'marked' THEN 2 WHEN 'failed' THEN 1 END) FROM verdicts v
            WHERE v.prompt = a.prompt AND v.judge = :judge AND {_IN_FORCE}
        ) AS state FROM run_answers a WHERE {_FOR_A_JUDGE} GROUP BY state
        """,
        _of_judge(store, judge),
    )
    counts = {row["state"]: row["n"] for row in rows}
    cost = judge_cost(store, judge) if judge else 0.0
    return Tally(counts.get(None, 0), counts.get(2, 0), counts.get(1, 0), cost)


def only_for_rules(store: Store, runs: Sequence[str]) -> bool:
    """Whether there are answers, and none of them is for a judge."""
    answers = f"SELECT 1 FROM run_answers a WHERE {_OF_RUNS}"
    sql = f"SELECT EXISTS ({answers}) AND NOT EXISTS ({answers} AND {_FOR_A_JUDGE})"
    return bool(store.value(sql, _of_runs(store, runs)))


def _of_runs(store: Store, runs: Sequence[str]) -> dict[str, Any]:
    return {"runs": json.dumps(list(runs)), "withheld": json.dumps(list(store.withheld))}


def _of_judge(store: Store, judge: Judge | None) -> dict[str, Any]:
    return {"judge": judge.key if judge else "", "model": latest_model(store, judge)}


def judged_by_others(store: Store, judge: Judge | None) -> int:
    """Of the answers that `tally` counts as pending, those that another judge has marked."""
    sql = f"""
        SELECT count(*) FROM run_answers a WHERE EXISTS (
            SELECT 1 FROM verdicts v WHERE v.prompt = a.prompt AND v.run IN ('', a.run)
            AND v.status = 'marked' AND {STANDING}
        ) AND NOT EXISTS (
            SELECT 1 FROM verdicts v WHERE v.prompt = a.prompt AND v.judge = :judge
            AND v.status IN ('marked', 'failed') AND {_IN_FORCE}
        ) AND {_FOR_A_JUDGE}
    """
    return int(store.value(sql, _of_judge(store, judge)))
