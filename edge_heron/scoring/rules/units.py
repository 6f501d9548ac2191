"""The unit that stands beside a number."""

import re
from dataclasses import dataclass
from decimal import Decimal

from edge_heron.scoring.rules.numbers import Number

_MEASURES = {
    "yen": {"1": "円 yen jpy ¥"},
    "dollars": {"1": "ドル dollar dollars usd $", "0.01": "セント cent cents"},
    "euros": {"1": "ユーロ euro euros €"},
    "percent": {"1": "% パーセント percent", "10": "割"},
    "km/h": {"1": "km/h kmh kph キロ毎時"},
    "mph": {"1": "mph"},
    "miles": {"1": "マイル mile miles"},
    "feet": {"12": "フィート ft foot feet", "1": "インチ inch inches"},
    "pounds": {"16": "ポンド lb lbs pound pounds", "1": "オンス oz ounce ounces"},
    "length": {
        "1000": "km キロメートル kilometer kilometers kilometre kilometres",
        "1": "m メートル meter meters metre metres",
        "0.01": "cm センチ センチメートル centimeter centimeters centimetre centimetres",
        "0.001": "mm ミリメートル millimeter millimeters millimetre millimetres",
    },
    "mass": {
        "1000": "kg キログラム kilogram kilograms",
        "1": "g グラム gram grams",
        "0.001": "mg ミリグラム",
    },
    "volume": {"1": "l リットル liter liters litre litres", "0.001": "ml cc ミリリットル"},
    "time": {"3600": "時間 hour hours", "60": "分 分間 min minute minutes", "1": "秒 秒間 second seconds"},
}


@dataclass(frozen=True)
class Unit:
    measure: str
    size: Decimal


_UNITS = {
    name: Unit(measure, Decimal(size))
    for measure, sizes in _MEASURES.items()
    for size, names in sizes.items()
    for name in names.split()
}
UNIT_NAMES = "|".join(map(re.escape, sorted(_UNITS, key=len, reverse=True)))
CURRENCIES = ("yen", "dollars", "euros")
_AFTER = re.compile(rf" ?({UNIT_NAMES})(?![a-z])")
_SPEEDS = {"length": "km/h", "miles": "mph"}
_PER_HOUR = re.compile(r" (?:per|an) hour")


def unit_of(text: str, number: Number) -> Unit | None:
    """None for a counter such as 羽, which never makes a right number wrong."""
    before = text[max(number.start - 2, 0) : number.start].rstrip()
    if after := _AFTER.match(text, number.end):
        unit = _UNITS[after[1]]
        if unit.measure in _SPEEDS and (before == "時速" or _PER_HOUR.match(text, after.end())):
            return _UNITS[_SPEEDS[unit.measure]]
        return unit
    return _UNITS[before[-1]] if before.endswith(("¥", "$", "€")) else None
