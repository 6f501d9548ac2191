"""A sweep's table, and which of its quantizations to ship."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from edge_heron.records.measurements import Drift
from edge_heron.reports.comparing import compare
from edge_heron.reports.leaderboard import RunReport
from edge_heron.scoring.intervals import Interval
from edge_heron.store.database import Store
from edge_heron.text.sizes import size_text


@dataclass(frozen=True)
class Candidate:
    run: str
    quant: str
    bytes: int
    peak_memory_bytes: int | None
    seconds_per_answer: float | None
    tokens_per_s: float | None
    joules_per_answer: float | None
    mean_kl: float
    top1_agreement: float
    score: float | None
    interval: Interval | None
    excluded: str | None
    """Why it is outside the limits."""


@dataclass(frozen=True)
class Sweep:
    """The keys of `sweep --json`."""

    source: str
    benchmark: str
    reference: str
    judge: str | None
    candidates: list[Candidate]
    """The largest first."""
    recommended: str | None
    reason: str


def sweeps(store: Store, reports: Sequence[RunReport]) -> dict[str, Sweep]:
    """By the key that each sweep left with its runs. Scores join as they are synced."""
    groups: dict[str, list[RunReport]] = {}
    drifts = {entry.name: drift for entry in reports if (drift := entry.drift_record)}
    for entry in (entry for entry in reports if entry.name in drifts):
        groups.setdefault(drifts[entry.name].sweep, []).append(entry)
    return {key: _sweep(store, entries, drifts) for key, entries in groups.items()}


def _sweep(store: Store, entries: list[RunReport], drifts: dict[str, Drift]) -> Sweep:
    judged: dict[str | None, list[RunReport]] = {}
    for entry in entries:
        if entry.answered and entry.judged == entry.answered and entry.average is not None:
            judged.setdefault(entry.judge_key, []).append(entry)
    scored = {entry.name: entry for entry in max(judged.values(), key=len, default=[])}
    by_run = {entry.name: entry for entry in entries}
    candidates = sorted(
        (_candidate(entry, drifts[name], scored.get(name)) for name, entry in by_run.items()),
        key=lambda c: -c.bytes,
    )
    first, drift = entries[0], drifts[entries[0].name]
    judge = next((entry.judge for entry in scored.values()), None)
    sweep = Sweep(first.model_info.source, first.benchmark, drift.reference, judge, candidates, None, "")
    return _recommend(store, sweep, drift.max_kl)


def _candidate(entry: RunReport, drift: Drift, scored: RunReport | None) -> Candidate:
    model, device, speed = entry.model_info, entry.device, entry.speed
    excluded = drift.refusal
    if not excluded and device and drift.max_memory and device.peak_memory_bytes > drift.max_memory:
        excluded = f"it used {size_text(device.peak_memory_bytes)}, more than --max-memory"
    return Candidate(
        run=entry.name,
        quant=model.quant or "",
        bytes=model.bytes or 0,
        peak_memory_bytes=device.peak_memory_bytes if device else None,
        seconds_per_answer=speed.seconds_per_answer if speed else None,
        tokens_per_s=speed.tokens_per_s if speed else None,
        joules_per_answer=device.joules_per_answer if device else None,
        mean_kl=drift.mean_kl,
        top1_agreement=drift.top1_agreement,
        score=scored.average if scored else None,
        interval=scored.average_interval if scored else None,
        excluded=excluded,
    )


def _recommend(store: Store, sweep: Sweep, max_kl: float) -> Sweep:
    """The smallest that stays close to the reference, and that scores no worse than the best."""
    fitting = [candidate for candidate in sweep.candidates if not candidate.excluded]
    if not fitting:
        return replace(sweep, reason="None fits the memory; add a smaller quantization to --quant.")
    close = [candidate for candidate in fitting if candidate.mean_kl <= max_kl]
    if not close:
        choice = min(fitting, key=lambda candidate: candidate.mean_kl)
        reason = (
            f"It drifts least of those that fit, though its KL of {choice.mean_kl:.2g} is above the limit "
            f"of {max_kl:g}; try a higher precision, or --calibrate."
        )
        return replace(sweep, recommended=choice.quant, reason=reason)
    best = max((c for c in fitting if c.score is not None), key=lambda c: c.score or 0, default=None)

    def outscored(candidate: Candidate) -> bool:
        if best is None or candidate is best or candidate.score is None:
            return False
        return any(
            pair.higher == best.run for pair in compare(store, [best.run, candidate.run], sweep.judge).pairs
        )

    choice = next((candidate for candidate in reversed(close) if not outscored(candidate)), best or close[0])
    if choice not in close:
        reason = f"{sweep.judge} scores it above every one whose KL is within {max_kl:g}, beyond the noise."
        return replace(sweep, recommended=choice.quant, reason=reason)
    if best is None or choice.score is None:
        scores = "Scores are not in yet, and may change this: run edge-heron sync."
    else:
        scores = (
            "It scores highest." if choice is best else f"Its score is indistinguishable from {best.quant}'s."
        )
    passed = (
        f" Smaller ones score lower than {best.quant}, beyond the noise."
        if best and choice is not close[-1]
        else ""
    )
    reason = (
        f"It is the smallest that fits and keeps close to {sweep.reference} (KL {choice.mean_kl:.2g}, "
        f"limit {max_kl:g}). {scores}{passed}"
    )
    return replace(sweep, recommended=choice.quant, reason=reason)
