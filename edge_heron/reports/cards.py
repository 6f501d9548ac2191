"""What a card says of one run: how good it is, what it costs, and any sign of trouble."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from edge_heron.records.cards import Card
from edge_heron.records.questions import Question
from edge_heron.records.sweeps import Candidate
from edge_heron.reports.boards import Board, Lead, about_references
from edge_heron.reports.differences import Difference
from edge_heron.reports.figures import amount, interval_text, signs_text
from edge_heron.reports.leaderboard import RunReport
from edge_heron.reports.results import Results
from edge_heron.scoring.aggregate import RIGHT_OR_WRONG, AnswerScores, grouped, is_share, pooled_score
from edge_heron.text.language import tr
from edge_heron.text.quantities import size_text
from edge_heron_convert.source import UNKNOWN_LICENCE

MOST_COMPARISONS = 3
_FEWEST_IN_CATEGORY, _MOST_WEAK = 5, 3
_WEAK_SHARE = 2 / 3
"""Of the whole score."""


def result_sentence(candidate: Candidate, questions: Sequence[Question], scored: AnswerScores) -> str:
    if candidate.score is None:
        return ""
    right = sum(score.points == score.most for score in scored.values())
    figures = {"right": right, "all": len(scored), "score": candidate.score}
    if not is_share(scored):
        return tr(
            "Its answers earned {score:.1f} % of the reference answers' marks ({all} marked).", **figures
        )
    if all(question.scorer in RIGHT_OR_WRONG for question in questions):
        return tr("It got {right} of {all} right, for a score of {score:.1f} out of 100.", **figures)
    return tr(
        "It got {right} of {all} wholly right. With credit for partly right answers, it scores "
        "{score:.1f} out of 100.",
        **figures,
    )


def cost_facts(candidate: Candidate) -> dict[str, str]:
    absent = tr("not measured")
    seconds = candidate.latency_s and tr("{seconds} s a photo", seconds=amount(candidate.latency_s))
    return {
        tr("Size"): size_text(candidate.bytes) if candidate.bytes else absent,
        tr("Memory"): size_text(candidate.peak_memory_bytes) if candidate.peak_memory_bytes else absent,
        tr("Latency"): seconds or absent,
        tr("Licence"): licence_name(candidate.licence),
    }


def licence_name(licence: str | None) -> str:
    return licence if licence and licence != UNKNOWN_LICENCE else tr("not stated")


def trouble(
    candidate: Candidate, entry: RunReport | None, questions: Sequence[Question], scored: AnswerScores
) -> Iterator[str]:
    if weak := _weak_categories(questions, scored):
        yield tr("It scores much lower in some categories: {scores}.", scores=tr(", ").join(weak))
    if unclear := sum(score.unclear for score in scored.values()):
        yield tr("Answers that the rules could not read count as wrong ({n}).", n=unclear)
    if entry and (signs := signs_text(entry)):
        yield tr("Some of its answers show signs of trouble: {signs}.", signs=signs)
    if entry:
        yield from about_references(entry)
    if "-nc" in (candidate.licence or "").lower():
        yield tr("Its licence does not allow commercial use.")


def _weak_categories(questions: Sequence[Question], scored: AnswerScores) -> list[str]:
    """Each with its score, the lowest first. A good mean can hide a kind of photo that always fails."""
    groups = grouped(questions, scored, lambda question: question.category)
    scores = {
        name: pooled_score({question.id: scored[question.id] for question in group})
        for name, group in groups.items()
        if len(group) >= _FEWEST_IN_CATEGORY
    }
    limit = _WEAK_SHARE * (pooled_score(scored) or 0)
    weak = sorted((score, name) for name, score in scores.items() if score is not None and score < limit)
    return [tr("“{name}” {score:.1f}", name=name, score=score) for score, name in weak[:_MOST_WEAK]]


def comparison_sentence(pair: Difference, rival: str) -> str:
    """`pair` is the card's own run less the rival."""
    assert pair.gap is not None
    figures = {
        "rival": rival,
        "gap": abs(pair.gap),
        "interval": interval_text(pair.gap_interval, signed=True),
    }
    if pair.higher == pair.a:
        return tr("It beat {rival} by {gap:.1f} points (95 % interval {interval}).", **figures)
    if pair.higher:
        return tr("It scored {gap:.1f} points less than {rival} (95 % interval {interval}).", **figures)
    if pair.rests_on_unclear:
        return tr("Answers that the rules could not read might put it above or below {rival}.", **figures)
    if round(pair.gap, 1) == 0:
        return tr("It scored the same as {rival}.", **figures)
    if pair.gap > 0:
        return tr("It scored {gap:.1f} points more than {rival}, but that could be chance.", **figures)
    return tr("It scored {gap:.1f} points less than {rival}, but that could be chance.", **figures)


def candidate_of(entry: RunReport) -> Candidate:
    """For a run outside any sweep."""
    model = entry.model_info
    return Candidate(
        model.source,
        model.quant or "",
        run=entry.name,
        name=entry.name,
        score=entry.score,
        interval=entry.score_interval,
        bytes=model.bytes or 0,
        peak_memory_bytes=entry.device.peak_memory_bytes if entry.device else None,
    )


def card_of_run(entry: RunReport, candidate: Candidate, results: Results | None) -> Card:
    """With no rival and no verdict."""
    scored = results.scores if results else {}
    cautions = list(trouble(candidate, entry, results.questions if results else [], scored))
    if not entry.whole:
        cautions.insert(0, partly_scored(entry.judged, entry.questions))
    conditions = {tr("Run"): entry.name}
    if entry.score_interval:
        conditions[tr("95 % interval")] = interval_text(entry.score_interval)
    if entry.device:
        conditions[tr("Device")] = entry.device.machine
    return Card(
        subject=Board([entry]).title,
        headline=entry.name,
        run=entry.name,
        result=result_sentence(candidate, results.questions, scored) if results else "",
        facts=cost_facts(candidate),
        fields=entry.fields or {},
        cautions=cautions,
        conditions=conditions,
    )


def card_of_lead(lead: Lead) -> Card:
    """For runs that no sweep has put side by side."""
    card = card_of_run(lead.first, candidate_of(lead.first), lead.results)
    unknown = (tr("not measured"), tr("not stated"))
    return replace(
        card,
        subject=lead.board.title,
        headline=lead.headline,
        reasons=[lead.certainty] if lead.certainty else [],
        facts={name: text for name, text in card.facts.items() if text not in unknown},
        comparisons=[comparison_sentence(p, p.b) for p in lead.pairs if p.gap is not None][:MOST_COMPARISONS],
    )


def partly_scored(scored: int, asked: int) -> str:
    return tr("Only {n} of the {all} questions have scores, so the result may change.", n=scored, all=asked)
