"""Who leads a board, and how sure that is."""

from dataclasses import dataclass

from edge_heron.reports.boards import Board
from edge_heron.reports.differences import Difference, difference
from edge_heron.reports.results import run_results
from edge_heron.store.connection import Store
from edge_heron.store.questions import load_questions
from edge_heron.store.runs import answer_texts
from edge_heron.text.language import tr


@dataclass(frozen=True)
class Lead:
    board: Board
    headline: str
    certainty: str
    pairs: list[Difference]
    """The board's first run less each of the others."""


def lead_of(store: Store, board: Board) -> Lead | None:
    if not (scored := [entry for entry in board.entries if entry.judged]):
        return None
    first, questions = scored[0], load_questions(store, scored[0].benchmark_key)
    results = (
        next(
            r
            for r in run_results(store, e.name, questions, answer_texts(store, e.name))
            if r.judge.key == e.judge_key
        )
        for e in scored
    )
    ours = next(results)
    pairs = [
        difference(ours.questions, first.name, ours.scores, entry.name, theirs.scores)
        for entry, theirs in zip(scored[1:], results, strict=True)
        if not ours.scores.keys().isdisjoint(theirs.scores)
    ]
    if len(scored) == 1:
        return Lead(board, tr("{run} is the only run with scores.", run=first.name), "", [])
    beaten = {pair.b for pair in pairs if pair.higher == first.name}
    if not (others := [entry.name for entry in scored[1:] if entry.name not in beaten]):
        certainty = tr("It is ahead of every other run, beyond the noise.")
        return Lead(board, tr("{run} leads.", run=first.name), certainty, pairs)
    certainty = tr(
        "The scores do not show {run} to be ahead of {others}.", run=first.name, others=", ".join(others)
    )
    return Lead(board, tr("There is no clear leader."), certainty, pairs)
