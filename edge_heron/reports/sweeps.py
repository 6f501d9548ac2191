"""The sweeps in a cache, each with its decision. Scores join as they are synced."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from edge_heron.files.stamps import has_other_weights
from edge_heron.records.cards import Card
from edge_heron.records.sweeps import Candidate, SweepRecord
from edge_heron.reports.advice import Advice, setting_text
from edge_heron.reports.contest import Contest
from edge_heron.reports.decision import Goal, Outcome, beats, decide
from edge_heron.reports.leaderboard import RunReport, report, with_signs
from edge_heron.reports.results import run_results
from edge_heron.scoring.baseline import best_constant_answer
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

    name: str
    source: str
    benchmark: str
    reference: str
    """The quantization that drift is from. Where that differs between models, see each candidate's."""
    judge: str | None
    candidates: list[Candidate]
    """Model by model, the largest first."""
    prompts: list[str | None]
    """Prompt 1 comes first. None is the bare question."""
    questions: int
    """How many every score is on."""
    outcome: Outcome | None
    """None once a later sweep has measured other weights under these names."""
    passed: bool
    """The command's status is 0."""
    recommended: str | None
    """Its quantization."""
    reason: str
    recommended_run: str | None
    recommended_path: str | None
    evidence: list[str]
    """What it beat, and by how much."""
    remarks: list[str]
    machine: str | None
    card: Card

    @property
    def choice(self) -> Candidate | None:
        return next((c for c in self.candidates if c.run == self.recommended_run), None)


def sweeps(store: Store, reports: Sequence[RunReport]) -> dict[str, Sweep]:
    """Those that bear on `reports`, by name. Each is whole, or its advice would change with the view."""
    records = list_sweeps(store)
    found = {}
    for number, record in enumerate(records):
        if bears_on(record, reports):
            sweep = sweep_of(store, record, reports)
            is_old = any(_supersedes(store, later, record) for later in records[number + 1 :])
            found[record.name] = _superseded(sweep) if is_old else sweep
    return found


def bears_on(record: SweepRecord, reports: Sequence[RunReport]) -> bool:
    """A sweep in which nothing met the limits has no runs, and goes with its benchmark."""
    if ran := {candidate.run for candidate in record.candidates if candidate.run}:
        return any(entry.name in ran for entry in reports)
    return not reports or any(entry.benchmark == record.benchmark for entry in reports)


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


def _superseded(sweep: Sweep) -> Sweep:
    reason = tr("These are earlier weights. A later sweep has measured the models of these names again.")
    nothing: dict[str, Any] = dict.fromkeys(("outcome", "recommended", "recommended_run", "recommended_path"))
    return replace(
        sweep, **nothing, passed=False, reason=reason, evidence=[], card=Card(sweep.card.subject, reason)
    )


def advice_on(store: Store, record: SweepRecord, reports: Sequence[RunReport] = ()) -> Advice:
    held = {run.name: run.fingerprint for run in runs.list_runs(store)}
    names = {c.run for c in record.candidates if held.get(c.run) == c.fingerprint}
    entries = [entry for entry in reports if entry.name in names]
    if missing := sorted(names - {entry.name for entry in entries}):
        entries += report(store, missing, brief=True)
    scored = _under_one_judge(entries)
    live = {entry.name: entry for entry in entries} | scored
    current = [_as_it_is_now(record, c, live.get(c.run)) for c in _in_order(record)]
    contest = _contest(store, record, scored, [c.run for c in current if c.excluded])
    current = list(map(contest.with_score, current))
    fitting = [c for c in current if not c.excluded]
    candidates = [replace(c, beaten_by=next((o.name for o in fitting if beats(o, c)), None)) for c in current]
    by_rule = any(entry.by_rule for entry in scored.values())
    constant = best_constant_answer(contest.questions) if by_rule else None
    goal = Goal(record.max_kl, record.min_score, record.prefer, constant.score if constant else None)
    decision = decide(candidates, contest.between, goal)
    if decision.best and decision.best.run in live:
        live[decision.best.run] = with_signs(store, live[decision.best.run])
    return Advice(record, candidates, decision, contest, constant, live)


def sweep_of(store: Store, record: SweepRecord, reports: Sequence[RunReport] = ()) -> Sweep:
    advice = advice_on(store, record, reports)
    candidates, choice, outcome = list(advice.candidates), advice.decision.choice, advice.decision.outcome
    judge = next((advice.entries[run].judge for run in advice.contest.scores), None)
    card = advice.card(subject_of(advice))
    references = {c.reference for c in candidates if c.reference}
    machines = (entry.device.machine for entry in advice.entries.values() if entry.device)
    return Sweep(
        name=record.name,
        source=", ".join(dict.fromkeys(c.model for c in candidates)),
        benchmark=record.benchmark,
        reference=references.pop() if len(references) == 1 else REFERENCE_QUANT,
        judge=judge,
        candidates=candidates,
        prompts=_prompts(record),
        questions=len(advice.contest.questions),
        outcome=outcome,
        passed=bool(choice) or (outcome == "unscored" and record.min_score is None),
        recommended=choice.quant if choice else None,
        reason=" ".join(card.reasons),
        recommended_run=choice.run if choice else None,
        recommended_path=choice.path if choice else None,
        evidence=card.comparisons,
        remarks=list(_remarks(advice)),
        machine=record.machine or next(machines, None),
        card=card,
    )


def subject_of(advice: Advice) -> str:
    figures = {"benchmark": advice.record.benchmark, "n": len(advice.candidates)}
    entry = next((advice.entries[run] for run in advice.contest.scores), None)
    if entry is None:
        return tr("Benchmark: {benchmark}. Candidates: {n}.", **figures)
    if entry.by_rule:
        return tr("Benchmark: {benchmark}, scored against its reference answers. Candidates: {n}.", **figures)
    return tr("Benchmark: {benchmark}, marked by {judge}. Candidates: {n}.", **figures, judge=entry.judge)


def _prompts(record: SweepRecord) -> list[str | None]:
    return list(dict.fromkeys(candidate.prompt for candidate in record.candidates))


def _in_order(record: SweepRecord) -> list[Candidate]:
    models, prompts = list(dict.fromkeys(c.model for c in record.candidates)), _prompts(record)
    return sorted(
        record.candidates, key=lambda c: (models.index(c.model), c.setting, prompts.index(c.prompt), -c.bytes)
    )


def _contest(store: Store, record: SweepRecord, scored: Mapping[str, RunReport], out: list[str]) -> Contest:
    if not scored:
        return Contest([], {})
    questions = load_questions(store, next(iter(scored.values())).benchmark_key)
    results = {
        name: next(each for each in run_results(store, name, questions) if each.judge.key == entry.judge_key)
        for name, entry in scored.items()
    }
    wanted = None if record.questions is None else set(record.questions)
    asked = [q for q in next(iter(results.values())).questions if wanted is None or q.id in wanted]
    return Contest(asked, {name: each.scores for name, each in results.items()}, out)


def over_limit(candidate: Candidate, max_memory: int | None, max_latency: float | None) -> str | None:
    peak, seconds = candidate.peak_memory_bytes, candidate.latency_s
    if peak and max_memory and peak > max_memory:
        return tr(
            "It used {size}, and `max_memory` is {limit}.", size=size_text(peak), limit=size_text(max_memory)
        )
    if seconds and max_latency and seconds > max_latency:
        return tr(
            "It took {s:.3g} s for a question, and `max_latency` is {limit:g} s.",
            s=seconds,
            limit=max_latency,
        )
    return None


def _why_out(record: SweepRecord, candidate: Candidate, live: RunReport | None) -> str | None:
    if candidate.failure:
        return tr("It failed: {cause}", cause=candidate.failure)
    if candidate.refusal:
        return tr("It does not fit in memory: {cause}", cause=candidate.refusal)
    if candidate.run and live is None:
        return tr("Its run has been replaced or removed.")
    return over_limit(candidate, record.max_memory, record.max_latency)


def _as_it_is_now(record: SweepRecord, stored: Candidate, live: RunReport | None) -> Candidate:
    # A sweep that timed it recorded its figures too. The run's own may since be for other conditions.
    candidate = with_run_figures(stored, live) if live and stored.latency_s is None else stored
    prompts = _prompts(record)
    parts = (
        candidate.model if len({other.model for other in record.candidates}) > 1 else "",
        f"{candidate.quant}-calibrated" if candidate.calibrated else candidate.quant,
        setting_text(candidate.setting) if len({other.setting for other in record.candidates}) > 1 else "",
        tr("prompt {n}", n=prompts.index(candidate.prompt) + 1) if len(prompts) > 1 else "",
    )
    path = None if has_other_weights(candidate.path, candidate.stamp) else candidate.path
    excluded = _why_out(record, candidate, live)
    return replace(
        candidate,
        name=" ".join(filter(None, parts)),
        excluded=excluded and as_flags(excluded),
        path=path,
        serve=path and shlex.join(["edge-heron", "serve", "--model", path, *candidate.flags]),
    )


def with_run_figures(candidate: Candidate, run: RunReport) -> Candidate:
    figures: dict[str, Any] = {}
    if run.speed:
        figures.update(seconds_per_answer=run.speed.seconds_per_answer, tokens_per_s=run.speed.tokens_per_s)
    if run.device:
        figures.update(peak_memory_bytes=max(run.device.peak_memory_bytes, candidate.peak_memory_bytes or 0))
        figures.update(joules_per_answer=run.device.joules_per_answer)
    return replace(candidate, **figures)


def _remarks(advice: Advice) -> Iterator[str]:
    first = next((advice.entries[run] for run in advice.contest.scores), None)
    for candidate in advice.candidates:
        name, run = candidate.name, advice.entries.get(candidate.run)
        if run and run.withheld:
            yield tr("{run} has no scores: {why}", run=name, why=as_flags(run.withheld))
        elif run and first and (run.benchmark_key, run.pictures) != (first.benchmark_key, first.pictures):
            yield tr("{name} now answers another version of the benchmark; sweep again.", name=name)
        if candidate.stamp and not candidate.path:
            yield tr("The files of {name} have changed since they were measured; sweep again.", name=name)
    if noisy := [candidate for candidate in advice.candidates if candidate.timing_warning]:
        yield tr(
            "Warning: the timings of {name} are noisy: at one time, {why}.",
            name=tr(", ").join(candidate.name for candidate in noisy),
            why=noisy[0].timing_warning,
        )


def _under_one_judge(entries: Sequence[RunReport]) -> dict[str, RunReport]:
    """The judge that has scored most candidates, and then most answers. A few marks by hand come last."""
    groups: dict[object, list[RunReport]] = {}
    for entry in (entry for entry in entries if entry.judged):
        groups.setdefault((entry.benchmark_key, entry.pictures, entry.judge_key), []).append(entry)

    def weight(group: list[RunReport]) -> tuple[bool, int, int]:
        return all(e.whole or not e.by_hand for e in group), len(group), sum(e.judged for e in group)

    return {entry.name: entry for entry in max(groups.values(), key=weight, default=[])}
