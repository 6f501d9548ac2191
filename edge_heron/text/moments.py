"""Reading the dates and times in a plain, lower-case text whose numbers are in digits."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from edge_heron.text.folding import plain
from edge_heron.text.numbers import with_digits

_ERAS = {"明治": 1867, "大正": 1911, "昭和": 1925, "平成": 1988, "令和": 2018, "h": 1988, "r": 2018}
_ERA_YEAR = re.compile(r"(明治|大正|昭和|平成|令和|(?<![a-z])[hr](?=\d\d?[./年-]\d)) ?(\d\d?|元)(?=[./年-])")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?(?!\d)"
_YEAR = r"(?:,? (?P<year>\d{4}))?"
_DATES = [
    re.compile(pattern + r"(?: ?\([月火水木金土日]\))?")
    for pattern in (
        r"(?:(?P<year>\d{4}|\d\d)年 ?)?(?P<month>\d\d?)月 ?(?P<day>\d\d?)日",
        r"(?<![\d/.-])(?P<year>\d{4}|\d\d(?=[./]\d\d[./]\d\d))[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)(?!\d)",
        r"(?<![\d/.])(?P<day>\d\d?(?=\.)|1[3-9]|[23]\d)[./](?P<month>\d\d?)[./](?P<year>\d{4})(?!\d)",
        r"(?<![\d/])(?P<month>\d\d?)/(?P<day>\d\d?)(?:/(?P<year>\d{4}))?(?![\d/])",
        rf"(?<!\d){_DAY}-{_MONTH}-(?P<year>\d{{4}}|\d\d)",
        rf"\b{_MONTH} {_DAY}{_YEAR}",
        rf"(?<!\d){_DAY} (?:of )?{_MONTH}{_YEAR}",
    )
]
_HALF = r"[ap]\.?m(?![a-z])\.?"
_TIME = re.compile(
    rf"(?:(?P<share>quarter|half|\d\d?)(?: minutes)? (?P<way>to|past) (?=\d\d?(?: o'clock|\.?$)))?"
    rf"(?P<before>午前|午後|朝|夜|夕方|(?<![a-z]){_HALF} ?)?の?(?<!\d)(?<!\d:)(?P<hour>[012]?\d)"
    rf"(?::(?P<minute>\d\d)(?::\d\d)?(?!\d)|時(?!間)(?:(?P<fun>\d\d?)分(?P<early>前)?|(?P<half>半))?"
    rf"| o'clock|(?= ?{_HALF})|(?(way)(?!\d)|(?!)))"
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


def in_western_years(text: str) -> str:
    return _ERA_YEAR.sub(lambda found: str(_ERAS[found[1]] + int(found[2].replace("元", "1"))), text)


def moments(text: str) -> Iterator[Moment]:
    """A year of two digits comes first, as on Japanese labels."""
    for pattern in _DATES:
        for date in pattern.finditer(text):
            month = _MONTHS.index(date["month"]) + 1 if date["month"] in _MONTHS else int(date["month"])
            year = int(date["year"]) + 2000 * (len(date["year"]) == 2) if date["year"] else None
            if 1 <= month <= 12 and 1 <= int(date["day"]) <= 31:
                yield Moment("date", (month, int(date["day"])), year, *date.span())
    for time in _TIME.finditer(text):
        hour = int(time["hour"])
        written = time["share"] or time["minute"] or time["fun"] or ("half" if time["half"] else "0")
        minutes = int({"quarter": "15", "half": "30"}.get(written, written))
        half = 1 if hour > 12 else 0 if time["hour"].startswith("0") else None
        if said := time["before"] or time["after"]:
            half = int(hour > 12 or not said.startswith(("午前", "朝", "a", "in the m")))
        is_early = time["early"] or time["way"] == "to"
        hour, minutes = divmod(60 * hour + (-minutes if is_early else minutes), 60)
        yield Moment("time", (hour % 12, minutes), half, *time.span())


def as_moment(text: str) -> Moment | None:
    """None unless the text is one date or time, and nothing else."""
    text = in_western_years(with_digits(plain(text).lower()))
    return next((each for each in moments(text) if (each.start, each.end) == (0, len(text))), None)
