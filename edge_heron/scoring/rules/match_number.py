"""`match`, where the reference is a number."""

import re

from edge_heron.records.scores import Score
from edge_heron.scoring.rules.outcomes import right, unclear, wrong
from edge_heron.scoring.rules.stance import concluded, denied, follows, hedged
from edge_heron.text.amounts import Amount, amount_at, same_amount
from edge_heron.text.numbers import (
    COUNTERS,
    CURRENCIES,
    Number,
    in_digits,
    numbers,
    unit_of,
)

_COUNTED = re.compile(rf"何([{COUNTERS}])|how many (\w+?)s?\b")
_NEXT_WORDS = re.compile(r"(?: (?!and\b|on\b|in\b|with\b)[a-z]+){1,3}")
_PRICE = re.compile(r"いくら|値段|価格|金額|how much|price|cost")
_ASKS_TOTAL = re.compile(r"合計|全部|合わせ|何[^色]|いくつ|total|together|how many")
_TOTAL = re.compile(
    r"(?:=|(?:合計|全部|合わせ[てる]と?)[^\d\n。]{0,4}|\btotal(?: \w+)?(?: is| of|:|s?))[ ¥$]*\Z"
)
_IN_TOTAL = re.compile(r"(?: [a-z]+)? (?:in total|altogether)")
_A_PART = re.compile(rf"[{COUNTERS}]は| (?:of|is|are)\b")
_DURATION = re.compile(r"(?<![\d.])(\d\d?)(?:時間(?:半|(\d\d?)分)| hours? (?:and )?(\d\d?) minutes?)")
_ERA_YEAR = re.compile(r"(?:明治|大正|昭和|平成|令和)\d\d?年 ?\((\d{4}年?)\)")
_NOT_OF_THINGS = "円階年月日時分秒歳才番号位度回倍割週"
_SAME_COUNTERS = ({"歳", "才"}, {"番", "号"}, {"番", "位"}, {"回", "度"})
_OFFERS = re.compile(r"\bor\b|どちら|どっち|どれ|それとも|ですか、|which")
_BOUND_BEFORE = re.compile(r"(?:(?:more|less|fewer) than|at least|\bover|少なくとも)[ ¥$]*\Z")
_BOUND_AFTER = re.compile(rf"[{COUNTERS}]?(?:以上|未満)")
_RANGE = re.compile(rf"[{COUNTERS}]? ?(?:[-~、,]|から|to) ?")
_NONE = re.compile(
    r"\bnone\b|\b(?:are|is|see) no\b|(?:n't|not)(?: see)? any"
    r"|(?<!では)(?<!じゃ)(?:いません|ありません|いない)|(?<!で)[はも]ない|^なし"
)


def _not_from(question: str, answer: str, found: list[Number]) -> list[Number]:
    """A number of the question can be the answer too, if it counts something else or was one on offer."""
    asked = [amount_at(question, number) for number in numbers(question) if not number.weak]
    values, phrases = {a.value for a in asked}, {(a.value, a.counter) for a in asked}
    return (
        [n for n in found if n.value not in values]
        or [n for n in found if (n.value, amount_at(answer, n).counter) not in phrases]
        or (found if len(found) == 1 and (len(answer) <= 8 or _OFFERS.search(question)) else [])
    )


def _of_the_kind_asked(question: str, answer: str, found: list[Number], wanted: Amount) -> list[Number]:
    if wanted.unit or _PRICE.search(question):
        measures = (wanted.unit.measure,) if wanted.unit else CURRENCIES
        return [n for n in found if (unit := unit_of(answer, n)) and unit.measure in measures]
    counted = _COUNTED.search(question)
    thing = wanted.counter or (counted and (counted[1] or counted[2]))
    if not thing:
        return []
    return [
        n
        for n in found
        if answer.startswith(thing, n.end)
        or ((words := _NEXT_WORDS.match(answer, n.end)) and thing in words[0])
    ]


def _conclusion(question: str, answer: str, found: list[Number]) -> list[Number]:
    stated = [n for n in found if concluded(answer, n.start)]
    if not stated and (_ASKS_TOTAL.search(question) or "=" in answer):
        stated = [n for n in found if follows(_TOTAL, answer, n.start) or _IN_TOTAL.match(answer, n.end)]
    # "There are three. One is red" counts three, and then describes some of them.
    if not stated and all(n.value < found[0].value and _A_PART.match(answer, n.end) for n in found[1:]):
        stated = found[:1]
    return stated[-1:]


def _is_vague(answer: str, number: Number, found: list[Number]) -> bool:
    """One of two guesses, an end of a range, or a bound."""
    if follows(_BOUND_BEFORE, answer, number.start) or _BOUND_AFTER.match(answer, number.end):
        return True
    others = [n for n in found if n.value != number.value]
    return (bool(others) and hedged(answer, number.start, number.end)) or any(
        _RANGE.fullmatch(answer, min(n.end, number.end), max(n.start, number.start)) for n in others
    )


def _counts_something_else(question: str, given: Amount, wanted: Amount) -> bool:
    """People mix up 個, 匹 and 羽, but no one counts birds in floors, or months in days."""
    asked = _COUNTED.search(question)
    counters = {given.counter, wanted.counter or (asked and asked[1]) or ""}
    if (given.unit and wanted.unit) or not counters <= set(COUNTERS) or counters in _SAME_COUNTERS:
        return False
    return len(counters) > 1 and not counters.isdisjoint(_NOT_OF_THINGS)


def _in_minutes(duration: re.Match[str]) -> str:
    return f"{60 * int(duration[1]) + int(duration[2] or duration[3] or 30)}分"


def score(question: str, answer: str, wanted: Amount) -> Score:
    answer = _DURATION.sub(_in_minutes, _ERA_YEAR.sub(r"\1", answer))
    mentioned = [n for n in numbers(answer) if not denied(answer, n.start, n.end)]
    found = _not_from(question, answer, [n for n in mentioned if not n.weak] or mentioned)
    if not found:
        if wanted.value == 0 and _NONE.search(answer):
            return right("The answer says that there are none.", "0")
        return wrong("The answer gives no number of its own.")
    found = (
        _conclusion(question, answer, found) or _of_the_kind_asked(question, answer, found, wanted) or found
    )
    values = list(dict.fromkeys(in_digits(n.value) for n in found))
    if len(values) > 1:
        return unclear("The answer gives several numbers.", ", ".join(values))
    if _is_vague(answer, found[0], mentioned):
        return unclear("The answer gives a range or a guess, not one number.", values[0])
    given = amount_at(answer, found[0])
    if _counts_something_else(question, given, wanted):
        return wrong("The answer's number is not of the kind that was asked for.", values[0])
    if same_amount(given, wanted):
        return right("The answer gives the reference's number.", values[0])
    if given.value == wanted.value:
        return wrong("The answer gives the reference's number in another unit.", values[0])
    return wrong(f"The answer gives {values[0]}, not {in_digits(wanted.value)}.", values[0])
