"""Numbers with their units, in a plain, lower-case text."""

import re
from dataclasses import dataclass, replace
from decimal import Decimal

from edge_heron.text.numbers import COUNTERS, numbers

_MEASURES = {  # a line has each size, and then its names
    "yen": "1 円 yen jpy ¥ \\",
    "dollars": "1 ドル dollar usd $|0.01 セント cent",
    "euros": "1 ユーロ euro €",
    "sterling": "1 £",
    "won": "1 ウォン won",
    "yuan": "1 元 yuan",
    "percent": "1 % パーセント percent|10 割",
    "km/h": "1 km/h kmh kph キロ毎時",
    "mph": "1 mph",
    "miles": "1 マイル mile",
    "feet": "12 フィート ft foot feet|1 インチ inch",
    "pounds": "16 ポンド lb pound|1 オンス oz ounce",
    "length": "1e3 km キロメートル kilometer kilometre|1 m メートル meter metre"
    "|0.01 cm センチ センチメートル centimeter centimetre|0.001 mm ミリメートル millimeter millimetre",
    "mass": "1e3 kg キログラム kilogram|1 g グラム gram|0.001 mg ミリグラム",
    "volume": "1 l リットル liter litre|0.001 ml cc ミリリットル milliliter",
    "time": "3600 時間 hour|60 分 分間 min minute|1 秒 秒間 second",
    "bytes": "1e3 kb|1e6 mb megabyte メガ|1e9 gb gigabyte ギガ|1e12 tb terabyte",
    "volts": "1 v volt ボルト",
    "watts": "1 w watt ワット|1e3 kw",
    "celsius": "1 °c",
    "fahrenheit": "1 °f",
    "kilo": "1e3 キロ",
}
_UNITS = {
    name: (measure, Decimal(size))
    for measure, line in _MEASURES.items()
    for size, *names in map(str.split, line.split("|"))
    for name in names
}
_AFTER = re.compile(
    rf" ?({'|'.join(map(re.escape, sorted(_UNITS, key=len, reverse=True)))})(?:e?s)?(?![a-z])"
    rf"( per hour)?(半)?| ?([{COUNTERS}]|[かヶ][月所国])|(?:st|nd|rd|th)?"
)
_NOT_OF_THINGS = dict(zip("階年月日時倍週歳才番号位", "階年月日時倍週歳歳番番番", strict=True))
_PREFIX = re.compile(r"(?:約|およそ|about |時速|第|no\. ?|#)?")
_SUFFIX = re.compile(r"(?:[目間類線前後°]|ページ| ?[a-z]+)?(?:です)?")


@dataclass(frozen=True)
class Amount:
    value: Decimal
    measure: str = ""
    """Empty for a count of things: people mix up 個, 匹 and 羽, but no one counts birds in floors."""
    size: Decimal | None = None
    """Of its unit, if it has one."""
    counter: str = ""


def amounts(text: str) -> list[tuple[Amount, int, int]]:
    """With where each starts and ends. 1m70cm and "3 dollars and 50 cents" are one each."""
    found: list[tuple[Amount, int, int]] = []
    every = list(numbers(text))
    for number in [each for each in every if not each.weak] or every:
        after = _AFTER.match(text, number.end)
        assert after
        sign = re.search(r"[¥$€£\\] ?\Z", text[max(number.start - 2, 0) : number.start])
        start = number.start - len(sign[0] if sign else "")
        counter = after[4] or ""
        unit = after[1] or (sign[0][0] if sign else "")
        measure, size = _UNITS.get(unit, (_NOT_OF_THINGS.get(counter, ""), None))
        if measure in ("length", "kilo", "miles") and (after[2] or text.endswith("時速", 0, start)):
            measure, size = "mph" if measure == "miles" else "km/h", Decimal(1)
        amount = Amount(number.value + Decimal("0.5" if after[3] else 0), measure, size, counter)
        last = found[-1][0] if found and text[found[-1][2] : start] in ("", " ", " and ") else amount
        if size and last.size and last.measure == measure and last.size > size:
            amount = replace(amount, value=amount.value + last.value * last.size / size)
            start = found.pop()[1]
        found.append((amount, start, after.end()))
    return found


def as_amount(text: str) -> Amount | None:
    """None unless the text is one number, with or without a unit."""
    for amount, start, end in amounts(text)[:1]:
        is_whole = _PREFIX.fullmatch(text, 0, start) and _SUFFIX.fullmatch(text, end)
        has_unknown_unit = not amount.measure and re.fullmatch(r"[a-z]+| [a-z]{1,3}", text[end:])
        if is_whole and not has_unknown_unit and not next(numbers(text)).weak:
            return amount
    return None


def same_amount(given: Amount, wanted: Amount) -> bool:
    measures = {given.measure, wanted.measure}
    if not (given.size and wanted.size):
        is_loose = any(not each.measure and each.counter in ("", "度") for each in (given, wanted))
        return given.value == wanted.value and (is_loose or len(measures) == 1)
    if "km/h" in measures and measures & {"length", "kilo"}:  # people say "40 km" of a speed
        return given.value == wanted.value
    is_alike = len(measures) == 1 or measures in ({"kilo", "length"}, {"kilo", "mass"})
    return is_alike and given.value * given.size == wanted.value * wanted.size
