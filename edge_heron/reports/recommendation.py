"""Which of a sweep's candidates to ship. See docs/sweeps.md."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from edge_heron.records.sweeps import Candidate
from edge_heron.reports.differences import CANNOT_TELL, Difference, difference
from edge_heron.reports.figures import extent_text, interval_text
from edge_heron.reports.results import Results
from edge_heron.text.language import tr
from edge_heron.text.quantities import counted
from edge_heron_models.precisions import REFERENCE_QUANT


@dataclass(frozen=True)
class Advice:
    choice: Candidate | None
    reason: str
    evidence: list[str] = field(default_factory=list)


class _Scores:
    """Candidates are compared in pairs, on the questions that both have scores for."""

    def __init__(self, candidates: Sequence[Candidate], results: Mapping[str, Results]) -> None:
        self._scored, self._pairs = set(results), dict[tuple[str, str], Difference]()
        for a, b in itertools.permutations([c.run for c in candidates if c.run in results], 2):
            self._pairs[a, b] = difference(results[a].questions, a, results[a].scores, b, results[b].scores)

    def has(self, candidate: Candidate) -> bool:
        return candidate.run in self._scored

    def between(self, a: Candidate, b: Candidate) -> Difference | None:
        return self._pairs.get((a.run, b.run))

    def outscores(self, a: Candidate, b: Candidate) -> bool:
        """Beyond the noise."""
        return (pair := self.between(a, b)) is not None and pair.higher == a.run

    def best(self, candidates: Sequence[Candidate]) -> Candidate | None:
        """The one that trails any other least. Of equals, the first."""

        def lead(ours: Candidate) -> float:
            pairs = filter(None, (self.between(ours, other) for other in candidates))
            return round(min((pair.gap or 0 for pair in pairs), default=0), 9)

        return max(filter(self.has, candidates), key=lead, default=None)


def recommend(candidates: Sequence[Candidate], results: Mapping[str, Results], max_kl: float) -> Advice:
    """Of the best-scoring model, the smallest candidate that drifts little and that no other outscores."""
    fitting, scores = [c for c in candidates if not c.excluded], _Scores(candidates, results)
    if not fitting:
        return Advice(
            None, tr("None is within the limits; add a smaller model or quantization, or raise them.")
        )
    unbeaten = [c for c in fitting if not any(scores.outscores(other, c) for other in fitting)]
    if not unbeaten:
        return Advice(
            None, tr("Their scores are on different questions, and contradict one another; sync the rest.")
        )
    by_size = sorted(unbeaten, key=lambda candidate: candidate.bytes)
    leader = scores.best(by_size)
    same_model = [
        c for c in by_size if leader is None or (c.model, c.setting) == (leader.model, leader.setting)
    ]
    for rival in (c for c in by_size if c not in same_model):
        if leader and (pair := scores.between(leader, rival)) and pair.rests_on_unclear:
            reason = tr(
                "Unclear answers could put either {a} or {b} ahead. "
                "Mark them, or run edge-heron sync --unclear.",
                a=leader.name,
                b=rival.name,
            )
            return Advice(None, reason)
    choice = _by_drift(same_model, max_kl)
    rivals = [candidate for candidate in fitting if candidate is not choice]
    sentences = [*_why(max_kl, choice, fitting, scores), *_standing(choice, rivals, scores)]
    return Advice(choice, " ".join(sentences), _evidence(choice, candidates, rivals, scores))


def _by_drift(by_size: Sequence[Candidate], max_kl: float) -> Candidate:
    """Drift that was not measured may be any amount. With no evidence, the most precise is safest."""
    if len({candidate.model for candidate in by_size}) > 1:  # no scores tell the models apart
        picks = [
            _by_drift([c for c in by_size if c.model == model], max_kl)
            for model in dict.fromkeys(c.model for c in by_size)
        ]
        return min(picks, key=lambda pick: (pick.mean_kl is not None and pick.mean_kl > max_kl, pick.bytes))
    measured = {candidate: candidate.mean_kl for candidate in by_size if candidate.mean_kl is not None}
    if close := [candidate for candidate, kl in measured.items() if kl <= max_kl]:
        return close[0]
    largest = max(by_size, key=lambda candidate: candidate.bytes)
    return min(measured, key=measured.__getitem__) if largest in measured else largest


def _why(limit: float, choice: Candidate, fitting: Sequence[Candidate], scores: _Scores) -> list[str]:
    same_model = [c for c in fitting if (c.model, c.setting) == (choice.model, choice.setting)]
    sentences = []
    kl = choice.mean_kl
    among = ""
    if len(same_model) < len(fitting):
        among = tr(" of {model}", model=f"{choice.model} {choice.setting}".rstrip())
        if not scores.has(choice):
            sentences.append(tr("With no scores, only size tells the models apart."))
    within = [c for c in same_model if c.mean_kl is not None and c.mean_kl <= limit]
    beaten = [c for c in within if any(scores.outscores(other, c) for other in fitting)]
    if kl is None and len(same_model) > 1:
        sentences.append(
            tr(
                "Its drift was not measured, so this is the most precise quantization that meets your limits "
                "and that no other outscores. To measure drift, sweep the checkpoint or add its "
                "{reference} bundle or file.",
                reference=REFERENCE_QUANT,
            )
        )
    elif kl is not None and kl > limit:
        passed = (
            tr("those within it score lower, beyond the noise")
            if beaten
            else tr("try a higher precision, or --calibrate")
        )
        least = tr(
            "It drifts least of {rest}{among} that fit", rest="the rest" if beaten else "those", among=among
        )
        sentences.append(
            least
            + tr(
                ", though its KL of {kl:.2g} is above the limit of {limit:g}; {why}.",
                kl=kl,
                limit=limit,
                why=passed,
            )
        )
    elif kl is not None:
        close = tr(
            " and keeps close to {reference} (KL {kl:.2g}, limit {limit:g})",
            reference=choice.reference,
            kl=kl,
            limit=limit,
        )
        smaller = any(candidate.bytes < choice.bytes for candidate in beaten)
        sentences.append(
            tr(
                "It is the smallest{among} that {well}fits{close}.",
                among=among,
                well=tr("scores well, ") * smaller,
                close=close,
            )
        )
        sentences += [tr("Smaller ones score lower, beyond the noise.")] * smaller
    elif len(fitting) == 1:
        sentences.append(tr("It is the only one within the limits."))
    return sentences


def _standing(choice: Candidate, rivals: Sequence[Candidate], scores: _Scores) -> list[str]:
    if not scores.has(choice):
        return [tr("Scores are not in yet, and may change this: run edge-heron sync.")]
    sentences, open_rivals = [], [c for c in rivals if scores.has(c) and not scores.outscores(choice, c)]
    if (rival := scores.best(open_rivals)) and (pair := scores.between(choice, rival)):
        sentences.append(
            tr("Its score is indistinguishable from {name}'s.", name=rival.name)
            if pair.verdict != tr(CANNOT_TELL)
            else tr(
                "The scores cannot tell whether it is as good as {name}: {why}.",
                name=rival.name,
                why=pair.remark,
            )
        )
    elif any(map(scores.has, rivals)):
        scored = "" if all(map(scores.has, rivals)) else tr(" of those with scores")
        sentences.append(tr("It scores highest{among}, beyond the noise.", among=scored))
    if waiting := [rival.name for rival in rivals if not scores.has(rival)]:
        sentences.append(
            tr("There is no score for {names}, which may change this.", names=", ".join(waiting))
        )
    return sentences


def _evidence(
    choice: Candidate, candidates: Sequence[Candidate], rivals: Sequence[Candidate], scores: _Scores
) -> list[str]:
    """Against the best of the others within the limits and, if that is another, the best of all."""
    lines, others = [], [candidate for candidate in candidates if candidate is not choice]
    other_models = [rival for rival in rivals if rival.model != choice.model]
    for rival in dict.fromkeys(filter(None, map(scores.best, (rivals, other_models, others)))):
        pair = scores.between(choice, rival)
        if pair is not None and pair.gap is not None:
            outside = tr(", which is outside the limits") if rival.excluded else ""
            lines.append(against(rival.name + outside, pair))
    return lines


def against(rival: str, pair: Difference) -> str:
    interval = interval_text(pair.gap_interval, signed=True)
    spread = tr("95 % interval {interval}", interval=interval) if pair.gap_interval else tr("no interval")
    extent, more = extent_text(pair.questions, pair.images), ""
    if pair.more_images:
        more = tr(
            " About {more} would settle it, if that gap held.", more=counted(pair.more_images, "more image")
        )
    return (
        tr(
            "Against {rival}: {gap:+.1f} points ({spread}), on {extent}.",
            rival=rival,
            gap=pair.gap,
            spread=spread,
            extent=extent,
        )
        + more
    )
