"""From a sweep's measurements to its decision. The rules are in docs/sweeps.md, and the words in `card`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from edge_heron.records.sweeps import COLUMNS, Candidate, Preference
from edge_heron.reports.differences import Difference

Outcome = Literal[
    "ship", "best", "none fits", "no better than constant", "below minimum", "unproven", "unclear", "unscored"
]
Between = Callable[[Candidate, Candidate], Difference]
_LEAST_LATENCY_NOISE = 0.05
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Goal:
    max_kl: float
    min_score: float | None = None
    prefer: Preference | None = None
    constant_score: float | None = None
    """What one answer to every question would score."""


@dataclass(frozen=True)
class Decision:
    outcome: Outcome
    best: Candidate | None = None
    rival: Candidate | None = None
    """One that unclear answers could put ahead of `best`."""

    @property
    def choice(self) -> Candidate | None:
        return self.best if self.outcome in ("ship", "best") else None


def decide(candidates: Sequence[Candidate], between: Between, goal: Goal) -> Decision:
    """Their scores are all on the same questions, and `between` compares two of them."""
    fitting = [each for each in candidates if not each.excluded]
    if not fitting:
        return Decision("none fits")
    unbeaten = [each for each in fitting if not any(beats(other, each) for other in fitting)]
    scored = [each for each in fitting if each.score is not None]
    if not scored:
        if len({each.variant for each in fitting}) > 1:
            return Decision("unscored")
        return Decision("best" if goal.min_score is None else "unscored", _cheapest(unbeaten, goal))
    top = max((each for each in unbeaten if each in scored), key=_score)
    useful = [each for each in unbeaten if each in scored and _is_above(each.score, goal.constant_score)]
    if not useful:
        return Decision("no better than constant", top)
    proven = [each for each in useful if _reaches(each.score_at_least, goal.min_score)]
    best = _best(proven or useful, scored, between, goal)
    rivals = (each for each in scored if each.variant != best.variant and _has_unclear(best, each))
    rival = next((each for each in rivals if between(best, each).rests_on_unclear), None)
    is_complete = len(scored) == len(fitting)
    if goal.min_score is None:
        return Decision("unclear" if rival else "best", best, rival)
    if proven and is_complete:
        return Decision("ship", best, rival)
    if is_complete and not any(_reaches(each.score_at_most or each.score, goal.min_score) for each in scored):
        return Decision("below minimum", top)
    return Decision("unproven", best, rival)


def beats(ours: Candidate, theirs: Candidate) -> bool:
    """On every count. That takes a measure of quality: a score or, within one model, the drift."""
    quality = [(theirs.score, ours.score)]
    if ours.variant == theirs.variant:
        if ours.mean_kl is None and _score(ours) <= _score(theirs):  # nothing shows that it is as faithful
            return False
        quality.append((ours.mean_kl, theirs.mean_kl))
    costs = (name for name, column in COLUMNS.items() if column.is_cost)
    pairs = [*quality, *((getattr(ours, name), getattr(theirs, name)) for name in costs)]
    if all(None in pair for pair in quality) or any((a is None) != (b is None) for a, b in pairs):
        return False
    known = [(a, b) for a, b in pairs if a is not None and b is not None]
    return all(a <= b for a, b in known) and any(a < b for a, b in known)


def _best(pool: list[Candidate], scored: Sequence[Candidate], between: Between, goal: Goal) -> Candidate:
    """The cheapest of the best model's or, with a preference, of all. None may outscore it."""
    leader = max(pool, key=_score)
    leading = {each.variant for each in pool if _score(each) >= _score(leader) - _ROUNDING}
    tied = [each for each in pool if goal.prefer or each.variant in leading]
    while tied:
        pick = _cheapest(tied, goal)
        if not any(_score(each) > _score(pick) and between(each, pick).higher == each.run for each in scored):
            return pick
        tied.remove(pick)
    return leader


def _cheapest(candidates: Sequence[Candidate], goal: Goal) -> Candidate:
    variants = dict.fromkeys(each.variant for each in candidates)
    faithful = [
        each
        for variant in variants
        for each in _faithful([c for c in candidates if c.variant == variant], goal.max_kl)
    ]
    if goal.prefer == "memory" and (known := [each for each in faithful if each.peak_memory_bytes]):
        return min(known, key=lambda each: (each.peak_memory_bytes, each.bytes))
    if goal.prefer != "size" and (timed := [each for each in faithful if each.latency_s]):
        fastest = min(timed, key=lambda each: each.latency_s or 0)
        faithful = [each for each in timed if is_as_fast(each, fastest)]
    return min(faithful, key=lambda each: (each.bytes, -_score(each)))


def is_as_fast(ours: Candidate, theirs: Candidate) -> bool:
    """Or slower by no more than the noise in their timings."""
    if not (ours.latency_s and theirs.latency_s):
        return False
    noise = max(
        _LEAST_LATENCY_NOISE * theirs.latency_s, ours.latency_noise_s or 0, theirs.latency_noise_s or 0
    )
    return ours.latency_s - theirs.latency_s <= noise


def _faithful(quantizations: Sequence[Candidate], max_kl: float) -> list[Candidate]:
    """Drift that was not measured may be any amount. With no evidence, the most precise is safest."""
    measured = {each: each.mean_kl for each in quantizations if each.mean_kl is not None}
    if close := [each for each, kl in measured.items() if kl <= max_kl]:
        return close
    largest = max(quantizations, key=lambda each: each.bytes)
    return [min(measured, key=measured.__getitem__) if largest in measured else largest]


def _score(candidate: Candidate) -> float:
    return candidate.score or 0


def _is_above(score: float | None, constant: float | None) -> bool:
    return constant is None or (score or 0) > constant + _ROUNDING


def _reaches(score: float | None, least: float | None) -> bool:
    return score is not None and least is not None and score >= least


def _has_unclear(*candidates: Candidate) -> bool:
    return any((each.score_at_most or 0) > _score(each) + _ROUNDING for each in candidates)
