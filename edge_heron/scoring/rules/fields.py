"""`fields`: F1 over a JSON object's `field:value` pairs, as llm-jp-eval-mm scores receipts."""

import json
import re
import unicodedata
from collections.abc import Iterator

from edge_heron.records.questions import Question
from edge_heron.records.scores import Score
from edge_heron.scoring.rules.outcomes import wrong
from edge_heron.scoring.rules.overlap import f1

_Pair = tuple[tuple[str, ...], str]
_FENCE = re.compile(r"```(?:json)?\s*(?=\{)", re.I)


def _leaves(value: object, path: tuple[str, ...] = ()) -> Iterator[_Pair]:
    """A list's items share one path, so their order does not count. What is null or empty gives ""."""
    if value in (None, [], {}):
        yield path, ""
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, (*path, key))
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, path)
    else:
        text = unicodedata.normalize("NFKC", str(value)).lower()
        yield path, " ".join(re.sub("[¥,]", "", text).split())


def _read(text: str) -> list[_Pair] | None:
    start = fence.end() if (fence := _FENCE.search(text)) else text.find("{")
    try:
        return list(_leaves(json.JSONDecoder().raw_decode(text, start)[0])) if start >= 0 else None
    except (ValueError, RecursionError):
        return None


def score(question: Question, answer: str) -> Score:
    if (wanted := _read(question.reference)) is None:
        return wrong("The reference is not a JSON object.")
    if (found := _read(answer)) is None:
        return wrong("The answer holds no valid JSON object.")
    asked = {path for path, _ in wanted}
    given = [(path, v) for path, v in found if v and any(path[:n] in asked for n in range(len(path) + 1))]
    extracted = ", ".join(f"{'.'.join(path)}: {value}" for path, value in given)
    return f1([pair for pair in wanted if pair[1]], given, "values", extracted)
