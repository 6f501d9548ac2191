"""Reading the two marks out of a judge's reply. What is ambiguous is refused, never guessed."""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, takewhile
from typing import TypeGuard

from edge_heron.records.judges import Marks
from edge_heron.text.reasoning import ends_reasoning, split_reasoning, starts_reasoning

_Claim = tuple[int, float]
"""An assistant's number, and a mark that the reply gives it."""
_LONGEST_LINE = 2000
_MOST_JSON_VALUES = 20

_NUMBER = r"([0-9]{1,3}(?:\.[0-9]{1,4})?)"
_MARK = rf"{_NUMBER}(?: ?/ ?10)?(?: ?点)?"
_HEADING = r"(?:(?:overall |final )?(?:scores?|ratings?|output)|スコア|評価|点数) ?: ?"
# A comma must have a space beside it: "7,5" may be one decimal.
_TWO = rf"{_MARK}(?: ?, | ,| ?、 ?| |(?<=点) ?[,/]? ?(?=[0-9.]+ ?点)){_MARK}"
_PAIR = re.compile(rf"(?:{_HEADING})?[(\[]? ?{_TWO} ?[)\]]?[.。]?", re.I)
_HEADING_LINE = re.compile(_HEADING, re.I)
_ASSISTANT = r"(?:assistant|アシスタント) ?([12])"
_LABEL = rf"{_ASSISTANT}(?:'s)?(?: score|の(?:スコア|評価|点数))? ?(?::|は(?= ?[0-9.]+点)) ?(?:score ?: ?)?"
_LABELLED = re.compile(rf"(?:- )?{_LABEL}{_MARK}(?: ?\([^0-9].*\))?(?:です)?[.。]?", re.I)
_BEFORE_SECOND_LABEL = re.compile(r"[,;、]? ?(?=(?:assistant|アシスタント) ?2)", re.I)
_A_SCORE_OF = r"(?:an? )?(?:(?:score|rating) of )?"
_IN_PROSE = [
    re.compile(rf"{wording}{_NUMBER}(?![0-9])", re.I)
    for wording in (
        rf"\b(?:gives?|gave|giving|rated?|awards?|scored?) {_ASSISTANT} {_A_SCORE_OF}",
        rf"\band {_ASSISTANT} an? (?:(?:score|rating) of )?",
        rf"{_ASSISTANT} (?:deserves|gets|receives|scores|earns|is (?:rated|given)) {_A_SCORE_OF}",
        rf"{_ASSISTANT}(?:には|は|に) ?(?=[0-9.]+点)",
    )
]
# Two numbers side by side that are not part of a longer list.
_QUOTED_PAIR = re.compile(
    rf"(?<![0-9.])(?<![0-9][ ,、])(?<![0-9], ){_MARK}(?: ?[,、] ?| |(?<=点) ?/? ?){_MARK}"
    r"(?![0-9]|[ ,、]+[0-9])"
)
_JSON_START = re.compile(r"(?:^|(?<=```json)|(?<=:))[ \t]*(?=\{|\[\s*\{)", re.M)
_JSON_MARK = re.compile(
    r"(?:score|rating)?(?:assistant|アシスタント|score|rating)([12])(?:の?(?:score|rating|スコア))?"
)
_JSON_GROUP = re.compile(r"(?:overall|final)?(?:scores?|ratings?|evaluation|result|スコア|評価|点数)|overall")


def valid_marks(reference: object, answer: object) -> Marks | None:
    """The rubric asks for 1 to 10. Judges also give 0, and dropping it would flatter the worst answers."""
    if not (_is_mark(reference) and _is_mark(answer)):
        return None
    return Marks(float(reference), float(answer))


def _is_mark(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= 10


def read_marks(content: str, shown: Sequence[str] = (), cut_off: bool = False) -> Marks | None:
    """The rubric asks for a first line of two numbers. Failing that, all marks after reasoning must agree.

    `shown` is the texts that were judged. What could be a quotation from them is never taken for a mark.
    """
    text = split_reasoning(content).reply
    # A reply that is cut off may be reasoning whose opening tag was in the prompt.
    opening_only = cut_off and not ends_reasoning(content)
    if any(map(ends_reasoning, shown)) and ends_reasoning(content):  # the tag may be a quotation too
        if starts_reasoning(content) and ends_reasoning(text):
            return None
        text, opening_only = text if starts_reasoning(content) else content, True
    if cut_off:  # "8 1" could have been "8 10"
        text = text.rpartition("\n")[0]
    quotable = _Quotable(shown)
    lines = [line for line in map(_plain, text.split("\n")) if line]
    if lines and (first := _PAIR.fullmatch(lines[0])) and not quotable.has_pair(first):
        return valid_marks(float(first[1]), float(first[2]))
    if opening_only:
        lines = list(
            takewhile(lambda line: _HEADING_LINE.fullmatch(line) or any(_labelled(line, quotable)), lines)
        )
    claims = set() if opening_only else set(_in_json(text, quotable))
    for number, line in enumerate(lines, 1):
        # Amid prose, a bare pair could be anything, such as a point in the image.
        pair = _PAIR.fullmatch(line)
        if pair and (":" in line or number == len(lines)) and not quotable.has_pair(pair):
            claims |= {(1, float(pair[1])), (2, float(pair[2]))}
        claims.update(_labelled(line, quotable))
    # A sentence is too loose to take marks from, but it can contradict them.
    if [assistant for assistant, _ in sorted(claims)] != [1, 2] or not set(_in_prose(lines)) <= claims:
        return None
    return valid_marks(*(mark for _, mark in sorted(claims)))


class _Quotable:
    def __init__(self, texts: Sequence[str]) -> None:
        lines = [_plain(line, None) for text in texts for line in text.split("\n")]
        self._pairs = {(float(a), float(b)) for line in lines for a, b in _QUOTED_PAIR.findall(line)}
        self._squeezed = "".join(lines).replace(" ", "").casefold()

    def has_pair(self, pair: re.Match[str]) -> bool:
        return (float(pair[1]), float(pair[2])) in self._pairs

    def has(self, text: str) -> bool:
        return _plain(text, None).replace(" ", "").casefold() in self._squeezed


def _labelled(line: str, quotable: _Quotable) -> Iterator[_Claim]:
    for part in _BEFORE_SECOND_LABEL.split(line):
        if (found := _LABELLED.fullmatch(part)) and not quotable.has(part[found.start(1) : found.end(2)]):
            yield int(found[1]), float(found[2])


def _in_prose(lines: list[str]) -> Iterator[_Claim]:
    for line in lines:
        for pattern in _IN_PROSE:
            yield from ((int(assistant), float(mark)) for assistant, mark in pattern.findall(line))


def _in_json(text: str, quotable: _Quotable) -> Iterator[_Claim]:
    """From each object that starts a line or a code block, or follows a colon."""
    # As pairs, since a key that is given twice must not settle on its last value.
    decoder, end = json.JSONDecoder(object_pairs_hook=tuple), 0
    for start in islice((found.end() for found in _JSON_START.finditer(text)), _MOST_JSON_VALUES):
        if start < end:
            continue
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            return  # what follows is inside it, and may be the marks of one criterion
        if not quotable.has(text[start:end]):
            with suppress(RecursionError):
                yield from _in_value(value, quotable)


def _in_value(value: object, quotable: _Quotable) -> Iterator[_Claim]:
    if isinstance(value, str) and (pair := _PAIR.fullmatch(_plain(value))) and not quotable.has_pair(pair):
        value = [pair[1], pair[2]]
    if isinstance(value, list):
        if len(value) == 2 and not any(isinstance(item, tuple | list) for item in value):
            yield from ((number, _json_mark(item)) for number, item in enumerate(value, 1))
        for item in value:
            yield from _in_value(item, quotable) if isinstance(item, tuple) else ()
    elif isinstance(value, tuple):
        if whose := re.fullmatch(rf"{_ASSISTANT}|([12])", str(dict(_keyed(value)).get("assistant")), re.I):
            yield int(whose[1] or whose[2]), _json_mark(value)
        for key, item in _keyed(value):
            if found := _JSON_MARK.fullmatch(key):
                if not isinstance(item, str) or re.fullmatch(_MARK, _plain(item)):  # or it is a remark
                    yield int(found[1]), _json_mark(item)
            elif _JSON_GROUP.fullmatch(key):
                yield from _in_value(item, quotable)


def _json_mark(value: object) -> float:
    """Off the scale where it is no mark, which fails the whole reply."""
    if isinstance(value, tuple):
        given = [item for key, item in _keyed(value) if _JSON_GROUP.fullmatch(key)]
        value = next(iter(given)) if len(given) == 1 else None
    found = re.fullmatch(_MARK, _plain(str(value)))
    return float(found[1]) if found else -1.0


def _keyed(pairs: tuple[tuple[str, object], ...]) -> Iterator[tuple[str, object]]:
    return ((re.sub(r"[ _-]", "", unicodedata.normalize("NFKC", key)).lower(), item) for key, item in pairs)


def _plain(line: str, longest: int | None = _LONGEST_LINE) -> str:
    """Without Markdown, full-width forms or runs of white space."""
    line = line if longest is None or len(line) <= longest else line[:longest] + "…"
    line = unicodedata.normalize("NFKC", line.replace("，", "、"))
    line = re.sub(r"^\s*(```\w*\s*$|#+ )", "", line)
    # Only at a word's edge: "1*0" must not become 10.
    line = re.sub(r"(?<![0-9.*`_])[*`_]+|(?<![*`_])[*`_]+(?![0-9*`_]|\.[0-9])", "", line)
    return " ".join(line.split())
