"""A sweep's candidates, with the figures and scores that their runs have now."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

from edge_heron.files.stamps import has_other_weights
from edge_heron.records.sweeps import Entrant, SweepRecord
from edge_heron.reports.leaderboard import RunReport
from edge_heron.scoring.intervals import Interval
from edge_heron.text.flags import as_flags
from edge_heron.text.language import tr
from edge_heron.text.sizes import size_text


@dataclass(frozen=True)
class Candidate:
    run: str
    quant: str
    bytes: int
    peak_memory_bytes: int | None
    seconds_per_answer: float | None
    """With an image's questions batched, as `tokens_per_s` and `joules_per_answer` are."""
    tokens_per_s: float | None
    joules_per_answer: float | None
    mean_kl: float | None
    top1_agreement: float | None
    score: float | None
    interval: Interval | None
    excluded: str | None
    """Why it is outside the limits."""
    name: str
    """What tells it from the sweep's other candidates."""
    model: str
    setting: str
    path: str | None
    serve: str | None
    """The command that serves it as it was measured."""
    licence: str | None
    latency_s: float | None
    """The median for one question on a new image, alone, with the model loaded."""
    latency_p95_s: float | None
    first_token_s: float | None
    first_token_p95_s: float | None
    cold_start_s: float | None
    beaten_by: str | None = None
    """One that is at least as good on every count, and better on some."""


def candidate_of(
    record: SweepRecord, entrant: Entrant, live: RunReport | None, scored: RunReport | None
) -> Candidate:
    latency = entrant.latency
    # A sweep that timed it recorded its figures too. The run's own may since be for other conditions.
    device, speed = (live.device, live.speed) if live and not latency else (None, None)
    peak = (
        device.peak_memory_bytes
        if device
        else entrant.peak_memory_bytes or (latency.peak_memory_bytes if latency else None)
    )
    path = None if has_other_weights(entrant.path, entrant.stamp) else entrant.path
    excluded = entrant.refusal
    if not excluded and peak and record.max_memory and peak > record.max_memory:
        excluded = as_flags(tr("it used {size}, more than `max_memory`", size=size_text(peak)))
    if not excluded and latency and record.max_latency and latency.answer_s > record.max_latency:
        excluded = as_flags(
            tr("it took {s:.3g} s for a question, more than `max_latency`", s=latency.answer_s)
        )
    several = len({other.model for other in record.entrants}) > 1
    settings = len({other.setting for other in record.entrants}) > 1
    return Candidate(
        run=entrant.run,
        quant=entrant.quant,
        bytes=entrant.bytes,
        peak_memory_bytes=peak,
        seconds_per_answer=speed.seconds_per_answer if speed else entrant.seconds_per_answer,
        tokens_per_s=speed.tokens_per_s if speed else entrant.tokens_per_s,
        joules_per_answer=device.joules_per_answer if device else entrant.joules_per_answer,
        mean_kl=entrant.mean_kl,
        top1_agreement=entrant.top1_agreement,
        score=scored.score if scored else None,
        interval=scored.score_interval if scored else None,
        excluded=excluded,
        name=" ".join(filter(None, (entrant.model * several, entrant.quant, entrant.setting * settings))),
        model=entrant.model,
        setting=entrant.setting,
        path=path,
        serve=path and shlex.join(["edge-heron", "serve", "--model", path, *entrant.flags]),
        licence=entrant.licence,
        latency_s=latency.answer_s if latency else None,
        latency_p95_s=latency.answer_p95_s if latency else None,
        first_token_s=latency.first_token_s if latency else None,
        first_token_p95_s=latency.first_token_p95_s if latency else None,
        cold_start_s=latency.cold_start_s if latency else None,
    )


def with_beaten_marked(candidates: Sequence[Candidate]) -> list[Candidate]:
    return [
        replace(c, beaten_by=next((o.name for o in candidates if _beats(o, c)), None)) for c in candidates
    ]


def _beats(ours: Candidate, theirs: Candidate) -> bool:
    """It takes a measure of quality: a score, or within one model and image setting the drift."""
    quality = [(theirs.score, ours.score)]
    if (ours.model, ours.setting) == (theirs.model, theirs.setting):
        quality.append((ours.mean_kl, theirs.mean_kl))
    costs = ("bytes", "peak_memory_bytes", "latency_s", "joules_per_answer")
    pairs = [*quality, *((getattr(ours, name), getattr(theirs, name)) for name in costs)]
    if all(None in pair for pair in quality) or any((a is None) != (b is None) for a, b in pairs):
        return False
    known = [(a, b) for a, b in pairs if a is not None and b is not None]
    return all(a <= b for a, b in known) and any(a < b for a, b in known)
