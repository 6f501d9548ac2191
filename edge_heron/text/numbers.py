"""Reading the numbers in a plain, lower-case text, in digits, kanji or English words."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

from edge_heron.text.folding import KANJI, LATIN


@dataclass(frozen=True)
class Number:
    value: Decimal
    start: int
    end: int
    weak: bool = False
    """A word such as "first" or "single", which is more often no answer."""


def _counting(words: str, start: int, step: int = 1) -> dict[str, int]:
    return {word: start + step * n for n, word in enumerate(words.split())}


_SMALL = _counting(
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen",
    0,
)
_TENS = _counting("twenty thirty forty fifty sixty seventy eighty ninety", 20, 10)
_SCALES = {"十": 10, "百": 100, "千": 1000, "万": 10**4, "億": 10**8, "兆": 10**12}
_SCALES |= {"dozen": 12, "hundred": 100, "thousand": 1000, "million": 10**6, "billion": 10**9}
_WEAK = _counting("first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth", 1)
_WEAK |= {"single": 1, "once": 1, "twice": 2}
_KANA = _counting("ひとつ ふたつ みっつ よっつ いつつ むっつ ななつ やっつ ここのつ", 1)
_KANA |= {"ひとり": 1, "ふたり": 2, "ゼロ": 0, "零": 0}
_NUMERALS = "〇一二三四五六七八九"
_TO_DIGITS = str.maketrans(_NUMERALS + "点・", "0123456789..", ",")

COUNTERS = (
    "円個つ人名匹羽頭本枚台冊杯階回歳才年月日時分秒度番号点件軒棟足着組箱袋粒皿切種色位倍割週泊席段"
    "尾両隻機基輪体店校曲巻丁行列問面角辺"
)
_DIGITS = r"(?:[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+)(?:\.[0-9]+)?"
_KANJI_DIGITS = f"[{_NUMERALS}]+(?:[点・][{_NUMERALS}]+(?![点{_NUMERALS}]))?"
_GROUP = f"(?:{_DIGITS}|{_KANJI_DIGITS})"
_SCALE = r"(?:dozen|hundred|thousand|million|billion)(?![a-z])"
_ONES = "|".join(list(_SMALL)[1:10])
_BELOW_100 = rf"(?:(?:{'|'.join(_TENS)})(?:[- ](?:{_ONES})(?![a-z]))?|{'|'.join(_SMALL)})(?![a-z])"
_NUMBER = re.compile(
    rf"(?P<japanese>(?:{_GROUP}|[十百千]{_GROUP}?)(?:[十百千万億兆]{_GROUP}?){{0,16}}"
    rf"(?:(?<=[十百千万億兆])点[{_NUMERALS}]+(?![点{_NUMERALS}]))?(?: {_SCALE})?)"
    rf"|(?<![{LATIN}])(?P<english>(?:{_BELOW_100}|a {_SCALE})"
    rf"(?:[- ]{_SCALE}(?:,? (?:and )?{_BELOW_100})?){{0,8}}"
    rf"(?P<decimals> point(?: (?:zero|{_ONES})(?![a-z]))+)?)"
    rf"|(?<![{LATIN}])(?P<weak>{'|'.join(_WEAK)})(?![{LATIN}])|(?P<kana>{'|'.join(_KANA)})"
)
_PIECE = re.compile(rf"点?{_GROUP}|[十百千万億兆]|[a-z]+")
_MINUS = re.compile(rf"(?:(?<![{LATIN}0-9%°{COUNTERS}-])-[¥$]?|minus |negative |マイナス|氷点下|零下|地下)\Z")
_IN_A_NAME = re.compile(rf"(?:[{LATIN}](?<!jpy|usd|yen)(?<!\bx)(?<!\dm)|[0-9]\.|[数何])\Z")
_PRONOUN = re.compile(
    r"\b(?:(?:the|this|that|which|each|every|no|any)(?: (?!is|are|has|only|number|\w+s\b)\w+)?) \Z"
)
_IDIOM = re.compile(
    r"一番(?![線口]|のりば|乗り場|ホーム|出口|です|[。.]|$)|十分[なに]|一[体面切行色]|一時的|一[つ人]一[つ人]|一度も|[三四五六八]角"
    r"|[23]d\b|(?<=\ba )(?:third|second|fourth|fifth)|third of"
    r"|one (?:of|another|can|could|might)\b",
    re.M,
)
_KANJI = re.compile(f"[{KANJI}]")
_LONGEST = 60


def _value(written: str) -> Decimal:
    """A scale multiplies all the smaller parts before it: 2千300万, two hundred thousand."""
    if written.isdigit():
        return Decimal(written)
    parts: list[Decimal] = []
    counted = False
    for piece in _PIECE.findall(written):
        if scale := _SCALES.get(piece):
            smaller = [parts.pop()] if counted else []
            while parts and parts[-1] < scale:
                smaller.append(parts.pop())
            parts.append(sum(smaller or [Decimal(1)], Decimal(0)) * scale)
        elif piece in _SMALL or piece in _TENS:
            parts.append(Decimal(_SMALL.get(piece) or _TENS.get(piece, 0)))
        elif piece not in ("a", "and"):
            parts.append(Decimal(piece.translate(_TO_DIGITS)))
        counted = not scale and piece not in ("a", "and")
    return sum(parts, Decimal(0))


def _is_part_of_a_word(text: str, found: re.Match[str]) -> bool:
    start, end = found.span()
    before, after = text[max(start - 24, 0) : start], text[end : end + 1]
    if _IDIOM.match(text, start) or (found["japanese"] and _IN_A_NAME.search(before)):
        return True
    if found[0] == "one":
        return bool(_PRONOUN.search(before))
    if not _KANJI.match(found[0]) or (after and after in COUNTERS):
        return False
    return bool(_KANJI.match(after) or (_KANJI.match(before[-1:]) and before[-1] not in "約第計全各速"))


def numbers(text: str) -> Iterator[Number]:
    for found in _NUMBER.finditer(text):
        if len(found[0]) > _LONGEST * (3 if found["english"] else 1) or _is_part_of_a_word(text, found):
            continue
        start, end = found.span()
        if found["weak"] or found["kana"]:
            value = Decimal(_WEAK.get(found[0]) or _KANA[found[0]])
        else:
            whole, _, decimals = found[0].partition(" point ")
            value = _value(whole) + Decimal("0." + "".join(str(_SMALL[word]) for word in decimals.split()))
        if minus := _MINUS.search(text, max(start - 9, 0), start):
            value, start = -value, minus.start()
        yield Number(value, start, end, bool(found["weak"]))


def in_digits(value: Decimal) -> str:
    return f"{value.normalize():f}"


def with_digits(text: str) -> str:
    """Writes every number one way, so that 三番線 is 3番線."""
    pieces, done = [], 0
    for number in numbers(text):
        if not number.weak and not text[number.start : number.end].isdigit():
            pieces += [text[done : number.start], in_digits(number.value)]
            done = number.end
    return "".join([*pieces, text[done:]])
