"""Verdicts in the cache. They are only ever added: asking again adds a row, and so does reading again."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from edge_heron.records.judges import Judge
from edge_heron.records.questions import QuestionId, question_id
from edge_heron.records.verdicts import Marks, Verdict
from edge_heron.store.database import Store
from edge_heron.store.judges import list_judges, save_judge
from edge_heron_models.hashing import content_key

_PLAIN_COLUMNS = ("status", "raw", "content", "error", "model", "input_tokens", "output_tokens", "cost_usd")
"""A verdict's id is a hash of these, so the list is fixed."""
STANDING = """NOT EXISTS (
    SELECT 1 FROM verdicts later WHERE later.prompt = v.prompt AND later.judge = v.judge
    AND later.id != v.id AND later.run = v.run AND later.raw = v.raw || char(10)
)"""
"""Whether the verdict `v` is the latest reading of its reply.

A new reading holds the same body with one more newline at its end. A merge therefore takes it for news, in
either direction, and cannot bring the old one back into force.
"""
_PAGE = 500


@dataclass(frozen=True)
class Reading:
    """A reply that a sync stored, and what was made of it."""

    judge: Judge
    prompt: str
    attempt: int
    verdict: Verdict


def verdict_id(row: Mapping[str, Any]) -> str:
    """The hash of every column but the id itself."""
    return content_key({name: value for name, value in row.items() if name != "id"})


def add_verdict(store: Store, judge: Judge, prompt: str, verdict: Verdict, run: str = "") -> None:
    """With `run`, the verdict counts for that run alone, even if another gave the same answer."""
    with store.transaction():
        save_judge(store, judge)
        earlier = store.query(
            "SELECT count(*) AS n FROM verdicts WHERE prompt = ? AND judge = ? AND run = ?",
            [prompt, judge.key, run],
        )
        _insert(store, Reading(judge, prompt, earlier[0]["n"] + 1, verdict), run)


def readings(store: Store, suspect_only: bool = False) -> Iterator[Reading]:
    """With `suspect_only`, replies that open with a digit and gave marks are passed over, which is quick."""
    after = ""
    suspect = "AND NOT (status = 'marked' AND content GLOB '[0-9]*')" if suspect_only else ""
    sql = f"""
        SELECT * FROM verdicts v WHERE id > ? AND run = '' {suspect} AND {STANDING} ORDER BY id LIMIT {_PAGE}
    """
    while rows := store.query(sql, [after]):
        judges, after = list_judges(store), rows[-1]["id"]
        for row in rows:
            yield Reading(judges[row["judge"]], row["prompt"], row["attempt"], _verdict_from(row))


def correct_reading(store: Store, old: Reading, new: Verdict) -> None:
    """The usage stays with the first reading, so that nothing is counted twice."""
    unpaid = replace(new, raw=old.verdict.raw + "\n", input_tokens=None, output_tokens=None, cost_usd=None)
    with store.transaction():
        _insert(store, replace(old, verdict=unpaid), "")


def _insert(store: Store, reading: Reading, run: str) -> None:
    verdict = reading.verdict
    row = {name: getattr(verdict, name) for name in _PLAIN_COLUMNS} | {
        "judge": reading.judge.key,
        "prompt": reading.prompt,
        "run": run,
        "attempt": reading.attempt,
        "reference_mark": float(verdict.marks.reference) if verdict.marks else None,
        "answer_mark": float(verdict.marks.answer) if verdict.marks else None,
    }
    store.insert_new("verdicts", {"id": verdict_id(row), **row})


def drop_imported_verdicts(store: Store, run: str, judge: Judge) -> None:
    with store.transaction():
        store.db.execute("DELETE FROM verdicts WHERE run = ? AND judge = ?", [run, judge.key])


def run_verdicts(store: Store, run: str) -> dict[Judge, dict[QuestionId, Verdict]]:
    """The verdict that counts for each question: the first with marks, or else the latest failure."""
    found: dict[Judge, dict[QuestionId, Verdict]] = {}
    rows = store.query(
        f"""
        SELECT a.question_id, v.* FROM run_answers a
        JOIN verdicts v ON v.prompt = a.prompt AND v.run IN ('', a.run)
        WHERE a.run = ? AND {STANDING} ORDER BY v.attempt, v.id
        """,
        [run],
    )
    judges = list_judges(store)  # after the verdicts, since a sync may add a judge between the two
    for row in rows:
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
