"""Verdicts in the cache. They are only ever added: asking again adds a row."""

from typing import Any

from edge_heron.records.judges import Judge
from edge_heron.records.questions import QuestionId, question_id
from edge_heron.records.verdicts import Marks, Verdict
from edge_heron.store.database import Store
from edge_heron.store.judges import list_judges, save_judge
from edge_heron_models.hashing import content_key

_PLAIN_COLUMNS = ("status", "raw", "content", "error", "model", "input_tokens", "output_tokens", "cost_usd")
"""A verdict's id is a hash of these, so the list is fixed."""


def add_verdict(store: Store, judge: Judge, prompt: str, verdict: Verdict, run: str = "") -> None:
    """With `run`, the verdict counts for that run alone, even if another gave the same answer."""
    with store.transaction():
        save_judge(store, judge)
        earlier = store.query(
            "SELECT count(*) AS n FROM verdicts WHERE prompt = ? AND judge = ? AND run = ?",
            [prompt, judge.key, run],
        )
        row = {name: getattr(verdict, name) for name in _PLAIN_COLUMNS} | {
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
    judges = list_judges(store)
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


def reply_models(store: Store, judge: Judge) -> set[str]:
    sql = "SELECT DISTINCT model FROM verdicts WHERE judge = ? AND model IS NOT NULL"
    return {row["model"] for row in store.query(sql, [judge.key])}


def _verdict_from(row: dict[str, Any]) -> Verdict:
    marks = Marks(row["reference_mark"], row["answer_mark"]) if row["status"] == "marked" else None
    return Verdict(marks=marks, **{name: row[name] for name in _PLAIN_COLUMNS})
