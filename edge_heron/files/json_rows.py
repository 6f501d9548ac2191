"""Reading rows from JSON Lines, or from one JSON array."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from edge_heron.files.row import Problems, TableRow, column_name, excerpt
from edge_heron_models.errors import EdgeHeronError


class _RepeatedKeyError(Exception):
    pass


def read_json_lines(path: Path, lines: list[str], problems: Problems) -> Iterator[TableRow]:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        with problems.noting():
            values = _parse(line.strip(), path, number, "one object a line, or one array of objects")
            if not isinstance(values, dict):
                raise EdgeHeronError(f"{path}, line {number}: expected one JSON object a line")
            yield TableRow(path, number, values)


def read_json_array(path: Path, text: str, problems: Problems) -> Iterator[TableRow]:
    for number, values in enumerate(_parse(text, path, None, "one array of objects"), 1):
        with problems.noting():
            if not isinstance(values, dict):
                raise EdgeHeronError(f"{path}, item {number}: expected a JSON object")
            yield TableRow(path, number, values, "item")


def _parse(text: str, path: Path, line: int | None, expected: str) -> Any:
    place = f"{path}, line {line}" if line else str(path)
    try:
        value = json.loads(text, object_pairs_hook=_unique)
        json.dumps(value, ensure_ascii=False).encode()
    except _RepeatedKeyError as error:
        raise EdgeHeronError(f'{place}: the key "{excerpt(error)}" is there twice') from None
    except UnicodeEncodeError:
        raise EdgeHeronError(f"{place}: holds half of a surrogate pair, which is not text") from None
    except json.JSONDecodeError as error:
        raise EdgeHeronError(
            f"{path}, line {line or error.lineno}: not valid JSON ({error.msg}); expected {expected}"
        ) from None
    except (ValueError, RecursionError):
        raise EdgeHeronError(f"{place}: not valid JSON (too large or too deeply nested)") from None
    return value


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    seen: dict[str, Any] = {}
    for name, value in pairs:
        if seen.setdefault(column_name(name), value) is not value and seen[column_name(name)] != value:
            raise _RepeatedKeyError(name)
    return dict(pairs)
