"""Trying one candidate: its latency and memory and then, if those are within the limits, the benchmark."""

from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.device.hardware import hardware_for
from edge_heron.events import Confirm, Listener, Notice
from edge_heron.files.stamps import weights_stamp
from edge_heron.jobs.child import ChildJob, JobStoppedError
from edge_heron.jobs.prepare import open_model
from edge_heron.jobs.run import RunOptions, RunSummary, run_benchmark
from edge_heron.jobs.sweep import latency
from edge_heron.jobs.sweep.options import SweepOptions
from edge_heron.jobs.sweep.plan import Planner, Setup
from edge_heron.records.decoding import Decoding
from edge_heron.records.measurements import Latency
from edge_heron.records.model import Model
from edge_heron.records.questions import Question
from edge_heron.records.sweeps import Candidate
from edge_heron.reports.leaderboard import report
from edge_heron.reports.reproduce import serve_options
from edge_heron.reports.sweeps import over_limit, with_run_figures
from edge_heron.runtime.planning import TooLargeError
from edge_heron.runtime.vision.embeddings import SharedEmbeddings
from edge_heron.store import measurements, runs
from edge_heron.store.connection import Store
from edge_heron.store.database import open_store
from edge_heron.store.inputs import current_pictures
from edge_heron.text.flags import as_flags
from edge_heron_models.errors import EdgeHeronError, one_line


@dataclass(frozen=True)
class Trials:
    store: Store
    benchmark: Benchmark
    options: SweepOptions
    planner: Planner
    shared: SharedEmbeddings
    on_event: Listener
    confirm: Confirm | None
    summaries: dict[str, RunSummary] = field(default_factory=dict)
    """By run."""

    @property
    def questions(self) -> tuple[Question, ...]:
        return self.benchmark.questions[: self.options.run.limit]

    def try_out(self, candidate: Candidate) -> Candidate:
        """Each step has its own process, so that its peak memory and its cold start are its own."""
        prompt = candidate.prompt and f"with the prompt {one_line(candidate.prompt, 60)!r}"
        label = " ".join(filter(None, (candidate.model, candidate.quant, candidate.setting, prompt)))
        try:
            if not (candidate.refusal or candidate.failure):
                candidate = self._measured(candidate, label)
        except JobStoppedError:
            raise
        except TooLargeError as error:
            candidate = replace(candidate, refusal=as_flags(error.shortfall))
        except EdgeHeronError as error:
            self.planner.errors.append(error)
            candidate = replace(candidate, failure=as_flags(str(error)))
        if cause := candidate.failure or candidate.refusal:
            self.on_event(Notice(f"{label} is out: {cause}"))
        return candidate

    def _measured(self, candidate: Candidate, label: str) -> Candidate:
        setup = self.planner.setup_of(candidate)
        model, decoding = setup.model, self.options.decoding_for(candidate.prompt)
        earlier_run, timed = self._timed(setup, decoding)
        candidate = replace(
            candidate,
            latency_s=timed.answer_s,
            latency_p95_s=timed.answer_p95_s,
            latency_noise_s=timed.noise_s,
            first_token_s=timed.first_token_s,
            first_token_p95_s=timed.first_token_p95_s,
            cold_start_s=timed.cold_start_s,
            peak_memory_bytes=timed.peak_memory_bytes,
            timing_warning=timed.unsteady,
            stamp=weights_stamp(Path(model.name)),
            flags=tuple(serve_options(model, decoding)),
        )
        if why := over_limit(candidate, self.options.model.max_memory, self.options.max_latency):
            self.on_event(Notice(f"{label} does not go on to the benchmark. {why}"))
            return self._with_run(candidate, earlier_run) if earlier_run else candidate
        options = replace(self.options.run, decoding=decoding)
        job = ChildJob(_run_one, model, self.benchmark, self.store.path, options, self.shared)
        summary = job.finish(self.on_event, self.confirm)
        self.summaries[summary.name] = summary
        if summary.answered or timed != measurements.load_latency(self.store, summary.name):
            measurements.save_latency(self.store, summary.name, timed)
            # A run on shared embeddings never ran its encoder.
            hardware = hardware_for(model).conditions()
            measurements.raise_peak_memory(self.store, summary.name, hardware, timed.peak_memory_bytes)
        return self._with_run(candidate, summary.name)

    def _with_run(self, candidate: Candidate, name: str) -> Candidate:
        run = runs.require_run(self.store, name)
        measured = with_run_figures(candidate, report(self.store, [name], brief=True)[0])
        return replace(measured, run=name, fingerprint=run.fingerprint)

    @cached_property
    def _pictures(self) -> dict[str, str]:
        return current_pictures(self.store, self.benchmark, (i for q in self.questions for i in q.images))

    def _timed(self, setup: Setup, decoding: Decoding) -> tuple[str | None, Latency]:
        """Beside it, the run of an earlier sweep that timed the same candidate on this benchmark."""
        readable = [q for q in self.questions if all(image in self._pictures for image in q.images)]
        questions = latency.sample_questions(readable or self.questions)
        conditions = latency.conditions(
            setup.model, setup.weights.fingerprint, decoding, questions, self._pictures
        )
        name, timed = measurements.find_latency(self.store, conditions) or (None, None)
        if not timed or timed.unsteady:
            as_served = replace(decoding, constrained=False)
            job = ChildJob(
                latency.measure_latency, setup.model, self.benchmark, questions, conditions, as_served
            )
            timed = job.finish(self.on_event, self.confirm)
        is_ours = name and runs.require_run(self.store, name).benchmark == self.benchmark.key
        return name if is_ours else None, timed


def _run_one(
    model: Model,
    benchmark: Benchmark,
    db: Path,
    options: RunOptions,
    shared: SharedEmbeddings,
    on_event: Listener,
    confirm: Confirm,
) -> RunSummary:
    with (
        open_store(db, on_event=on_event) as store,
        closing(open_model(model, on_event, confirm, shared)) as engine,
    ):
        options = replace(options, shared=shared, hardware=hardware_for(model), weights=Path(model.name))
        return run_benchmark(store, engine, benchmark, options, on_event)
