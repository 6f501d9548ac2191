"""Reference answers that a judge's model wrote, for questions that came without one."""

from dataclasses import dataclass, fields

from edge_heron.records.judges import Judge
from edge_heron.store.connection import Store
from edge_heron.store.judges import Charge, add_charge, list_judges, save_judge
from edge_heron.store.runs import refresh_prompts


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
