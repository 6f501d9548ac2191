"""What judges wrote: verdicts, and references for questions that came without one.

Verdicts are only ever added: asking again adds a row, and so does reading again.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from edge_heron.records.judges import Judge, Marks, Verdict
from edge_heron.records.questions import QuestionId, question_id
from edge_heron.store.connection import Store
from edge_heron.store.judges import SETTLING, Charge, add_charge, default_judge, list_judges, save_judge
from edge_heron.store.runs import refresh_prompts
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
class StoredVerdict:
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
        sql = "SELECT count(*) FROM verdicts WHERE prompt = ? AND judge = ? AND run = ?"
        earlier = store.value(sql, [prompt, judge.key, run])
        _insert(store, StoredVerdict(judge, prompt, earlier + 1, verdict), run)


def readings(store: Store) -> Iterator[StoredVerdict]:
    after = ""
    sql = f"SELECT * FROM verdicts v WHERE id > ? AND run = '' AND {STANDING} ORDER BY id LIMIT {_PAGE}"
    while rows := store.query(sql, [after]):
        judges, after = list_judges(store), rows[-1]["id"]
        for row in rows:
            yield StoredVerdict(judges[row["judge"]], row["prompt"], row["attempt"], _verdict_from(row))


def correct_reading(store: Store, old: StoredVerdict, new: Verdict) -> None:
    """The usage stays with the first reading, so that nothing is counted twice."""
    unpaid = replace(new, raw=old.verdict.raw + "\n", input_tokens=None, output_tokens=None, cost_usd=None)
    with store.transaction():
        _insert(store, replace(old, verdict=unpaid), "")


def _insert(store: Store, reading: StoredVerdict, run: str) -> None:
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
    store.write("DELETE FROM verdicts WHERE run = ? AND run != '' AND +judge = ?", [run, judge.key])


def run_verdicts(store: Store, run: str) -> dict[Judge, dict[QuestionId, Verdict]]:
    """The verdict that counts for each question: the first with marks, or else the latest failure.

    Where several models have replied to one judge's name, each of them is a judge.
    """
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
    changed = {
        key: latest_model(store, judges[key])
        for key in {row["judge"] for row in rows}
        if _has_changed_model(store, key)
    }
    for row in rows:
        judge = judges[row["judge"]]
        if judge.key in changed:  # a request that got no reply is the failure of today's model
            unnamed = "" if row["status"] == "marked" else changed[judge.key]
            judge = replace(judge, model=row["model"] or unnamed)
        verdicts, key = found.setdefault(judge, {}), question_id(row["question_id"])
        if key not in verdicts or verdicts[key].marks is None:
            verdicts[key] = _verdict_from(row)

    def order(judge: Judge) -> tuple[object, ...]:
        is_former = judge.model not in (None, changed.get(replace(judge, model=None).key))
        return judge.name, judge.endpoint, is_former, judge.key

    return {judge: found[judge] for judge in sorted(found, key=order)}


def latest_model(store: Store, judge: Judge | None) -> str | None:
    """The model that last gave marks under this judge's name; empty where its reply named none."""
    sql = "SELECT coalesce(model, '') FROM verdicts WHERE +judge = ? AND status = 'marked'"
    model: str | None = store.value(f"{sql} ORDER BY rowid DESC LIMIT 1", [judge.key if judge else ""])
    return model


def settling_judge(store: Store) -> Judge | None:
    """The one that `sync` last had settle unclear answers. Only its word counts, so none are mixed."""
    judge = default_judge(store, SETTLING)
    if judge and _has_changed_model(store, judge.key):
        return replace(judge, model=latest_model(store, judge))
    return judge


def has_marks_from(store: Store, judge: Judge, prompt: str, model: str) -> bool:
    sql = f"""
        SELECT 1 FROM verdicts v WHERE prompt = ? AND judge = ? AND status = 'marked'
        AND +coalesce(model, '') = ? AND {STANDING}
    """
    return bool(store.query(sql, [prompt, judge.key, model]))


def _has_changed_model(store: Store, judge_key: str) -> bool:
    end = "SELECT {}(coalesce(model, '')) FROM verdicts WHERE judge = :judge AND status = 'marked'"
    sql = f"SELECT ({end.format('min')}) != ({end.format('max')})"
    return bool(store.value(sql, {"judge": judge_key}))


def _verdict_from(row: dict[str, Any]) -> Verdict:
    marks = Marks(row["reference_mark"], row["answer_mark"]) if row["status"] == "marked" else None
    return Verdict(marks=marks, **{name: row[name] for name in _PLAIN_COLUMNS})


@dataclass(frozen=True)
class WrittenReference:
    subject: str
    text: str
    model: str
    raw: str
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None


def add_reference(store: Store, judge: Judge, reference: WrittenReference) -> None:
    """The first stands for good, whichever judge comes later, so that all marks are against one text."""
    with store.transaction():
        save_judge(store, judge)
        store.insert_new("written_references", vars(reference) | {"judge": judge.key})
        refresh_prompts(store, reference.subject)


def written_references(store: Store) -> list[tuple[Judge, WrittenReference]]:
    rows = store.query("SELECT * FROM written_references ORDER BY subject")
    judges, names = list_judges(store), [each.name for each in fields(WrittenReference)]
    return [(judges[row["judge"]], WrittenReference(**{name: row[name] for name in names})) for row in rows]


def correct_reference(store: Store, judge: Judge, old: WrittenReference, text: str | None) -> None:
    """None takes it away, to be written again. Either way, marks against the old text no longer count."""
    with store.transaction():
        if text:
            store.db.execute("UPDATE written_references SET text = ? WHERE subject = ?", [text, old.subject])
        else:
            store.db.execute("DELETE FROM written_references WHERE subject = ?", [old.subject])
            if old.cost_usd:
                add_charge(store, judge, Charge(old.subject, old.cost_usd, False, id=old.subject))
        refresh_prompts(store, old.subject)
