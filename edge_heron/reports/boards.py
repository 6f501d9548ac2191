"""The boards on which runs may be ranked together."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from edge_heron.records.decoding import DEFAULT_MAX_NEW_TOKENS
from edge_heron.records.questions import JUDGE
from edge_heron.records.runs import SERVED
from edge_heron.reports.differences import Difference, difference
from edge_heron.reports.figures import judge_name
from edge_heron.reports.leaderboard import RunReport
from edge_heron.reports.results import Results, run_results
from edge_heron.store.connection import Store
from edge_heron.store.questions import load_questions
from edge_heron.text.flags import as_flags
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
        if first.withheld:
            state = tr("no current scores")
        elif not any(entry.answered for entry in self.entries):
            state = tr("no answers")
        elif first.unlabelled == first.questions and not first.judge:
            state = tr("no references yet")
        elif first.by_rule:
            state = tr("scored by rule ({rules})", rules=", ".join(first.scorers))
        elif first.by_hand:
            state = tr("marked by {you}", you=judge_name(first.judge or ""))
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
        about_runs = (remark for entry in self.entries for remark in _about_run(entry))
        return list(dict.fromkeys([*self._about_scores(), *about_runs, *self._limits()]))

    def _about_scores(self) -> Iterator[str]:
        first = self.entries[0]
        if any(entry.judged and not entry.whole for entry in self.entries):
            yield tr("* Only some of its questions have scores, so it cannot be ranked with a whole run.")
        for entry in (entry for entry in self.entries if entry.whole and entry.score is None):
            unrated = ", ".join(name for name in entry.categories if (entry.scores or {})[name] is None)
            yield tr(
                "{run} has no score: every reference in {categories} got 0.",
                run=entry.name,
                categories=unrated,
            )
        if first.judge and first.headline == "pooled":
            yield tr("The pooled score is over all questions, as LLaVA-Bench publishes it.")
        if any(entry.unclear for entry in self.entries):
            yield tr(
                "Unclear answers count as wrong, and could lift the score as far as is shown beside them. "
                "To settle them, mark them or run edge-heron sync --unclear."
            )
        models = {model for entry in self.entries for model in entry.judge_models}
        if others := sorted(model for model in models if model not in (first.judge or "")):
            yield tr("The judge's replies name the model {model}.", model=", ".join(others))
        if written := first.model_written_references:
            yield tr("{n} references are model-written, from the context alone.", n=written)
        for path in dict.fromkeys(entry.unchecked for entry in self.entries if entry.unchecked):
            names = ", ".join(entry.name for entry in self.entries if entry.unchecked == path)
            yield tr("{path} is not here, so these are shown as stored: {runs}.", path=path, runs=names)

    def _limits(self) -> Iterator[str]:
        limits = {entry.name: _token_limit(entry) for entry in self.entries if entry.judge and entry.backends}
        if len(set(limits.values())) > 1:
            listed = "; ".join(f"{name}: {limit}" for name, limit in limits.items())
            yield tr("These runs had different limits on an answer's tokens ({limits}).", limits=listed)


def _token_limit(entry: RunReport) -> str:
    if limit := entry.settings.get("max_new_tokens"):
        return str(limit)
    if entry.model_info.family == "heron-git":
        return tr("Heron-GIT's own, which counts the prompt too")
    return str(DEFAULT_MAX_NEW_TOKENS)


def about_references(entry: RunReport) -> Iterator[str]:
    if entry.unlabelled:
        yield tr("Questions that have no reference yet are left out of the scores ({n}).", n=entry.unlabelled)
    if entry.drafted_references:
        yield tr(
            "The model of {run} drafted {n} of the references, which a person then confirmed. "
            "That may flatter its score.",
            run=entry.name,
            n=entry.drafted_references,
        )


def _about_run(entry: RunReport) -> Iterator[str]:
    yield from about_references(entry)
    if entry.withheld:
        yield tr("{run} has no scores: {why}", run=entry.name, why=as_flags(entry.withheld))
    if path := entry.earlier_weights:
        yield tr("{run} is of earlier weights: {path} has changed since.", run=entry.name, path=path)
    if entry.retired and entry.answered < entry.questions:
        yield tr(
            "{run} has retired answers ({n}), which do not count. New answers fill the gaps.",
            run=entry.name,
            n=entry.retired,
        )
    if entry.answered and not (entry.judge or entry.withheld or entry.unlabelled or JUDGE in entry.scorers):
        yield tr("{run} has no score until each rotated copy of a question is answered.", run=entry.name)
    if entry.by_hand and entry.failed:
        yield tr(
            "{run} has disputed marks ({n}), which count once you mark those answers again.",
            run=entry.name,
            n=entry.failed,
        )
    if entry.model_info.family == SERVED and entry.backends:
        yield tr("{run} was answered by {model}.", run=entry.name, model=entry.backends[0]["decoder"])


def boards(reports: Sequence[RunReport]) -> list[Board]:
    groups: dict[object, list[RunReport]] = {}
    for entry in sorted(reports, key=lambda e: (e.benchmark, e.judge is None, not e.by_rule, e.judge or "")):
        key = (entry.benchmark_key, entry.pictures, entry.judge_key, bool(entry.withheld))
        groups.setdefault(key, []).append(entry)
    found = [Board(sorted(group, key=lambda e: (not e.whole, -(e.score or 0)))) for group in groups.values()]
    return [_qualified(board, [other for other in found if other.title == board.title]) for board in found]


def _qualified(board: Board, namesakes: list[Board]) -> Board:
    first, others, qualifier = board.entries[0], [other.entries[0] for other in namesakes], ""
    if any(other.benchmark_key != first.benchmark_key for other in others):
        qualifier += tr(", version {version}", version=first.benchmark_key[:6])
    places = {entry.benchmark_path for entry in board.entries}
    if len(places) == 1 and first.benchmark_path and any(o.benchmark_path not in places for o in others):
        qualifier += tr(", in {path}", path=first.benchmark_path)
    if first.pictures:
        qualifier += tr(", pictures {name}", name=first.pictures)
    if any(other.judge_key != first.judge_key for other in others):
        qualifier += tr(", with {parameters}", parameters=json.dumps(first.judge_parameters))
    return Board(board.entries, qualifier)


@dataclass(frozen=True)
class Lead:
    board: Board
    first: RunReport
    results: Results
    """Those of `first`."""
    headline: str
    certainty: str
    pairs: list[Difference]
    """The board's first run less each of the others."""


def lead_of(store: Store, board: Board) -> Lead | None:
    if not (scored := [entry for entry in board.entries if entry.judged]):
        return None
    first, questions = scored[0], load_questions(store, scored[0].benchmark_key)
    results = (
        next(each for each in run_results(store, entry.name, questions) if each.judge.key == entry.judge_key)
        for entry in scored
    )
    ours = next(results)
    among = len(scored) * (len(scored) - 1) // 2  # the leader of many was partly lucky
    pairs = [
        difference(ours.questions, first.name, ours.scores, entry.name, theirs.scores, among=among)
        for entry, theirs in zip(scored[1:], results, strict=True)
        if not ours.scores.keys().isdisjoint(theirs.scores)
    ]
    if len(scored) == 1:
        return Lead(board, first, ours, tr("{run} is the only run with scores.", run=first.name), "", [])
    beaten = {pair.b for pair in pairs if pair.higher == first.name}
    if not (others := [entry.name for entry in scored[1:] if entry.name not in beaten]):
        certainty = tr("It is ahead of every other run, by more than chance would explain.")
        return Lead(board, first, ours, tr("{run} leads.", run=first.name), certainty, pairs)
    certainty = tr(
        "The scores do not show {run} to be ahead of {others}.", run=first.name, others=", ".join(others)
    )
    return Lead(
        board,
        first,
        ours,
        tr("There is no clear leader. {run} has the highest score.", run=first.name),
        certainty,
        pairs,
    )
