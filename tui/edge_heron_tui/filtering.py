"""Choosing which of a run's questions to read."""

import math
import unicodedata
from dataclasses import dataclass

from edge_heron.records.scores import Score
from edge_heron.reports.results import TranscriptEntry

STATES = ("judged", "pending", "failed", "unanswered", "differing")
ORDERS = ("lowest first", "highest first", "widest gap first")
MARK_RANGES = {"0 to 3": (0, 4), "4 to 6": (4, 7), "7 to 10": (7, 11)}


def score_of(entry: TranscriptEntry) -> Score | None:
    first = next(iter(entry.results.values()), None)
    return first if isinstance(first, Score) else None


def tenths(score: Score) -> float:
    """On a judge's scale, whatever scored it."""
    return 10 * score.points / score.most


def differ(entry: TranscriptEntry, other: TranscriptEntry | None) -> bool:
    if other is None or entry.answer is None or other.answer is None:
        return False
    return entry.answer.strip() != other.answer.strip()


def rank(order: str, entry: TranscriptEntry, other: TranscriptEntry | None) -> float:
    """Answers with no score come last. A gap is between one judge's scores."""
    if (score := score_of(entry)) is None:
        return math.inf
    if order != ORDERS[2]:
        return tenths(score) if order == ORDERS[0] else -tenths(score)
    theirs = other.results.get(next(iter(entry.results))) if other else None
    return -abs(tenths(score) - tenths(theirs)) if isinstance(theirs, Score) else math.inf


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

    def admits(self, entry: TranscriptEntry, other: TranscriptEntry | None) -> bool:
        question, score = entry.question, score_of(entry)
        if self.category not in (None, question.category):
            return False
        if self.subcategory not in (None, question.subcategory):
            return False
        if not (differ(entry, other) if self.state == "differing" else self.state in (None, state_of(entry))):
            return False
        if self.mark and not (
            score and MARK_RANGES[self.mark][0] <= tenths(score) < MARK_RANGES[self.mark][1]
        ):
            return False
        if not self.search.strip():
            return True
        reasons = [result.explanation or "" for result in entry.results.values()]
        texts = [str(question.id), question.image, question.text, question.context, question.reference]
        return _folded(self.search.strip()) in _folded("\n".join([*texts, *reasons, entry.answer or ""]))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
