"""Running several models at several settings, to choose which to ship."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from filelock import FileLock, Timeout

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.benchmarks.load import load_benchmark
from edge_heron.device.hardware import Hardware, machine_name
from edge_heron.events import Confirm, Listener, Notice, ignore
from edge_heron.files.paths import data_dir
from edge_heron.jobs.child import JobStoppedError
from edge_heron.jobs.run import CALIBRATED
from edge_heron.jobs.sweep.drift import Answers, DriftMeter
from edge_heron.jobs.sweep.options import SweepOptions
from edge_heron.jobs.sweep.plan import Planner
from edge_heron.jobs.sweep.trial import Trials
from edge_heron.records.measurements import Drift
from edge_heron.records.questions import QuestionId, by_image
from edge_heron.records.sweeps import Candidate, SweepRecord
from edge_heron.reports.sweeps import Sweep, sweep_of
from edge_heron.runtime.llama.devices import require_device
from edge_heron.runtime.vision.embeddings import SharedEmbeddings
from edge_heron.store import measurements, runs
from edge_heron.store.connection import Store
from edge_heron.store.sweeps import save_sweep
from edge_heron.text.flags import as_flags
from edge_heron.text.quantities import counted
from edge_heron_convert.importance import calibration_set, image_checksum
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key
from edge_heron_models.precisions import UNQUANTIZED


@dataclass(frozen=True)
class SweepResult:
    sweep: Sweep
    unanswered: dict[QuestionId, str]
    """The questions that no candidate could answer, as when an image is missing, each with the cause."""


def sweep(
    sources: Sequence[str],
    benchmark: Benchmark,
    store: Store,
    options: SweepOptions,
    on_event: Listener = ignore,
    confirm: Confirm | None = None,
) -> SweepResult:
    """Every step is skipped where its result is already there, so the same call resumes it."""
    require_device(Hardware(options.model.device, options.model.threads))
    options = replace(options, run=replace(options.run, decoding=benchmark.decoding(options.run.decoding)))
    if all(question.is_unlabelled for question in benchmark.questions[: options.run.limit]):
        raise EdgeHeronError(
            f"{benchmark.name} has no references to score against; fill in its table, or label its photos "
            "in the terminal UI"
        )
    calibration = None
    if options.calibrate:
        images = by_image(benchmark.questions[: options.run.limit])
        evaluated = {image_checksum(benchmark, name) for name in images}
        calibration = calibration_set(load_benchmark(options.calibrate, on_event), evaluated)
    planner = Planner(sources, options, calibration, on_event, confirm)
    tried: dict[object, Candidate] = {}  # two sources may come to the same run
    with _embeddings_folder() as folder:
        trials = Trials(store, benchmark, options, planner, SharedEmbeddings(folder), on_event, confirm)
        for candidate in map(trials.try_out, planner):
            tried.setdefault(candidate.run or candidate, candidate)
        candidates, unanswered = _on_the_same_questions(list(tried.values()), trials)
        if planner.errors and all(each.failure for each in candidates):
            raise planner.errors[0]
        drifted = _with_drift([each for each in candidates if each.run in trials.summaries], trials)
    record = SweepRecord(
        benchmark=benchmark.name,
        candidates=_told_apart([drifted.get(each.run, each) for each in candidates]),
        max_kl=options.max_kl,
        max_memory=options.model.max_memory,
        max_latency=options.max_latency,
        machine=machine_name(),
        min_score=options.min_score,
        prefer=options.prefer,
        questions=tuple(question.id for question in trials.questions) if options.run.limit else None,
        date=date.today().isoformat(),
    )
    save_sweep(store, record)
    return SweepResult(sweep_of(store, record), unanswered)


def _on_the_same_questions(
    candidates: list[Candidate], trials: Trials
) -> tuple[list[Candidate], dict[QuestionId, str]]:
    """One that cannot answer what another can has failed. Beside them, what none could answer, and why."""
    lost = {}
    for run, summary in trials.summaries.items():
        held = runs.answer_texts(trials.store, run)  # JSON that was cut off is there, and counts as wrong
        causes = summary.failures | summary.unsupported
        lost[run] = {key: why for key, why in causes.items() if key not in held and why != CALIBRATED}
    first = next(iter(lost.values()), {})
    by_all = {key: why for key, why in first.items() if all(key in each for each in lost.values())}

    def checked(candidate: Candidate) -> Candidate:
        own = {key: why for key, why in lost.get(candidate.run, {}).items() if key not in by_all}
        if not own:
            return candidate
        key, why = next(iter(own.items()))
        failure = (
            f"it could not answer {counted(len(own), 'question')} that others did; question {key}: {why}"
        )
        return replace(candidate, failure=as_flags(failure))

    return list(map(checked, candidates)), by_all


def _answers_of(candidate: Candidate, trials: Trials) -> Answers:
    held = runs.run_answers(trials.store, candidate.run)
    asked = (question.id for question in trials.questions if question.id in held)
    return {key: made.token_ids or () for key in asked if (made := held[key].generated)}


def _with_drift(candidates: list[Candidate], trials: Trials) -> dict[str, Candidate]:
    """By run. Drift belongs to the weights, so it is measured under one prompt. Each run keeps it too."""
    options = trials.options
    setups = {each.run: trials.planner.setup_of(each) for each in candidates}
    references = {run: trials.planner.most_precise(setup.weights) for run, setup in setups.items()}
    found = {each.run: replace(each, reference=references[each.run].quant) for each in candidates}
    groups: dict[tuple[str, str], list[Candidate]] = {}
    for each in candidates:
        groups.setdefault((references[each.run].fingerprint, each.setting), []).append(each)
    limits = (options.max_kl, options.model.max_memory)
    key = content_key(list(setups), options.run.limit, limits)
    for group in groups.values():
        reference = references[group[0].run]
        others = {setups[each.run].weights.fingerprint: setups[each.run].weights for each in group}
        if reference.quant not in UNQUANTIZED:  # its distance from itself says nothing of its drift
            others = {name: each for name, each in others.items() if each.quant != reference.quant}
        first = next((each for each in group if _answers_of(each, trials)), None)
        if not (others and first):
            continue
        meter = DriftMeter(
            trials.benchmark, options.decoding_for(first.prompt), trials.shared, trials.on_event
        )
        setup = setups[first.run]
        try:
            drifts = meter.measure(reference, others, setup.model, _answers_of(first, trials), setup.notes)
        except JobStoppedError:
            raise
        except EdgeHeronError as error:
            trials.on_event(Notice(f"The drift of {first.model} could not be measured: {error}"))
            continue
        for run in (each.run for each in group):
            if drift := drifts.get(setups[run].weights.fingerprint):
                found[run] = replace(found[run], mean_kl=drift.mean_kl, top1_agreement=drift.top1_agreement)
                figures = (drift.mean_kl, drift.top1_agreement, drift.tokens, reference.quant)
                measurements.save_drift(trials.store, run, Drift(*figures, *limits, key, found[run].refusal))
    return found


def _told_apart(candidates: list[Candidate]) -> tuple[Candidate, ...]:
    """Two models may have one name, as a checkpoint and its retrained copy do."""
    counts = Counter[object]()
    renamed = []
    for each in candidates:
        counts[key := (*each.variant, each.quant, each.calibrated)] += 1
        renamed.append(each if counts[key] == 1 else replace(each, model=f"{each.model} ({counts[key]})"))
    return tuple(renamed)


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
