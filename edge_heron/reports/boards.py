"""The boards on which runs may be ranked together."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from edge_heron.reports.leaderboard import RunReport
from edge_heron.text.language import tr


@dataclass(frozen=True)
class Board:
    """Runs on one benchmark and its pictures under one judge, the best first.

    A partial run has no rank, and comes last.
    """

    entries: list[RunReport]
    qualifier: str = ""
    """What tells it from another board of the same title."""

    @property
    def title(self) -> str:
        first = self.entries[0]
        state = tr("not judged yet")
        if first.by_rule:
            state = tr("scored by rule ({rules})", rules=", ".join(first.scorers))
        elif first.by_hand:
            state = tr("marked by {you}", you=first.judge)
        elif first.judge:
            state = tr("judged by {judge} ({endpoint})", judge=first.judge, endpoint=first.judge_endpoint)
        return f"{first.benchmark}{tr(', ')}{state}{self.qualifier}"

    def rank(self, entry: RunReport) -> int | None:
        ranked = [other.score for other in self.entries if other.whole and other.score is not None]
        if not entry.whole or entry.score is None:
            return None
        return 1 + sum(score > entry.score for score in ranked)

    @property
    def remarks(self) -> list[str]:
        first, models = self.entries[0], sorted({m for entry in self.entries for m in entry.judge_models})
        remarks = []
        if any(entry.judged and not entry.whole for entry in self.entries):
            scored = tr("answered") if first.by_rule else tr("judged")
            remarks.append(
                tr("* From the {scored} questions only, so not comparable with a whole run.", scored=scored)
            )
        for entry in (entry for entry in self.entries if entry.whole and entry.score is None):
            unrated = ", ".join(name for name in entry.categories if (entry.scores or {})[name] is None)
            remarks.append(
                tr(
                    "{run} has no score: every reference in {categories} got 0.",
                    run=entry.name,
                    categories=unrated,
                )
            )
        if first.judge and first.headline == "pooled":
            remarks.append(tr("The pooled score is over all questions, as LLaVA-Bench publishes it."))
        if any(entry.unclear for entry in self.entries):
            remarks.append(tr("Unclear answers count as wrong."))
        if written := first.model_written_references:
            remarks.append(tr("{n} references are model-written, from the context alone.", n=written))
        if len(models) > 1:
            remarks.append(
                tr("The judge changed under its name: it has answered as {models}.", models=", ".join(models))
            )
        return remarks


def boards(reports: Sequence[RunReport]) -> list[Board]:
    groups: dict[object, list[RunReport]] = {}
    for entry in sorted(reports, key=lambda e: (e.benchmark, e.judge is None, not e.by_rule, e.judge or "")):
        groups.setdefault((entry.benchmark_key, entry.pictures, entry.judge_key), []).append(entry)
    found = [Board(sorted(group, key=lambda e: (not e.whole, -(e.score or 0)))) for group in groups.values()]
    return [_qualified(board, [other for other in found if other.title == board.title]) for board in found]


def _qualified(board: Board, namesakes: list[Board]) -> Board:
    first, others, qualifier = board.entries[0], [other.entries[0] for other in namesakes], ""
    if any(other.benchmark_key != first.benchmark_key for other in others):
        qualifier += f", version {first.benchmark_key[:6]}"
    if first.pictures:
        qualifier += f", pictures {first.pictures}"
    if any(other.judge_key != first.judge_key for other in others):
        qualifier += f", with {json.dumps(first.judge_parameters)}"
    return Board(board.entries, qualifier)
