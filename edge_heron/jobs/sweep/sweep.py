"""Running one source at several quantizations, to choose which to ship."""

import math
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.benchmarks.load import load_benchmark
from edge_heron.device.hardware import Hardware
from edge_heron.events import Confirm, Event, Listener, Notice, Started, ignore
from edge_heron.files.paths import data_dir
from edge_heron.jobs.child import ChildJob
from edge_heron.jobs.prepare import open_model
from edge_heron.jobs.run import RunOptions, run_benchmark
from edge_heron.jobs.sweep import bundles
from edge_heron.jobs.sweep.drift import measure_drift
from edge_heron.records.measurements import Drift
from edge_heron.records.model import Model
from edge_heron.records.questions import by_image
from edge_heron.reports.leaderboard import report
from edge_heron.reports.recommendation import Sweep, sweeps
from edge_heron.runtime.llama.devices import require_device
from edge_heron.runtime.planning import TooLargeError
from edge_heron.store import runs
from edge_heron.store.database import Store, open_store
from edge_heron.store.measurements import save_drift
from edge_heron.text.flags import as_flags
from edge_heron_convert.importance import calibration_set, image_checksum
from edge_heron_models.bundle import open_bundle
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key
from edge_heron_models.precisions import DEFAULT_MAX_KL, DEFAULT_SWEEP, DEFAULT_VISION, QUANTIZATIONS


@dataclass(frozen=True)
class SweepOptions:
    quants: tuple[str, ...] = DEFAULT_SWEEP
    vision: str = DEFAULT_VISION
    out: Path | None = None
    model: Model = field(default_factory=Model)
    """The device, memory and tiling of every run. Its name is not used."""
    run: RunOptions = field(default_factory=RunOptions)
    max_kl: float = DEFAULT_MAX_KL
    calibrate: str | None = None
    """A benchmark to gather an importance matrix on."""

    def __post_init__(self) -> None:
        if not self.quants or not set(self.quants) <= set(QUANTIZATIONS):
            raise EdgeHeronError(f"`quant` takes a list of {', '.join(QUANTIZATIONS)}")
        if not 0 <= self.max_kl < math.inf:
            raise EdgeHeronError("`max_kl` must be a number, 0 or more")


@dataclass(frozen=True)
class _Outcome:
    run: str
    refusal: str | None = None


def sweep(
    source: str,
    benchmark: Benchmark,
    store: Store,
    options: SweepOptions,
    on_event: Listener = ignore,
    confirm: Confirm | None = None,
) -> Sweep:
    """Every step is skipped where its result is already there, so the same call resumes it."""
    hardware = Hardware(options.model.device, options.model.threads)
    require_device(hardware)
    asked = benchmark.questions[: options.run.limit]
    evaluated = {image_checksum(benchmark, name) for name in by_image(asked)}
    calibration = (
        calibration_set(load_benchmark(options.calibrate, on_event), evaluated) if options.calibrate else None
    )
    place = Path(source).expanduser()
    folder = (
        options.out
        or data_dir()
        / "sweeps"
        / f"{place.resolve().name if place.is_dir() else place.name}-{options.vision}"
    )
    if not (folder / bundles.REFERENCE).exists():
        # Apart, so that PyTorch's memory is given back before anything is measured.
        smallest = min(options.quants, key=lambda name: QUANTIZATIONS[name].bits_per_weight)
        limits_here = replace(hardware, max_memory=options.model.max_memory)
        ChildJob(
            bundles.convert_reference,
            source,
            folder / bundles.REFERENCE,
            options.vision,
            smallest,
            limits_here,
        ).finish(on_event, confirm)
    reference = open_bundle(folder / bundles.REFERENCE)
    bundles.require_same_source(reference, source, options.vision)
    made, outcomes = {}, {}
    for quant in (name for name in QUANTIZATIONS if name in options.quants):  # the most precise first
        made[quant] = open_bundle(bundles.derive(reference, quant, folder, calibration, on_event))
        model = replace(options.model, name=made[quant].folder)
        outcomes[quant] = ChildJob(_run_one, model, benchmark, store.path, options.run).finish(on_event)
    if all(outcome.refusal for outcome in outcomes.values()):
        raise EdgeHeronError(f"none of {', '.join(outcomes)} fits: {outcomes[quant].refusal}")
    held = runs.run_answers(store, next(outcome.run for outcome in outcomes.values() if not outcome.refusal))
    answers = {q.id: answer.token_ids or () for q in asked if (answer := held[q.id].generated)}
    drifts = measure_drift(
        reference, made, benchmark, answers, hardware, options.model.tiling, folder / "drift.json", on_event
    )
    limits = {
        "reference": bundles.REFERENCE,
        "max_kl": options.max_kl,
        "max_memory": options.model.max_memory,
    }
    key = content_key([outcome.run for outcome in outcomes.values()], len(asked), limits)
    for quant, drift in drifts.items():
        figures = Drift(
            mean_kl=drift.mean_kl,
            top1_agreement=drift.top1_agreement,
            tokens=drift.tokens,
            reference=bundles.REFERENCE,
            max_kl=options.max_kl,
            max_memory=options.model.max_memory,
            sweep=key,
            refusal=outcomes[quant].refusal,
        )
        save_drift(store, outcomes[quant].run, figures)
    on_event(Notice(f"The bundles are in {folder}"))
    return sweeps(store, report(store))[key]


def _run_one(
    model: Model, benchmark: Benchmark, db: Path, options: RunOptions, on_event: Listener, confirm: Confirm
) -> _Outcome:
    started: list[str] = []

    def listen(event: Event) -> None:
        if isinstance(event, Started):
            started.append(event.run)
        on_event(event)

    try:
        with open_store(db) as store, closing(open_model(model, on_event, confirm)) as engine:
            summary = run_benchmark(store, engine, benchmark, options, listen)
    except TooLargeError as error:
        return _Outcome(started[0], as_flags(error.shortfall))
    for key, reason in summary.failures.items():
        raise EdgeHeronError(f"{len(summary.failures)} questions failed; question {key}: {reason}")
    return _Outcome(summary.name)
