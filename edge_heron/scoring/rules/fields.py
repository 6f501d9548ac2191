"""`fields`: a JSON object, field by field. Each value is compared as its type in the reference asks."""

import json
import math
import re
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache
from typing import Any

from edge_heron.records.questions import Question
from edge_heron.records.scores import Score
from edge_heron.scoring.rules.outcomes import part, wrong
from edge_heron.text.amounts import Amount, as_amount, same_amount
from edge_heron.text.folding import YES_OR_NO, as_hiragana, plain
from edge_heron.text.json_objects import objects_in, whole_object
from edge_heron.text.language import tr
from edge_heron.text.moments import Moment, as_moment
from edge_heron_models.errors import one_line

_MOST_REASONS = 6
_MOST_PAIRS = 40_000  # beyond this, a list's items are compared in their order
_CODE = re.compile(r"0\d+")  # its leading zeros count
_NOTHING: tuple[object, ...] = (None, "", [], {})
_Result = tuple[float, list[str]]
"""From 0 to 1, and what is wrong."""


def score(question: Question, answer: str) -> Score:
    """The mean over the reference's fields. Others in the answer do not count."""
    if not (wanted := whole_object(question.reference)):
        return wrong(tr("The reference is not a JSON object."))
    found = list(objects_in(answer))
    about = [each for each in found if not each or each.keys() & wanted.keys()]
    if not about:
        why = tr("The answer has none of the fields {names}.", names=", ".join(wanted))
        return replace(
            wrong(why if found else tr("The answer holds no valid JSON object.")),
            fields=dict.fromkeys(wanted, 0.0),
        )
    if len(about) > 1 and re.search(r"\}\s*,\s*\{", answer):
        return replace(
            wrong(tr("The answer is a list of objects, not one.")), fields=dict.fromkeys(wanted, 0.0)
        )
    given = about[-1]  # an earlier one is an example, or a draft
    results = {name: _compare(value, given.get(name), name) for name, value in wanted.items()}
    points, faults = _mean(list(results.values()))
    listed = tr("; ").join([*faults[:_MOST_REASONS], *([tr("and more")] if faults[_MOST_REASONS:] else [])])
    whole = part(
        points, tr("{faults}.", faults=listed) if faults else tr("Every field is right."), _shown(given, 200)
    )
    return replace(whole, fields={name: result[0] for name, result in results.items()})


def _compare(wanted: Any, given: Any, place: str) -> _Result:
    """A field that is left out, or empty, is null: not in the picture."""
    if wanted in _NOTHING or given in _NOTHING:
        is_right = _is_nothing(wanted) and _is_nothing(given)
    elif isinstance(wanted, dict) and isinstance(given, dict):
        return _mean([_compare(value, given.get(name), f"{place}.{name}") for name, value in wanted.items()])
    elif isinstance(wanted, list):
        return _compare_lists(wanted, given if isinstance(given, list) else [given], place)
    else:
        is_right = same_value(wanted, given)
    if is_right:
        return 1.0, []
    return 0.0, [
        tr(
            "{field} is {given}, and should be {wanted}",
            field=place,
            given=_shown(given),
            wanted=_shown(wanted),
        )
    ]


def _is_nothing(value: Any) -> bool:
    return all(map(_is_nothing, value.values())) if isinstance(value, dict) else value in _NOTHING


def _compare_lists(wanted: list[Any], given: list[Any], place: str) -> _Result:
    """Order does not count. Items pair off, the most alike first, and one that is left over scores 0."""
    rows, columns = range(len(wanted)), range(len(given))
    is_short = len(wanted) * len(given) <= _MOST_PAIRS
    pairs = [(r, c) for r in rows for c in columns] if is_short else list(zip(rows, columns, strict=False))
    results = {(r, c): _compare(wanted[r], given[c], f"{place}[{c}]") for r, c in pairs}
    missing, extra, paired = set(rows), set(columns), []
    for row, column in sorted(pairs, key=lambda pair: (-results[pair][0], abs(pair[0] - pair[1]))):
        if row in missing and column in extra:
            missing.remove(row)
            extra.remove(column)
            paired.append(results[row, column])
    paired += [
        (0.0, [tr("{field} lacks {item}", field=place, item=_shown(wanted[row]))]) for row in sorted(missing)
    ]
    paired += [
        (0.0, [tr("{field} should not have {item}", field=place, item=_shown(given[column]))])
        for column in sorted(extra)
    ]
    return _mean(paired)


def _mean(results: list[_Result]) -> _Result:
    faults = [fault for _, each in results for fault in each]
    return math.fsum(points for points, _ in results) / len(results), faults


def same_value(wanted: Any, given: Any) -> bool:
    if isinstance(wanted, dict | list) or isinstance(given, dict | list):
        return False
    if isinstance(wanted, bool) or isinstance(given, bool):
        return YES_OR_NO.get(_folded(str(wanted))) is YES_OR_NO.get(_folded(str(given)))
    accepted = [wanted, *wanted.split("|")] if isinstance(wanted, str) else [wanted]
    return any(_same(each, given) for each in dict.fromkeys(accepted))


@lru_cache(maxsize=16384, typed=True)
def _same(wanted: str | float, given: str | float) -> bool:
    if isinstance(wanted, str) and isinstance(given, str):
        if _folded(wanted) == _folded(given):
            return True
        if (ours := as_moment(wanted)) and (theirs := as_moment(_as_date(given))):
            return _same_moment(ours, theirs)
    if isinstance(wanted, str) and _CODE.fullmatch(_folded(wanted)):
        return False
    one, other = _amount(wanted), _amount(given)
    return bool(one and other and same_amount(other, one))


def _as_date(text: str) -> str:
    """Without the forms of ISO 8601 that prose does not use: 20260105, and a time of midnight."""
    return re.sub(r"^(\d{4})-?(\d\d)-?(\d\d)(?:[T ]00:00:00Z?)?$", r"\1-\2-\3", text)


def _same_moment(wanted: Moment, given: Moment) -> bool:
    if (wanted.kind, wanted.value) != (given.kind, given.value):
        return False
    if wanted.kind == "date":
        return wanted.detail in (None, given.detail)
    on_a_24_hour_clock = int(wanted.value[0] == 0)  # 12:30 is after noon, and 9:30 before it
    return len({on_a_24_hour_clock if each.detail is None else each.detail for each in (wanted, given)}) == 1


def _amount(value: str | float) -> Amount | None:
    return as_amount(plain(value).lower()) if isinstance(value, str) else Amount(Decimal(str(value)))


def _folded(text: str) -> str:
    return re.sub(r"[\s・]", "", as_hiragana(plain(text).lower())).strip("。.「」") or text


def _shown(value: object, limit: int = 60) -> str:
    return one_line(json.dumps(value, ensure_ascii=False), limit)
