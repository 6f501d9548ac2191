"""Choosing which of a run's questions to read."""

import math
import unicodedata
from dataclasses import dataclass

from edge_heron.records.scores import Score
from edge_heron.reports.results import TranscriptEntry
from edge_heron.text.language import phrase

WRONG, UNCLEAR, DIFFERING, REWORDED = (
    phrase("wrong"),
    phrase("unclear"),
    phrase("scores differ"),
    phrase("wording differs"),
)
STATES = (
    phrase("judged"),
    phrase("pending"),
    phrase("failed"),
    phrase("unanswered"),
    WRONG,
    UNCLEAR,
    DIFFERING,
    REWORDED,
)
ORDERS = (phrase("lowest first"), phrase("highest first"), phrase("widest gap first"))
MARK_RANGES = {phrase("0 to 3"): (0, 4), phrase("4 to 6"): (4, 7), phrase("7 to 10"): (7, 11)}
_LEAST_GAP = 0.01


def score_of(entry: TranscriptEntry) -> Score | None:
    first = next(iter(entry.results.values()), None)
    return first if isinstance(first, Score) else None


def tenths(score: Score) -> float:
    """On a judge's scale, whatever scored it."""
    return 10 * score.points / score.most


def gap(entry: TranscriptEntry, other: TranscriptEntry | None) -> float | None:
    """Between one judge's scores. Two that are equal but for different fields count as a little apart."""
    ours = score_of(entry)
    theirs = other.results.get(next(iter(entry.results))) if ours and other else None
    if not (ours and isinstance(theirs, Score)):
        return None
    return abs(tenths(ours) - tenths(theirs)) or (_LEAST_GAP if ours.fields != theirs.fields else 0)


def rank(order: str, entry: TranscriptEntry, other: TranscriptEntry | None, field: str | None) -> float:
    """Answers with no score come last. With a field, its own score counts."""
    if (score := score_of(entry)) is None:
        return math.inf
    if order == ORDERS[2]:
        return math.inf if (apart := gap(entry, other)) is None else -apart
    value = (score.fields or {}).get(field or "", tenths(score))
    return value if order == ORDERS[0] else -value


def _is_in_state(
    state: str | None, entry: TranscriptEntry, other: TranscriptEntry | None, field: str | None
) -> bool:
    score = score_of(entry)
    if state == WRONG and field:
        return score is not None and (score.fields or {}).get(field, 1) < 1
    if state in (WRONG, UNCLEAR):
        return entry.is_wrong if state == WRONG else entry.is_unclear
    if state == REWORDED:
        theirs = other.answer if other else None
        return entry.answer is not None and theirs is not None and entry.answer.strip() != theirs.strip()
    return bool(gap(entry, other)) if state == DIFFERING else state in (None, state_of(entry))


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
    field: str | None
    search: str

    def admits(self, entry: TranscriptEntry, other: TranscriptEntry | None) -> bool:
        question, score = entry.question, score_of(entry)
        if self.category not in (None, question.category):
            return False
        if self.subcategory not in (None, question.subcategory):
            return False
        if not _is_in_state(self.state, entry, other, self.field):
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
