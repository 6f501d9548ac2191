"""Reference answers that a judge's model wrote, for questions that came without one."""

from dataclasses import dataclass

from edge_heron.records.judges import Judge
from edge_heron.store.database import Store
from edge_heron.store.judges import save_judge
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
