"""What the UI runs in a child process, beside the API's own functions."""

from itertools import chain
from pathlib import Path

from edge_heron import api
from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.events import Confirm, Failed, Listener
from edge_heron.jobs.child import inbox
from edge_heron.jobs.sweep.options import SweepOptions
from edge_heron.records.decoding import Decoding
from edge_heron.records.model import Model
from edge_heron.store.database import open_store

Asked = tuple[str, str, Decoding]
"""An image's path, a question, and its settings."""


def keep_answering(model: Model, first: Asked, *, on_event: Listener, confirm: Confirm | None) -> None:
    from edge_heron.files.images import ImageError
    from edge_heron.jobs.ask import QuestionError

    with api.load(model, on_event=on_event, confirm=confirm) as loaded:
        for path, question, decoding in chain([first], inbox()):
            try:
                loaded.ask(path, question, on_event=on_event, **decoding.settings())
            except (ImageError, QuestionError) as error:
                on_event(Failed(0, str(error)))


def run_sweep(
    models: list[str],
    benchmark: Benchmark,
    db: Path,
    options: SweepOptions,
    *,
    on_event: Listener,
    confirm: Confirm | None,
) -> object:
    from edge_heron.jobs.sweep.sweep import sweep

    with open_store(db, on_event=on_event) as store:
        return sweep(models, benchmark, store, options, on_event, confirm)
