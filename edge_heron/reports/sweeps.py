"""The sweeps in a cache, each with its recommendation. Scores join as they are synced."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from edge_heron.files.stamps import has_other_weights
from edge_heron.records.sweeps import COLUMNS, Candidate, SweepRecord
from edge_heron.reports.leaderboard import RunReport, report
from edge_heron.reports.recommendation import recommend
from edge_heron.reports.results import run_results
from edge_heron.store import runs
from edge_heron.store.connection import Store
from edge_heron.store.questions import load_questions
from edge_heron.store.sweeps import list_sweeps
from edge_heron.text.flags import as_flags
from edge_heron.text.language import tr
from edge_heron.text.quantities import size_text
from edge_heron_models.precisions import REFERENCE_QUANT


@dataclass(frozen=True)
class Sweep:
    """The keys of `sweep --json`."""

    source: str
    benchmark: str
    reference: str
    """The quantization that drift is from. Where that differs between models, see each candidate's."""
    judge: str | None
    candidates: list[Candidate]
    """Model by model, the largest first."""
    recommended: str | None
    """Its quantization."""
    reason: str
    recommended_run: str | None
    recommended_path: str | None
    evidence: list[str]
    """What the choice costs against the best, and how sure that is."""
    remarks: list[str]
    machine: str | None

    @property
    def choice(self) -> Candidate | None:
        return next((c for c in self.candidates if c.run == self.recommended_run), None)


def sweeps(store: Store, reports: Sequence[RunReport]) -> dict[str, Sweep]:
    """Those that have a run in `reports`, by key. Each is whole, or its advice would change with the view."""
    shown = {entry.name for entry in reports}
    records, found = list_sweeps(store), {}
    for number, record in enumerate(records):
        if any(candidate.run in shown for candidate in record.candidates):
            found[record.key] = sweep = sweep_of(store, record, reports)
            if any(_supersedes(store, later, record) for later in records[number + 1 :]):
                reason = tr(
                    "These are earlier weights. A later sweep has measured the models of these names again."
                )
                found[record.key] = replace(
                    sweep,
                    recommended=None,
                    recommended_run=None,
                    recommended_path=None,
                    reason=reason,
                    evidence=[],
                )
    return found


def _supersedes(store: Store, later: SweepRecord, record: SweepRecord) -> bool:
    """Whether it tried one of the same candidates with other weights."""

    def weights(sweep: SweepRecord) -> dict[object, str]:
        return {
            (sweep.benchmark, e.model, e.quant, e.setting, run.model.calibration): e.fingerprint
            for e in sweep.candidates
            if e.fingerprint and (run := runs.find_run(store, e.run))
        }

    now = weights(later)
    return any(now.get(candidate, then) != then for candidate, then in weights(record).items())


def sweep_of(store: Store, record: SweepRecord, reports: Sequence[RunReport] = ()) -> Sweep:
    held = {run.name: run.fingerprint for run in runs.list_runs(store)}
    names = {c.run for c in record.candidates if held.get(c.run) == c.fingerprint}
    entries = [entry for entry in reports if entry.name in names]
    if missing := sorted(names - {entry.name for entry in entries}):
        entries += report(store, missing)
    live = {entry.name: entry for entry in entries}
    scored = _under_one_judge(entries)
    models = list(dict.fromkeys(candidate.model for candidate in record.candidates))
    stored = sorted(record.candidates, key=lambda c: (models.index(c.model), c.setting, -c.bytes))
    current = [_as_it_is_now(record, c, live.get(c.run), scored.get(c.run)) for c in stored]
    candidates = [
        replace(c, beaten_by=next((o.name for o in current if _beats(o, c)), None)) for c in current
    ]
    first = next(iter(scored.values()), None)
    questions = load_questions(store, first.benchmark_key) if first else []
    results = {}
    for name, entry in scored.items():
        found = run_results(store, name, questions, runs.answer_texts(store, name))
        results[name] = next(each for each in found if each.judge.key == entry.judge_key)
    advice = recommend(candidates, results, record.max_kl)
    choice = advice.choice
    references = {c.reference for c in candidates if c.reference}
    return Sweep(
        source=", ".join(models),
        benchmark=record.benchmark,
        reference=references.pop() if len(references) == 1 else REFERENCE_QUANT,
        judge=first.judge if first else None,
        candidates=candidates,
        recommended=choice.quant if choice else None,
        reason=advice.reason,
        recommended_run=choice.run if choice else None,
        recommended_path=choice.path if choice else None,
        evidence=advice.evidence,
        remarks=list(_remarks(candidates, live, scored)),
        machine=record.machine or next((entry.device.machine for entry in entries if entry.device), None),
    )


def _as_it_is_now(
    record: SweepRecord, stored: Candidate, live: RunReport | None, scored: RunReport | None
) -> Candidate:
    # A sweep that timed it recorded its figures too. The run's own may since be for other conditions.
    candidate = with_run_figures(stored, live) if live and stored.latency_s is None else stored
    peak, latency_s = candidate.peak_memory_bytes, candidate.latency_s
    excluded = candidate.refusal
    if not excluded and peak and record.max_memory and peak > record.max_memory:
        excluded = as_flags(tr("it used {size}, more than `max_memory`", size=size_text(peak)))
    if not excluded and latency_s and record.max_latency and latency_s > record.max_latency:
        excluded = as_flags(tr("it took {s:.3g} s for a question, more than `max_latency`", s=latency_s))
    parts = (
        candidate.model if len({other.model for other in record.candidates}) > 1 else "",
        f"{candidate.quant}-calibrated" if candidate.calibrated else candidate.quant,
        candidate.setting if len({other.setting for other in record.candidates}) > 1 else "",
    )
    path = None if has_other_weights(candidate.path, candidate.stamp) else candidate.path
    return replace(
        candidate,
        name=" ".join(filter(None, parts)),
        score=scored.score if scored else None,
        interval=scored.score_interval if scored else None,
        excluded=excluded,
        path=path,
        serve=path and shlex.join(["edge-heron", "serve", "--model", path, *candidate.flags]),
    )


def with_run_figures(candidate: Candidate, run: RunReport) -> Candidate:
    figures: dict[str, Any] = {}
    if run.speed:
        figures.update(seconds_per_answer=run.speed.seconds_per_answer, tokens_per_s=run.speed.tokens_per_s)
    if run.device:
        figures.update(peak_memory_bytes=run.device.peak_memory_bytes)
        figures.update(joules_per_answer=run.device.joules_per_answer)
    return replace(candidate, **figures)


def _beats(ours: Candidate, theirs: Candidate) -> bool:
    """It takes a measure of quality: a score, or within one model and image setting the drift."""
    quality = [(theirs.score, ours.score)]
    if (ours.model, ours.setting) == (theirs.model, theirs.setting):
        quality.append((ours.mean_kl, theirs.mean_kl))
    costs = (name for name, column in COLUMNS.items() if column.is_cost)
    pairs = [*quality, *((getattr(ours, name), getattr(theirs, name)) for name in costs)]
    if all(None in pair for pair in quality) or any((a is None) != (b is None) for a, b in pairs):
        return False
    known = [(a, b) for a, b in pairs if a is not None and b is not None]
    return all(a <= b for a, b in known) and any(a < b for a, b in known)


def _remarks(
    candidates: Sequence[Candidate], live: Mapping[str, RunReport], scored: Mapping[str, RunReport]
) -> Iterator[str]:
    first = next(iter(scored.values()), None)
    for candidate in (each for each in candidates if each.run):
        name, run, own = candidate.name, live.get(candidate.run), scored.get(candidate.run)
        if run is None:
            yield tr("The run of {name} has been replaced or removed, so it has no score.", name=name)
        elif run.withheld:
            yield tr("{run} has no scores: {why}", run=name, why=as_flags(run.withheld))
        elif first and (run.benchmark_key, run.pictures) != (first.benchmark_key, first.pictures):
            yield tr("{name} now answers another version of the benchmark; sweep again.", name=name)
        elif own and not own.whole:
            yield tr(
                "{name} has scores for {n} of {all} questions.", name=name, n=own.judged, all=own.questions
            )
        if candidate.stamp and not candidate.path:
            yield tr("The files of {name} have changed since they were measured; sweep again.", name=name)
    if noisy := [candidate for candidate in candidates if candidate.timing_warning]:
        yield tr(
            "Warning: the timings of {name} are noisy: at one time, {why}.",
            name=", ".join(candidate.name for candidate in noisy),
            why=noisy[0].timing_warning,
        )


def _under_one_judge(entries: Sequence[RunReport]) -> dict[str, RunReport]:
    """The judge that has scored most candidates, and then most answers."""
    groups: dict[object, list[RunReport]] = {}
    for entry in (entry for entry in entries if entry.judged):
        groups.setdefault((entry.benchmark_key, entry.pictures, entry.judge_key), []).append(entry)
    most = max(groups.values(), key=lambda group: (len(group), sum(e.judged for e in group)), default=[])
    return {entry.name: entry for entry in most}
