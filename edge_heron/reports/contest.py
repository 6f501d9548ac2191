"""Several runs' scores on the very same questions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from edge_heron.records.questions import Question
from edge_heron.records.sweeps import Candidate
from edge_heron.reports.differences import Difference, difference
from edge_heron.scoring.aggregate import AnswerScores, if_unclear_are_right, is_share, pooled_score
from edge_heron.scoring.intervals import headline_score


class Contest:
    def __init__(
        self, asked: Sequence[Question], scores: Mapping[str, AnswerScores], spectators: Sequence[str] = ()
    ) -> None:
        """`scores` is by run. Those of `spectators` are shown, but take no question from the others."""
        asked_ids = {question.id for question in asked}
        on_asked = {run: asked_ids & given.keys() for run, given in scores.items()}
        running = [ids for run, ids in on_asked.items() if ids and run not in spectators]
        common = set.intersection(*(running or list(on_asked.values()) or [set()]))
        self.asked = asked
        self.questions = [question for question in asked if question.id in common]
        self.scores = {
            run: {question.id: scores[run][question.id] for question in self.questions}
            for run, ids in on_asked.items()
            if common and common <= ids
        }
        self.size = max(1, len(running))
        """How many had the chance to be lucky."""
        self._pairs: dict[tuple[str, str, int], Difference] = {}

    def with_score(self, candidate: Candidate) -> Candidate:
        if not (scored := self.scores.get(candidate.run)):
            return replace(candidate, score=None, interval=None, score_at_least=None, score_at_most=None)
        score, interval = headline_score(self.asked, scored)
        _, widened = headline_score(self.asked, scored, self.size)
        return replace(
            candidate,
            score=score,
            interval=interval,
            # The questions that have no score might all be wrong.
            score_at_least=widened[0] * len(self.questions) / len(self.asked) if widened else None,
            score_at_most=pooled_score(if_unclear_are_right(scored)) if is_share(scored) else None,
        )

    def between(self, a: Candidate, b: Candidate) -> Difference:
        return self._difference(a.run, b.run, 1)

    def claim(self, winner: Candidate, other: Candidate) -> Difference:
        """Any two could have been this pair, so its interval allows for all of them."""
        return self._difference(winner.run, other.run, max(1, self.size * (self.size - 1) // 2))

    def _difference(self, a: str, b: str, among: int) -> Difference:
        if (key := (a, b, among)) not in self._pairs:
            self._pairs[key] = difference(self.asked, a, self.scores[a], b, self.scores[b], among=among)
        return self._pairs[key]
