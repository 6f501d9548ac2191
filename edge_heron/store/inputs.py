"""Which pictures each run saw, and where its benchmark came from."""

from pydantic import TypeAdapter

from edge_heron.records.runs import RunInputs
from edge_heron.store.database import Store

_INPUTS = TypeAdapter(RunInputs)


def run_inputs(store: Store, run: str) -> RunInputs:
    rows = store.query("SELECT inputs FROM run_inputs WHERE run = ?", [run])
    return _INPUTS.validate_json(rows[0]["inputs"]) if rows else RunInputs()


def save_inputs(store: Store, run: str, inputs: RunInputs) -> None:
    in_order = RunInputs(inputs.folder, dict(sorted(inputs.pictures.items())), inputs.source)
    with store.transaction():
        text = _INPUTS.dump_json(in_order).decode()
        store.db.execute("INSERT OR REPLACE INTO run_inputs VALUES (?, ?)", [run, text])
