"""`match`, where the reference is a date or a time of day."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from edge_heron.records.scores import Score
from edge_heron.scoring.rules.numbers import with_digits
from edge_heron.scoring.rules.outcomes import right, unclear, wrong
from edge_heron.scoring.rules.stance import denied

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?(?!\d)"
_YEAR = r"(?:,? (?P<year>\d{4}))?"
_DATES = [
    re.compile(pattern)
    for pattern in (
        r"(?:(?P<year>\d{4})年 ?)?(?P<month>\d\d?)月 ?(?P<day>\d\d?)日",
        r"(?<![\d/.-])(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)(?!\d)",
        r"(?<![\d/])(?P<month>\d\d?)/(?P<day>\d\d?)(?:/(?P<year>\d{4}))?(?![\d/])",
        rf"\b{_MONTH} {_DAY}{_YEAR}",
        rf"(?<!\d){_DAY} (?:of )?{_MONTH}{_YEAR}",
    )
]
_HALF = r"[ap]\.?m\b\.?"
_TIME = re.compile(
    r"(?P<before>午前|午後|朝|夜|夕方)?の?(?<![\d:])(?P<hour>[012]?\d)"
    rf"(?::(?P<minute>\d\d)(?![\d:])|時(?!間)(?:(?P<fun>\d\d?)分|(?P<half>半))?| o'clock|(?= ?{_HALF}))"
    rf"(?: ?(?P<after>{_HALF}|in the (?:morning|afternoon|evening)))?"
)


@dataclass(frozen=True)
class Moment:
    kind: str
    value: tuple[int, int]
    """The month and day, or the hour on a clock's face and the minute."""
    detail: int | None
    """The year, or 0 before noon and 1 after it, if that is said."""
    start: int
    end: int


def _moments(text: str) -> Iterator[Moment]:
    for pattern in _DATES:
        for date in pattern.finditer(text):
            month = _MONTHS.index(date["month"]) + 1 if date["month"] in _MONTHS else int(date["month"])
            yield Moment("date", (month, int(date["day"])), int(date["year"] or 0) or None, *date.span())
    for time in _TIME.finditer(text):
        hour, minute = int(time["hour"]), 30 if time["half"] else int(time["minute"] or time["fun"] or 0)
        half = 1 if hour > 12 else 0 if time["hour"].startswith("0") else None
        if half is None and (said := time["before"] or time["after"]):
            half = int(not said.startswith(("午前", "朝", "a", "in the m")))
        yield Moment("time", (hour % 12, minute), half, *time.span())


def as_moment(reference: str) -> Moment | None:
    return next((m for m in _moments(reference) if (m.start, m.end) == (0, len(reference))), None)


def score(question: str, answer: str, wanted: Moment) -> Score:
    question, answer = with_digits(question), with_digits(answer)
    found = [m for m in _moments(answer) if m.kind == wanted.kind and not denied(answer, m.start, m.end)]
    asked = {m.value for m in _moments(question)}
    found = [m for m in found if m.value not in asked] or found
    if not found:
        return wrong(f"The answer gives no {wanted.kind}.")
    written = {m.value: answer[m.start : m.end] for m in found}
    if len(written) > 1:
        return unclear(f"The answer gives several {wanted.kind}s.", ", ".join(written.values()))
    given = found[0]
    # A year that is asked for must be given, but a clock's face does not say which half of the day it is.
    excused = wanted.detail is None or (given.detail is None and wanted.kind == "time")
    if given.value == wanted.value and (excused or given.detail == wanted.detail):
        return right(f"The answer gives the reference's {wanted.kind}.", written[given.value])
    return wrong(f"The answer gives another {wanted.kind}.", written[given.value])
