"""Choosing which of a run's questions to read."""

import unicodedata
from dataclasses import dataclass

from edge_heron.judge.verdict import Marks
from edge_heron.reports.transcript import Exchange

STATES = ("judged", "pending", "failed", "unanswered")
MARK_RANGES = {"0 to 3": (0, 4), "4 to 6": (4, 7), "7 to 10": (7, 11)}


def marks_of(exchange: Exchange) -> Marks | None:
    return next((verdict.marks for verdict in exchange.verdicts.values()), None)


def state_of(exchange: Exchange) -> str:
    if exchange.answer is None:
        return "unanswered"
    return "judged" if marks_of(exchange) else "failed" if exchange.verdicts else "pending"


@dataclass(frozen=True)
class Filter:
    category: str | None
    subcategory: str | None
    state: str | None
    mark: str | None
    search: str

    def admits(self, exchange: Exchange) -> bool:
        question, marks = exchange.question, marks_of(exchange)
        if self.category not in (None, question.category) or self.subcategory not in (
            None,
            question.subcategory,
        ):
            return False
        if self.state not in (None, state_of(exchange)):
            return False
        if self.mark and not (
            marks and MARK_RANGES[self.mark][0] <= marks.answer < MARK_RANGES[self.mark][1]
        ):
            return False
        if not self.search.strip():
            return True
        reasons = [verdict.content or "" for verdict in exchange.verdicts.values()]
        texts = [
            str(question.id),
            question.image,
            question.text,
            question.context,
            question.reference,
            *reasons,
        ]
        return _folded(self.search.strip()) in _folded("\n".join([*texts, exchange.answer or ""]))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
