"""What the UI runs in a child process, beside the API's own functions."""

from collections.abc import Callable
from itertools import chain
from pathlib import Path

from edge_heron import api
from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.device.extras import require_serve
from edge_heron.events import Confirm, Failed, Listener
from edge_heron.jobs.child import inbox
from edge_heron.jobs.sweep.options import SweepOptions
from edge_heron.records.decoding import Decoding
from edge_heron.records.model import Model
from edge_heron.store.database import open_store
from edge_heron_tui.model_job import Introduced, JobEvent

Asked = tuple[str, str, Decoding]
"""An image's path, a question, and its settings."""


def keep_answering(
    model: Model, first: Asked, *, on_event: Callable[[JobEvent], None], confirm: Confirm | None
) -> None:
    from edge_heron.files.images import ImageError
    from edge_heron.jobs.ask import QuestionError

    with api.load(model, on_event=on_event, confirm=confirm) as loaded:
        on_event(Introduced(loaded.source_name))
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


def write_package(
    run: str, out: Path, db: Path, device: Model, lang: str, *, on_event: Listener, confirm: Confirm | None
) -> Path:
    from edge_heron.jobs.package.package import PackageOptions, package

    with open_store(db, on_event=on_event) as store:
        package(store, run, PackageOptions(out, lang=lang, device=device), on_event, confirm)
    return out


def serve_package(model: Model, *, on_event: Listener, confirm: Confirm | None) -> None:
    """On the usual port or, where that is taken, on a free one."""
    require_serve()
    from edge_heron.jobs.prepare import ModelSetup
    from edge_heron.jobs.serve.server import PortError, ServeOptions, serve

    setup = ModelSetup.of(model, {})
    try:
        serve(setup, ServeOptions(), on_event, confirm)
    except PortError:
        serve(setup, ServeOptions(port=0), on_event, confirm)
