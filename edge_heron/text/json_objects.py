"""Reading the JSON that a model has written."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

_MOST_TRIES = 50


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"the number {text[:40]} is out of range")
    return number


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)


def parse_json(text: str) -> Any:
    """Raises ValueError for all that another program's parser could refuse, such as NaN."""
    try:
        value = _DECODER.decode(text)
        # Half of a surrogate pair fails here, whether it is written or escaped.
        (json.dumps(value, ensure_ascii=False) if "\\u" in text else text).encode()
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    return value


def whole_object(text: str) -> dict[str, Any] | None:
    """None unless the text is a JSON object and nothing else."""
    with suppress(ValueError):
        return value if isinstance(value := parse_json(text), dict) else None
    return None


def objects_in(text: str) -> Iterator[dict[str, Any]]:
    """Those that stand in prose or in a code fence, but none from inside another, whole or broken."""
    end = 0
    for start in islice(re.finditer(r'\{\s*["}]', text), _MOST_TRIES):
        if start.start() < end:
            continue
        try:
            end = _DECODER.raw_decode(text, start.start())[1]
        except json.JSONDecodeError as error:
            end = error.pos
        except (ValueError, RecursionError):
            return
        else:
            if (found := whole_object(text[start.start() : end])) is not None:
                yield found


def members(text: str) -> Iterator[tuple[str, Any, int]]:
    """Of a valid JSON object: each name and value, and where the value ends."""
    at = text.index("{")
    while (at := text.find('"', at)) >= 0:
        name, at = _DECODER.raw_decode(text, at)
        value, at = _DECODER.raw_decode(text, len(text) - len(text[at:].lstrip(": \t\r\n")))
        yield name, value, at
