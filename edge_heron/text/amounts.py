"""A number with its unit."""

import re
from dataclasses import dataclass
from decimal import Decimal

from edge_heron.text.numbers import COUNTERS, UNIT_NAMES, Number, Unit, numbers, unit_of

_PREFIX = re.compile(r"(?:約|およそ|about |時速|第|no\. ?|#)?[¥$€]? ?")
_SUFFIX = re.compile(
    rf" ?(?:{UNIT_NAMES}|[{COUNTERS}][目間類線]?|[かヶ][月所国]|キロ|ページ"
    r"|°[cf]?|st|nd|rd|th|(?<= )[a-z]+)?[前後]?(?:です)?"
)
_FOLLOWER = re.compile(r" ?([a-z]+|\w)")


@dataclass(frozen=True)
class Amount:
    value: Decimal
    unit: Unit | None
    counter: str
    """The character or word after the number."""


def amount_at(text: str, number: Number) -> Amount:
    follower = _FOLLOWER.match(text, number.end)
    return Amount(number.value, unit_of(text, number), follower[1] if follower else "")


def as_amount(reference: str) -> Amount | None:
    """None unless the reference is one number, with or without a unit."""
    number = next(numbers(reference), None)
    if number and _PREFIX.fullmatch(reference, 0, number.start) and _SUFFIX.fullmatch(reference, number.end):
        return None if number.weak else amount_at(reference, number)
    return None


def same_amount(given: Amount, wanted: Amount) -> bool:
    if not (given.unit and wanted.unit):
        return given.value == wanted.value
    if {given.unit.measure, wanted.unit.measure} == {"km/h", "length"}:  # people say "40 km" of a speed
        return given.value == wanted.value
    same_size = given.value * given.unit.size == wanted.value * wanted.unit.size
    return given.unit.measure == wanted.unit.measure and same_size
