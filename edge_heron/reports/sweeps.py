"""The sweeps in a cache, each with its recommendation. Scores join as they are synced."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from edge_heron.files.stamps import has_other_weights
from edge_heron.records.sweeps import SweepRecord
from edge_heron.reports.candidates import Candidate, candidate_of, with_beaten_marked
from edge_heron.reports.leaderboard import RunReport, report
from edge_heron.reports.recommendation import recommend
from edge_heron.reports.results import run_results
from edge_heron.store import runs
from edge_heron.store.connection import Store
from edge_heron.store.questions import load_questions
from edge_heron.store.sweeps import list_sweeps
from edge_heron.text.flags import as_flags
from edge_heron.text.language import tr


@dataclass(frozen=True)
class Sweep:
    """The keys of `sweep --json`."""

    source: str
    benchmark: str
    reference: str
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
        if any(entrant.run in shown for entrant in record.entrants):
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
            for e in sweep.entrants
            if e.fingerprint and (run := runs.find_run(store, e.run))
        }

    now = weights(later)
    return any(now.get(candidate, then) != then for candidate, then in weights(record).items())


def sweep_of(store: Store, record: SweepRecord, reports: Sequence[RunReport] = ()) -> Sweep:
    held = {run.name: run.fingerprint for run in runs.list_runs(store)}
    names = {entrant.run for entrant in record.entrants if held.get(entrant.run) == entrant.fingerprint}
    entries = [entry for entry in reports if entry.name in names]
    if missing := sorted(names - {entry.name for entry in entries}):
        entries += report(store, missing)
    live, scored = {entry.name: entry for entry in entries}, _under_one_judge(entries)
    models = list(dict.fromkeys(entrant.model for entrant in record.entrants))
    entrants = sorted(record.entrants, key=lambda e: (models.index(e.model), e.setting, -e.bytes))
    candidates = with_beaten_marked(
        [candidate_of(record, e, live.get(e.run), scored.get(e.run)) for e in entrants]
    )
    first = next(iter(scored.values()), None)
    questions, results = load_questions(store, first.benchmark_key) if first else [], {}
    for name, entry in scored.items():
        found = run_results(store, name, questions, runs.answer_texts(store, name))
        results[name] = next(each for each in found if each.judge.key == entry.judge_key)
    advice, remarks = recommend(record, candidates, results), []
    unsteady: dict[str, str] = {}
    for entrant, candidate in zip(entrants, candidates, strict=True):
        if entrant.run and entrant.run not in live:
            remarks.append(
                tr("The run of {name} has been replaced or removed, so it has no score.", name=candidate.name)
            )
        elif entrant.run and (why := live[entrant.run].withheld):
            remarks.append(tr("{run} has no scores: {why}", run=candidate.name, why=as_flags(why)))
        elif (
            first
            and entrant.run
            and (live[entrant.run].benchmark_key, live[entrant.run].pictures)
            != (first.benchmark_key, first.pictures)
        ):
            remarks.append(
                tr("{name} now answers another version of the benchmark; sweep again.", name=candidate.name)
            )
        elif (own := scored.get(entrant.run)) and not own.whole:
            remarks.append(
                tr(
                    "{name} has scores for {n} of {all} questions.",
                    name=candidate.name,
                    n=own.judged,
                    all=own.questions,
                )
            )
        if has_other_weights(entrant.path, entrant.stamp):
            remarks.append(
                tr(
                    "The files of {name} have changed since they were measured; sweep again.",
                    name=candidate.name,
                )
            )
        if entrant.latency and entrant.latency.unsteady:
            unsteady[candidate.name] = entrant.latency.unsteady
    if unsteady:
        first_cause = next(iter(unsteady.values()))
        remarks.append(
            tr(
                "Warning: the timings of {name} are unsteady: at one time, {why}.",
                name=", ".join(unsteady),
                why=first_cause,
            )
        )
    choice = advice.choice
    return Sweep(
        source=", ".join(models),
        benchmark=record.benchmark,
        reference=record.reference,
        judge=first.judge if first else None,
        candidates=candidates,
        recommended=choice.quant if choice else None,
        reason=advice.reason,
        recommended_run=choice.run if choice else None,
        recommended_path=choice.path if choice else None,
        evidence=advice.evidence,
        remarks=remarks,
        machine=record.machine or next((entry.device.machine for entry in entries if entry.device), None),
    )


def _under_one_judge(entries: Sequence[RunReport]) -> dict[str, RunReport]:
    """The judge that has scored most candidates, and then most answers."""
    groups: dict[object, list[RunReport]] = {}
    for entry in (entry for entry in entries if entry.judged):
        groups.setdefault((entry.benchmark_key, entry.pictures, entry.judge_key), []).append(entry)
    most = max(groups.values(), key=lambda group: (len(group), sum(e.judged for e in group)), default=[])
    return {entry.name: entry for entry in most}
