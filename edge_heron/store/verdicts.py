"""Judges and verdicts in the cache. Verdicts are only ever added: asking again adds a row."""

import json
from collections.abc import Sequence
from typing import Any

from edge_heron.benchmarks.benchmark import Question
from edge_heron.events import QuestionId
from edge_heron.jsonl import question_id
from edge_heron.judge.judges import Judge
from edge_heron.judge.verdict import Marks, Verdict
from edge_heron.store.database import Store
from edge_heron.store.questions import question_from
from edge_heron_models.hashing import content_key


def add_verdict(store: Store, judge: Judge, prompt: str, verdict: Verdict, run: str = "") -> None:
    """With `run`, the verdict counts for that run alone, even if another gave the same answer."""
    with store.transaction():
        save_judge(store, judge)
        earlier = store.query(
            "SELECT count(*) AS n FROM verdicts WHERE prompt = ? AND judge = ? AND run = ?",
            [prompt, judge.key, run],
        )
        row = {name: value for name, value in vars(verdict).items() if name != "marks"} | {
            "judge": judge.key,
            "prompt": prompt,
            "run": run,
            "attempt": earlier[0]["n"] + 1,
            "reference_mark": verdict.marks.reference if verdict.marks else None,
            "answer_mark": verdict.marks.answer if verdict.marks else None,
        }
        store.insert_new("verdicts", {"id": content_key(row), **row})


def drop_imported_verdicts(store: Store, run: str, judge: Judge) -> None:
    with store.transaction():
        store.db.execute("DELETE FROM verdicts WHERE run = ? AND judge = ?", [run, judge.key])


def run_verdicts(store: Store, run: str) -> dict[Judge, dict[QuestionId, Verdict]]:
    """The verdict that counts for each question: the first with marks, or else the latest failure."""
    judges = {row["key"]: _judge_from(row) for row in store.query("SELECT * FROM judges")}
    found: dict[Judge, dict[QuestionId, Verdict]] = {}
    for row in store.query(
        """
        SELECT a.question_id, v.* FROM run_answers a
        JOIN verdicts v ON v.prompt = a.prompt AND v.run IN ('', a.run)
        WHERE a.run = ? ORDER BY v.attempt, v.id
        """,
        [run],
    ):
        verdicts, key = found.setdefault(judges[row["judge"]], {}), question_id(row["question_id"])
        if key not in verdicts or verdicts[key].marks is None:
            verdicts[key] = _verdict_from(row)
    return dict(sorted(found.items(), key=lambda item: (item[0].name, item[0].endpoint, item[0].key)))


def pending_prompts(store: Store, judge: Judge | None, runs: Sequence[str], retry_failed: bool) -> list[str]:
    """Each distinct request that `judge` has not settled, for `runs` or, with none, for all."""
    settled = "'marked'" if retry_failed else "'marked', 'failed'"
    chosen = f"a.run IN ({', '.join('?' * len(runs))}) AND" if runs else ""
    rows = store.query(
        f"""
        SELECT prompt FROM run_answers a WHERE {chosen} NOT EXISTS (
            SELECT 1 FROM verdicts v WHERE v.prompt = a.prompt AND v.judge = ? AND v.status IN ({settled})
        )
        GROUP BY prompt ORDER BY min(a.run || printf(' %20s', a.question_id))
        """,
        [*runs, judge.key if judge else ""],
    )
    return [row["prompt"] for row in rows]


def prompt_subject(store: Store, prompt: str) -> tuple[str, Question, str] | None:
    """A run, question and answer that make this prompt; None if no run holds it any more."""
    rows = store.query(
        """
        SELECT a.run, answers.text AS answer_text, q.*, rubrics.role, rubrics.prompt FROM run_answers a
        JOIN answers ON answers.key = a.answer
        JOIN runs ON runs.name = a.run
        JOIN questions q ON q.benchmark = runs.benchmark AND q.question_id = a.question_id
        JOIN rubrics ON rubrics.benchmark = q.benchmark AND rubrics.category = q.category
        WHERE a.prompt = ? LIMIT 1
        """,
        [prompt],
    )
    return (rows[0]["run"], question_from(rows[0]), rows[0]["answer_text"]) if rows else None


def save_judge(store: Store, judge: Judge) -> None:
    row = {"key": judge.key, "name": judge.name, "endpoint": judge.endpoint}
    store.insert_new("judges", row | {"parameters": json.dumps(judge.parameters)})


def default_judge(store: Store, endpoint: str) -> Judge | None:
    sql = "SELECT judges.* FROM default_judges d JOIN judges ON key = judge WHERE d.endpoint = ?"
    return next(map(_judge_from, store.query(sql, [endpoint])), None)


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


def _judge_from(row: dict[str, Any]) -> Judge:
    return Judge(row["name"], row["endpoint"], json.loads(row["parameters"]))


def _verdict_from(row: dict[str, Any]) -> Verdict:
    marks = Marks(row["reference_mark"], row["answer_mark"]) if row["status"] == "marked" else None
    fields = ("status", "raw", "content", "error", "model", "input_tokens", "output_tokens")
    return Verdict(marks=marks, **{name: row[name] for name in fields})
