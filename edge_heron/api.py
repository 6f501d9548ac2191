"""The Python API: the main job, and a model kept loaded. See docs/python.md.

Each raises EdgeHeronError for a failure that the caller can act on, and prints nothing.
"""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from edge_heron.benchmarks.catalogue import DEFAULT_BENCHMARK
from edge_heron.device.extras import require_convert
from edge_heron.events import Confirm, Listener, ignore
from edge_heron.files.paths import default_cache
from edge_heron.jobs.sync.options import DEFAULT_MAX_COST
from edge_heron.records.answers import Answer
from edge_heron.records.decoding import TYPES, Decoding, Job, settings_of
from edge_heron.records.model import Model
from edge_heron_models.catalogue import DEFAULT_MODEL
from edge_heron_models.errors import EdgeHeronError, OfflineError
from edge_heron_models.precisions import AUTO_VISION

if TYPE_CHECKING:
    from edge_heron.files.image_decoding import GivenImages
    from edge_heron.jobs.ask import LoadedModel
    from edge_heron.jobs.run import RunSummary
    from edge_heron.jobs.sync.options import SyncSummary
    from edge_heron.reports.leaderboard import RunReport
    from edge_heron_models.manifest import Manifest

__all__ = ["EdgeHeronError", "Model", "OfflineError", "ask", "convert", "load", "report", "run", "sync"]
_P = ParamSpec("_P")
_T = TypeVar("_T")


def _takes_settings(job: Job) -> Callable[[Callable[_P, _T]], Callable[_P, _T]]:
    """Spells a function's `**settings` out as the job's keywords, for `help` and for a mistyped one."""

    def decorate(function: Callable[_P, _T]) -> Callable[_P, _T]:
        *own, _ = inspect.signature(function).parameters.values()
        keyword = functools.partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
        added = (keyword(n, default=getattr(Decoding, n), annotation=TYPES[n]) for n in settings_of(job))
        signature = inspect.signature(function).replace(parameters=[*own, *added])

        @functools.wraps(function)
        def checked(*arguments: _P.args, **keywords: _P.kwargs) -> _T:
            signature.bind(*arguments, **keywords)
            return function(*arguments, **keywords)

        vars(checked)["__signature__"] = signature
        return checked

    return decorate


def convert(
    source: str | Path,
    out: str | Path,
    *,
    quant: str | None = None,
    vision: str = AUTO_VISION,
    force: bool = False,
    check: bool = True,
    calibrate: str | Path | None = None,
    base: str | Path | None = None,
    on_event: Listener = ignore,
    confirm: Confirm | None = None,
) -> "Manifest":
    """Turn a checkpoint or a LoRA adapter (a folder, or a hub or catalogue name) into a bundle at `out`."""
    require_convert("convert")
    from edge_heron.benchmarks.load import load_benchmark
    from edge_heron_convert.convert import ConvertOptions, convert

    calibration = load_benchmark(calibrate, on_event) if calibrate else None
    options = ConvertOptions(quant, vision, force, check, calibration, base=base)
    return convert(source, Path(out).expanduser(), options, on_event, confirm)


@_takes_settings("ask")
def ask(
    model: Model | str | Path,
    image: "GivenImages",
    question: str | None = None,
    *,
    on_event: Listener = ignore,
    confirm: Confirm | None = None,
    **settings: Any,
) -> Answer:
    """Answer one question. The text streams to `on_event`, and nothing is cached."""
    from edge_heron.files.image_decoding import open_images

    pictures = open_images(image)  # first, so that no model is downloaded for an image that cannot be used
    with load(model, on_event=on_event, confirm=confirm, **settings) as loaded:
        return loaded.ask(pictures, question, on_event=on_event)


@_takes_settings("ask")
def load(
    model: Model | str | Path = DEFAULT_MODEL,
    *,
    on_event: Listener = ignore,
    confirm: Confirm | None = None,
    **settings: Any,
) -> "LoadedModel":
    """A context manager that keeps the weights, from its first question on, and the last image's prefix."""
    from edge_heron.jobs.ask import LoadedModel
    from edge_heron.jobs.prepare import ModelSetup

    setup = ModelSetup.of(_model(model), settings)
    return LoadedModel(setup.open(on_event, confirm), setup.decoding, setup.package, on_event)


@_takes_settings("run")
def run(
    model: Model | str | Path = DEFAULT_MODEL,
    bench: str | Path = DEFAULT_BENCHMARK,
    *,
    db: str | Path | None = None,
    images: str | Path | None = None,
    encoding: str | None = None,
    scorer: str | None = None,
    columns: Mapping[str, str] | None = None,
    name: str | None = None,
    limit: int | None = None,
    sample: int | None = None,
    shard: tuple[int, int] = (1, 1),
    replace: bool = False,
    on_event: Listener = ignore,
    confirm: Confirm | None = None,
    **settings: Any,
) -> "RunSummary":
    """Answer what is not cached yet."""
    from edge_heron.benchmarks.load import load_benchmark
    from edge_heron.device.hardware import hardware_for
    from edge_heron.jobs.prepare import ModelSetup
    from edge_heron.jobs.run import RunOptions, run_benchmark
    from edge_heron.store.database import open_store

    setup = ModelSetup.of(_model(model), settings)
    model = setup.model
    weights = None if model.base_url else Path(model.name).expanduser()
    chosen = RunOptions(name, limit, setup.decoding, replace, shard, hardware_for(model), weights)
    folder = Path(images).expanduser() if images else True
    benchmark = load_benchmark(
        bench, on_event, folder, encoding, scorer=scorer, columns=columns, sample=sample, confirm=confirm
    )
    # The cache first: a fault in it should show before a conversion that takes ten minutes.
    with (
        open_store(_cache(db), on_event=on_event) as store,
        closing(setup.open(on_event, confirm)) as engine,
    ):
        return run_benchmark(store, engine, benchmark, chosen, on_event)


def sync(
    *,
    db: str | Path | None = None,
    judge: str | None = None,
    base_url: str | None = None,
    azure: bool = False,
    api_key_env: str | None = None,
    preset: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    price: tuple[float, float] | None = None,
    max_cost: float = DEFAULT_MAX_COST,
    runs: Sequence[str] = (),
    rules: str | Path | None = None,
    batch: bool = False,
    abandon_batches: bool = False,
    retry_failed: bool = False,
    concurrency: int = 4,
    timeout_s: float | None = None,
    unclear: bool = False,
    on_event: Listener = ignore,
    confirm: Confirm | None = None,
) -> "SyncSummary":
    """Judge what is pending. The keywords are the flags of the `sync` command."""
    from edge_heron.jobs.sync.job import sync
    from edge_heron.jobs.sync.options import SyncOptions
    from edge_heron.store.database import open_store

    options = SyncOptions(
        judge=judge,
        base_url=base_url,
        azure=azure,
        api_key_env=api_key_env,
        preset=preset,
        parameters=parameters or {},
        price=price,
        max_cost=max_cost,
        runs=tuple(runs),
        rules=rules,
        batch=batch,
        abandon_batches=abandon_batches,
        retry_failed=retry_failed,
        concurrency=concurrency,
        timeout_s=timeout_s,
        unclear=unclear,
    )
    with open_store(_cache(db), create=False, on_event=on_event) as store:
        return sync(store, options, on_event, confirm)


def report(*, db: str | Path | None = None, precision: float = 95) -> "list[RunReport]":
    """One entry for each run and judge, as the benchmarks' files are now."""
    from edge_heron.reports.leaderboard import report
    from edge_heron.store.database import open_store

    with open_store(_cache(db), create=False) as store:
        return report(store, precision=precision)


def _model(model: Model | str | Path) -> Model:
    return model if isinstance(model, Model) else Model(model)


def _cache(db: str | Path | None) -> Path:
    return default_cache() if db is None else Path(db).expanduser()
