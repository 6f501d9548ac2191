"""The Python API: the main job as five functions. See docs/python.md.

Each raises EdgeHeronError for a failure that the caller can act on, and prints nothing.
"""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from edge_heron.answers import Answer, Decoding
from edge_heron.benchmarks.catalogue import DEFAULT_BENCHMARK
from edge_heron.events import Confirm, Listener, ignore
from edge_heron.extras import require_convert
from edge_heron.model_choice import Model
from edge_heron.paths import default_cache
from edge_heron_models.catalogue import DEFAULT_MODEL
from edge_heron_models.errors import EdgeHeronError, OfflineError
from edge_heron_models.precisions import DEFAULT_VISION

if TYPE_CHECKING:
    from edge_heron.reports.leaderboard import RunReport
    from edge_heron.runner import RunSummary
    from edge_heron.sync.options import SyncSummary
    from edge_heron_models.manifest import Manifest

__all__ = ["EdgeHeronError", "Model", "OfflineError", "ask", "convert", "report", "run", "sync"]


def convert(
    source: str | Path,
    out: str | Path,
    *,
    quant: str | None = None,
    vision: str = DEFAULT_VISION,
    force: bool = False,
    check: bool = True,
    calibrate: str | Path | None = None,
    on_event: Listener = ignore,
    confirm: Confirm | None = None,
) -> "Manifest":
    """Turn a checkpoint (a folder, a hub name or a catalogue name) into a bundle at `out`."""
    require_convert("convert")
    from edge_heron_convert.convert import ConvertOptions, convert

    return convert(
        source,
        Path(out).expanduser(),
        ConvertOptions(quant, vision, force, check, calibrate),
        on_event,
        confirm,
    )


def ask(
    model: Model | str | Path,
    image: str | Path,
    question: str,
    *,
    max_new_tokens: int | None = None,
    no_repeat_ngram: int = 0,
    on_event: Listener = ignore,
    confirm: Confirm | None = None,
) -> Answer:
    """Answer one question. The text streams to `on_event`, and nothing is cached."""
    from edge_heron.asking import ask_one
    from edge_heron.files.images import read_image_file
    from edge_heron.model_names import open_engine
    from edge_heron.runtime.images import decode_image

    decoding = Decoding(max_new_tokens, no_repeat_ngram)
    picture = decode_image(read_image_file(Path(image).expanduser()), image)
    with closing(open_engine(_model(model), on_event, confirm)) as engine:
        return ask_one(engine, picture, question, decoding, on_event)


def run(
    model: Model | str | Path = DEFAULT_MODEL,
    bench: str | Path = DEFAULT_BENCHMARK,
    *,
    db: str | Path | None = None,
    images: str | Path | None = None,
    max_new_tokens: int | None = None,
    no_repeat_ngram: int = 0,
    on_event: Listener = ignore,
    confirm: Confirm | None = None,
    **options: Any,
) -> "RunSummary":
    """Answer what is not cached yet. `options` are the other fields of `RunOptions`, such as `name`."""
    from edge_heron.benchmarks.load import load_benchmark
    from edge_heron.model_names import open_engine
    from edge_heron.runner import RunOptions, run_benchmark
    from edge_heron.store.database import open_store

    chosen = RunOptions(decoding=Decoding(max_new_tokens, no_repeat_ngram), **options)
    benchmark = load_benchmark(bench, on_event, Path(images).expanduser() if images else True)
    # The cache first: a fault in it should show before a conversion that takes ten minutes.
    with open_store(_cache(db)) as store, closing(open_engine(_model(model), on_event, confirm)) as engine:
        return run_benchmark(store, engine, benchmark, chosen, on_event)


def sync(*, db: str | Path | None = None, on_event: Listener = ignore, **options: Any) -> "SyncSummary":
    """Judge what is pending. `options` are the fields of `SyncOptions`, such as `judge`."""
    from edge_heron.store.database import open_store
    from edge_heron.sync.job import sync
    from edge_heron.sync.options import SyncOptions

    with open_store(_cache(db), create=False) as store:
        return sync(store, SyncOptions(**options), on_event)


def report(*, db: str | Path | None = None) -> "list[RunReport]":
    """One entry for each run and judge."""
    from edge_heron.reports.leaderboard import report
    from edge_heron.store.database import open_store

    with open_store(_cache(db), create=False) as store:
        return report(store)


def _model(model: Model | str | Path) -> Model:
    return model if isinstance(model, Model) else Model(model)


def _cache(db: str | Path | None) -> Path:
    return default_cache() if db is None else Path(db).expanduser()
