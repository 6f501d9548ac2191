"""Choosing which of a run's questions to read."""

import unicodedata
from dataclasses import dataclass

from edge_heron.records.scores import Score
from edge_heron.reports.transcript import TranscriptEntry

STATES = ("judged", "pending", "failed", "unanswered")
MARK_RANGES = {"0 to 3": (0, 4), "4 to 6": (4, 7), "7 to 10": (7, 11)}


def score_of(entry: TranscriptEntry) -> Score | None:
    first = next(iter(entry.results.values()), None)
    return first if isinstance(first, Score) else None


def state_of(entry: TranscriptEntry) -> str:
    if entry.answer is None:
        return "unanswered"
    return "judged" if score_of(entry) else "failed" if entry.results else "pending"


@dataclass(frozen=True)
class Filter:
    category: str | None
    subcategory: str | None
    state: str | None
    mark: str | None
    search: str

    def admits(self, entry: TranscriptEntry) -> bool:
        question, score = entry.question, score_of(entry)
        if self.category not in (None, question.category) or self.subcategory not in (
            None,
            question.subcategory,
        ):
            return False
        if self.state not in (None, state_of(entry)):
            return False
        if self.mark and not (
            score and MARK_RANGES[self.mark][0] <= score.points < MARK_RANGES[self.mark][1]
        ):
            return False
        if not self.search.strip():
            return True
        reasons = [result.explanation or "" for result in entry.results.values()]
        texts = [
            str(question.id),
            question.image,
            question.text,
            question.context,
            question.reference,
            *reasons,
        ]
        return _folded(self.search.strip()) in _folded("\n".join([*texts, entry.answer or ""]))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
