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
from edge_heron.device.hardware import Hardware, hardware_for, machine_name
from edge_heron.events import Confirm, Event, Listener, Notice, Started, ignore
from edge_heron.files.paths import data_dir
from edge_heron.files.stamps import weights_stamp
from edge_heron.jobs.child import ChildJob
from edge_heron.jobs.prepare import open_model
from edge_heron.jobs.run import RunOptions, RunSummary, run_benchmark
from edge_heron.jobs.sweep import latency
from edge_heron.jobs.sweep.drift import Answers, DriftMeter
from edge_heron.jobs.sweep.options import SweepOptions
from edge_heron.jobs.sweep.plan import Planner
from edge_heron.records.measurements import Drift
from edge_heron.records.model import Model
from edge_heron.records.questions import by_image
from edge_heron.records.sweeps import Candidate, SweepRecord
from edge_heron.reports.leaderboard import report
from edge_heron.reports.reproduce import serve_options
from edge_heron.reports.sweeps import Sweep, sweep_of, with_run_figures
from edge_heron.runtime.llama.devices import require_device
from edge_heron.runtime.planning import TooLargeError
from edge_heron.runtime.vision.embeddings import SharedEmbeddings
from edge_heron.store import measurements, runs
from edge_heron.store.connection import Store
from edge_heron.store.database import open_store
from edge_heron.store.inputs import run_inputs
from edge_heron.store.sweeps import save_sweep
from edge_heron.text.flags import as_flags
from edge_heron_convert.importance import calibration_set, image_checksum
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key
from edge_heron_models.precisions import UNQUANTIZED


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
    options = replace(options, run=replace(options.run, decoding=benchmark.decoding(options.run.decoding)))
    calibration = None
    if options.calibrate:
        images = by_image(benchmark.questions[: options.run.limit])
        evaluated = {image_checksum(benchmark, name) for name in images}
        calibration = calibration_set(load_benchmark(options.calibrate, on_event), evaluated)
    planner = Planner(sources, options, calibration, on_event, confirm)
    tried: dict[object, Candidate] = {}  # two sources may come to the same run
    with _embeddings_folder() as folder:
        job = _Job(store, benchmark, options, planner, SharedEmbeddings(folder), on_event, confirm)
        for candidate in map(job.try_out, planner):
            key = candidate.run or (candidate.model, candidate.quant, candidate.setting)
            tried.setdefault(key, candidate)
        candidates = list(tried.values())
        if not any(map(job.answers_of, candidates)):
            names = ", ".join(f"{c.model} {c.quant}" if len(sources) > 1 else c.quant for c in candidates)
            raise EdgeHeronError(f"none of {names} fits: {candidates[-1].refusal}")
        drifted = job.with_drift([each for each in candidates if each.run])
    candidates = [drifted.get(each.run, each) for each in candidates]
    limits = (options.max_kl, options.model.max_memory, options.max_latency)
    record = SweepRecord(benchmark.name, _told_apart(candidates), *limits, machine_name())
    save_sweep(store, record)
    return sweep_of(store, record)


@dataclass(frozen=True)
class _Job:
    store: Store
    benchmark: Benchmark
    options: SweepOptions
    planner: Planner
    shared: SharedEmbeddings
    on_event: Listener
    confirm: Confirm | None

    def try_out(self, candidate: Candidate) -> Candidate:
        """Each step has its own process, so that its peak memory and its cold start are its own."""
        if candidate.refusal:
            return candidate
        model = self.planner.setup_of(candidate).model
        job = ChildJob(_run_one, model, self.benchmark, self.store.path, self.options.run, self.shared)
        summary, refusal = job.finish(self.on_event, self.confirm)
        if not summary.name:
            return replace(candidate, refusal=refusal, path=None)
        run = runs.require_run(self.store, summary.name)
        try:
            if not refusal:
                candidate = self._timed(candidate, model, summary)
        except TooLargeError as error:  # its answers are from when there was more memory
            refusal = as_flags(error.shortfall)
        return replace(
            with_run_figures(candidate, report(self.store, [run.name])[0]),
            refusal=refusal,
            run=run.name,
            fingerprint=run.fingerprint,
            bytes=run.model.bytes or 0,
            stamp=weights_stamp(Path(model.name)),
            flags=tuple(serve_options(model, run.decoding)),
        )

    def _timed(self, candidate: Candidate, model: Model, summary: RunSummary) -> Candidate:
        store, run = self.store, summary.name
        held = runs.answer_texts(store, run)
        answered = [q for q in self.benchmark.questions[: self.options.run.limit] if q.id in held]
        lost = summary.failures | summary.unsupported
        for key, reason in list(lost.items())[:1]:
            message = f"{len(lost)} questions failed in {run}; question {key}: {reason}"
            if not answered:
                raise EdgeHeronError(message)
            self.on_event(Notice(f"Warning: {message}"))
        questions = latency.sample_questions(answered)
        conditions = latency.conditions(model, questions, run_inputs(store, run).pictures)
        timed = earlier = measurements.load_latency(store, run)
        if not timed or timed.unsteady or timed.conditions != conditions:
            decoding = replace(runs.require_run(store, run).decoding, constrained=False)
            job = ChildJob(latency.measure_latency, model, self.benchmark, questions, conditions, decoding)
            timed = job.finish(self.on_event)
            measurements.save_latency(store, run, timed)
        if summary.answered or timed is not earlier:  # a run on shared embeddings never ran its encoder
            hardware = hardware_for(model).conditions()
            measurements.raise_peak_memory(store, run, hardware, timed.peak_memory_bytes)
        return replace(
            candidate,
            latency_s=timed.answer_s,
            latency_p95_s=timed.answer_p95_s,
            first_token_s=timed.first_token_s,
            first_token_p95_s=timed.first_token_p95_s,
            cold_start_s=timed.cold_start_s,
            peak_memory_bytes=timed.peak_memory_bytes,
            timing_warning=timed.unsteady,
        )

    def answers_of(self, candidate: Candidate) -> Answers:
        held = runs.run_answers(self.store, candidate.run)
        asked = (q.id for q in self.benchmark.questions[: self.options.run.limit] if q.id in held)
        return {key: made.token_ids or () for key in asked if (made := held[key].generated)}

    def with_drift(self, candidates: list[Candidate]) -> dict[str, Candidate]:
        """By run. Each run keeps its drift too."""
        setups = {each.run: self.planner.setup_of(each) for each in candidates}
        references = {run: self.planner.most_precise(setup.weights) for run, setup in setups.items()}
        found = {each.run: replace(each, reference=references[each.run].quant) for each in candidates}
        groups: dict[tuple[str, str], list[Candidate]] = {}
        for each in candidates:
            groups.setdefault((references[each.run].fingerprint, each.setting), []).append(each)
        meter = DriftMeter(self.benchmark, self.options.run.decoding, self.shared, self.on_event)
        limits = (self.options.max_kl, self.options.model.max_memory)
        key = content_key(list(setups), self.options.run.limit, limits)
        for group in groups.values():
            reference, first = references[group[0].run], setups[group[0].run]
            others = {each.run: setups[each.run].weights for each in group}
            if reference.quant not in UNQUANTIZED:  # its distance from itself says nothing of its drift
                others = {run: each for run, each in others.items() if each.quant != reference.quant}
            if not (others and (answers := next(filter(None, map(self.answers_of, group)), None))):
                continue
            for run, drift in meter.measure(reference, others, first.model, answers, first.notes).items():
                found[run] = replace(found[run], mean_kl=drift.mean_kl, top1_agreement=drift.top1_agreement)
                figures = (drift.mean_kl, drift.top1_agreement, drift.tokens, reference.quant)
                measurements.save_drift(self.store, run, Drift(*figures, *limits, key, found[run].refusal))
        return found


def _told_apart(candidates: list[Candidate]) -> tuple[Candidate, ...]:
    """Two models may have one name, as a checkpoint and its retrained copy do."""
    counts = Counter[object]()
    renamed = []
    for each in candidates:
        counts[key := (each.model, each.quant, each.setting, each.calibrated)] += 1
        renamed.append(each if counts[key] == 1 else replace(each, model=f"{each.model} ({counts[key]})"))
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
