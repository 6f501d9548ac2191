"""Running several models at several settings, to choose which to ship."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.benchmarks.load import load_benchmark
from edge_heron.device.hardware import Hardware, hardware_for
from edge_heron.device.machine import machine_name
from edge_heron.events import Confirm, Event, Listener, Notice, Started, ignore
from edge_heron.files.paths import data_dir
from edge_heron.files.stamps import weights_stamp
from edge_heron.jobs.child import ChildJob
from edge_heron.jobs.prepare import open_model
from edge_heron.jobs.run import RunOptions, RunSummary, run_benchmark
from edge_heron.jobs.sweep import latency
from edge_heron.jobs.sweep.bundles import REFERENCE
from edge_heron.jobs.sweep.drift import Reference, measure_drift
from edge_heron.jobs.sweep.entries import Entries, Entry
from edge_heron.jobs.sweep.options import SweepOptions
from edge_heron.records.measurements import Drift, Latency
from edge_heron.records.model import Model
from edge_heron.records.questions import by_image
from edge_heron.records.sweeps import Entrant, SweepRecord
from edge_heron.reports.leaderboard import report
from edge_heron.reports.reproduce import as_options
from edge_heron.reports.sweeps import Sweep, sweep_of
from edge_heron.runtime.llama.devices import require_device
from edge_heron.runtime.planning import TooLargeError
from edge_heron.runtime.vision.shared import SharedEmbeddings
from edge_heron.store import measurements, runs
from edge_heron.store.connection import Store
from edge_heron.store.database import open_store
from edge_heron.store.inputs import run_inputs
from edge_heron.store.sweeps import save_sweep
from edge_heron.text.flags import as_flags
from edge_heron_convert.importance import calibration_set, image_checksum
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key


@dataclass(frozen=True)
class _Outcome:
    entry: Entry
    run: str
    refusal: str | None = None
    latency: Latency | None = None
    has_answers: bool = False


def sweep(
    sources: Sequence[str],
    benchmark: Benchmark,
    store: Store,
    options: SweepOptions,
    on_event: Listener = ignore,
    confirm: Confirm | None = None,
) -> Sweep:
    """Every step is skipped where its result is already there, so the same call resumes it."""
    require_device(Hardware(options.model.device, options.model.threads))
    calibration = None
    if options.calibrate:
        evaluated = {
            image_checksum(benchmark, name) for name in by_image(benchmark.questions[: options.run.limit])
        }
        calibration = calibration_set(load_benchmark(options.calibrate, on_event), evaluated)
    entries, outcomes = Entries(sources, options, calibration, on_event, confirm), dict[object, _Outcome]()
    with _embeddings_folder() as folder:
        job = _Job(store, benchmark, options, SharedEmbeddings(folder), on_event, confirm)
        for entry in entries:
            outcome = job.try_out(entry)
            outcomes.setdefault(outcome.run or (entry.label, entry.quant, entry.setting), outcome)
        tried = list(outcomes.values())
        if not any(outcome.has_answers for outcome in tried):
            names = ", ".join(f"{f'{o.entry.label} ' * (len(sources) > 1)}{o.entry.quant}" for o in tried)
            raise EdgeHeronError(f"none of {names} fits: {tried[-1].refusal}")
        return sweep_of(store, job.record(tried))


@dataclass(frozen=True)
class _Job:
    store: Store
    benchmark: Benchmark
    options: SweepOptions
    shared: SharedEmbeddings
    on_event: Listener
    confirm: Confirm | None

    def try_out(self, entry: Entry) -> _Outcome:
        """Each step has its own process, so that its peak memory and its cold start are its own."""
        if entry.refusal:
            return _Outcome(entry, "", entry.refusal)
        store, arguments = self.store, (entry.model, self.benchmark)
        job = ChildJob(_run_one, *arguments, store.path, self.options.run, self.shared)
        summary, refusal = job.finish(self.on_event, self.confirm)
        if refusal:
            return _Outcome(entry, summary.name, refusal)
        held, lost = runs.answer_texts(store, summary.name), summary.failures | summary.unsupported
        answered = [q for q in self.benchmark.questions[: self.options.run.limit] if q.id in held]
        for key, reason in list(lost.items())[:1]:
            message = f"{len(lost)} questions failed in {summary.name}; question {key}: {reason}"
            if not answered:
                raise EdgeHeronError(message)
            self.on_event(Notice(f"Warning: {message}"))
        questions, timed = latency.sample_questions(answered), measurements.load_latency(store, summary.name)
        held_timing = timed
        conditions = latency.conditions(entry.model, questions, run_inputs(store, summary.name).pictures)
        if not timed or timed.unsteady or timed.conditions != conditions:
            decoding = replace(runs.require_run(store, summary.name).decoding, constrained=False)
            timing = ChildJob(
                latency.measure_latency, *arguments, questions, conditions, decoding, self.shared
            )
            try:
                timed = timing.finish(self.on_event)
            except TooLargeError as error:  # its answers are from when there was more memory
                return _Outcome(entry, summary.name, as_flags(error.shortfall), has_answers=True)
            measurements.save_latency(store, summary.name, timed)
        if summary.answered or timed is not held_timing:  # a run on shared embeddings had no encoder
            hardware = hardware_for(entry.model).conditions()
            measurements.raise_peak_memory(store, summary.name, hardware, timed.peak_memory_bytes)
        return _Outcome(entry, summary.name, latency=timed, has_answers=True)

    def record(self, outcomes: list[_Outcome]) -> SweepRecord:
        options, drifts = self.options, self._drifts(outcomes)
        entrants = tuple(self._entrant(outcome, drifts.get(outcome.run)) for outcome in outcomes)
        entrants = _told_apart(entrants)
        limits = (options.max_kl, options.model.max_memory, options.max_latency)
        record = SweepRecord(self.benchmark.name, entrants, REFERENCE, *limits, machine_name())
        with self.store.transaction():
            for run, drift in drifts.items():
                measurements.save_drift(self.store, run, drift)
            save_sweep(self.store, record)
        return record

    def _drifts(self, outcomes: list[_Outcome]) -> dict[str, Drift]:
        options, groups, drifts = self.options, dict[tuple[Reference, str], list[_Outcome]](), {}
        asked = self.benchmark.questions[: options.run.limit]
        limits = {"reference": REFERENCE, "max_kl": options.max_kl, "max_memory": options.model.max_memory}
        key = content_key([outcome.run for outcome in outcomes], len(asked), limits)
        for outcome in outcomes:
            if outcome.entry.reference and outcome.run:
                groups.setdefault((outcome.entry.reference, outcome.entry.setting), []).append(outcome)
        for (reference, _), group in groups.items():
            if (first := next((outcome for outcome in group if outcome.has_answers), None)) is None:
                continue
            held = runs.run_answers(self.store, first.run)
            answers = {
                q.id: made.token_ids or () for q in asked if q.id in held and (made := held[q.id].generated)
            }
            models = {outcome.run: outcome.entry.model for outcome in group}
            found = measure_drift(
                reference, models, self.benchmark, answers, options.run.decoding, self.shared, self.on_event
            )
            for outcome in group:
                drift = found[outcome.run]
                figures = (drift.mean_kl, drift.top1_agreement, drift.tokens, REFERENCE, options.max_kl)
                drifts[outcome.run] = Drift(*figures, options.model.max_memory, key, outcome.refusal)
        return drifts

    def _entrant(self, outcome: _Outcome, drift: Drift | None) -> Entrant:
        entry, model = outcome.entry, outcome.entry.model
        entrant = Entrant(
            "", "", entry.label, entry.quant, 0, entry.setting, licence=entry.licence, refusal=outcome.refusal
        )
        if not outcome.run:
            return entrant
        run, figures = runs.require_run(self.store, outcome.run), report(self.store, [outcome.run])[0]
        device, speed = figures.device, figures.speed
        settings = {name: getattr(model, name) for name in ("max_image_tokens", "threads", "max_memory")}
        settings |= {"no_tiling": not model.tiling, "device": model.device != "auto" and model.device}
        settings |= run.decoding.settings() | {"constrained": False}
        return replace(
            entrant,
            run=run.name,
            fingerprint=run.fingerprint,
            bytes=run.model.bytes or 0,
            path=str(model.name),
            stamp=weights_stamp(Path(model.name)),
            flags=tuple(as_options({name: value for name, value in settings.items() if value})),
            mean_kl=drift.mean_kl if drift else None,
            top1_agreement=drift.top1_agreement if drift else None,
            latency=outcome.latency,
            peak_memory_bytes=device.peak_memory_bytes if device else None,
            seconds_per_answer=speed.seconds_per_answer if speed else None,
            tokens_per_s=speed.tokens_per_s if speed else None,
            joules_per_answer=device.joules_per_answer if device else None,
        )


def _told_apart(entrants: tuple[Entrant, ...]) -> tuple[Entrant, ...]:
    """Two models may have one name, as a checkpoint and its retrained copy do."""
    counts, renamed = Counter[tuple[str, str, str]](), []
    for entrant in entrants:
        counts[key := (entrant.model, entrant.quant, entrant.setting)] += 1
        renamed.append(
            entrant if counts[key] == 1 else replace(entrant, model=f"{entrant.model} ({counts[key]})")
        )
    return tuple(renamed)


def _run_one(
    model: Model,
    benchmark: Benchmark,
    db: Path,
    options: RunOptions,
    shared: SharedEmbeddings,
    on_event: Listener,
    confirm: Confirm,
) -> tuple[RunSummary, str | None]:
    """Beside the summary, why the model does not fit."""
    started = [""]

    def listen(event: Event) -> None:
        if isinstance(event, Started):
            started.append(event.run)
        on_event(event)

    try:
        with (
            open_store(db, on_event=on_event) as store,
            closing(open_model(model, on_event, confirm, shared)) as engine,
        ):
            options = replace(options, shared=shared, hardware=hardware_for(model), weights=Path(model.name))
            return run_benchmark(store, engine, benchmark, options, listen), None
    except TooLargeError as error:
        return RunSummary(started[-1], 0), as_flags(error.shortfall)


@contextmanager
def _embeddings_folder() -> Iterator[Path]:
    """Not in /tmp, which may itself be memory. What a killed sweep left behind goes first."""
    root = data_dir() / "sweeps"
    root.mkdir(parents=True, exist_ok=True)
    for left in root.glob(".embeddings-*/lock"):
        with suppress(Timeout, OSError), FileLock(left, timeout=0):
            shutil.rmtree(left.parent)
    with (
        tempfile.TemporaryDirectory(prefix=".embeddings-", dir=root) as folder,
        FileLock(Path(folder, "lock")),
    ):
        yield Path(folder)
