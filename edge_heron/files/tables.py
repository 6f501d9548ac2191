"""Reading JSON Lines, CSV or TSV whose rows are joined by question_id."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from edge_heron.events import QuestionId
from edge_heron.files.delimited import Required, read_delimited
from edge_heron.files.row import Problems, Row, column_name
from edge_heron.files.text import read_lines
from edge_heron_models.errors import EdgeHeronError

DELIMITED_SUFFIXES = (".csv", ".tsv", ".txt")  # Excel's "Unicode Text" is UTF-16 with tabs


def question_id(value: object) -> QuestionId:
    """7, 7.0, "7" and "7.0" name the same question. Raises ValueError for what can name none."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, int) and not isinstance(value, bool):
        return value
    if isinstance(value, str) and (text := value.strip()):
        return int(whole[1]) if (whole := re.fullmatch(r"(0|-?[1-9][0-9]{0,99})(\.0)?", text)) else text
    raise ValueError(value)


def id_order(key: QuestionId) -> tuple[bool, QuestionId]:
    return isinstance(key, str), key


def row_id(row: Row, column: str) -> QuestionId:
    try:
        return question_id(row.columns.get(column))
    except ValueError:
        raise row.error(f'"{column}" is missing, or is neither a whole number nor a name') from None


def read_by_id(path: Path, problems: Problems | None = None) -> dict[QuestionId, Row]:
    rows: dict[QuestionId, Row] = {}
    problems = problems or Problems()
    for row in read_rows(path, [["question_id"]], problems):
        with problems.noting():
            if (key := row_id(row, "question_id")) in rows:
                raise row.error(f"question_id {key} is already on line {rows[key].line}")
            rows[key] = row
    return rows


def read_rows(path: Path, required: Required, problems: Problems) -> list[Row]:
    """`required` is how a header is told from a title."""
    lines, before = read_lines(path), len(problems.found)
    is_json = next((line.lstrip() for line in lines if line.strip()), "").startswith('{"')
    if path.suffix.lower() in DELIMITED_SUFFIXES and not is_json:
        rows = list(read_delimited(path, lines, required, problems))
    else:
        rows = list(_read_json_lines(path, lines, problems))
    if not rows and len(problems.found) == before:
        raise EdgeHeronError(f"{path} is empty")
    return rows


class _RepeatedKeyError(Exception):
    pass


def _read_json_lines(path: Path, lines: list[str], problems: Problems) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        place = f"{path}, line {number}"
        with problems.noting():
            try:
                values = json.loads(line.strip(), object_pairs_hook=_unique)
                json.dumps(values, ensure_ascii=False).encode()
            except _RepeatedKeyError as error:
                raise EdgeHeronError(f'{place}: the key "{error}" is there twice') from None
            except UnicodeEncodeError:
                raise EdgeHeronError(f"{place}: holds half of a surrogate pair, which is not text") from None
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", "too large or too deeply nested")
                raise EdgeHeronError(
                    f"{place}: not valid JSON ({cause}); expected one object a line"
                ) from None
            if not isinstance(values, dict):
                raise EdgeHeronError(f"{place}: expected one JSON object a line")
            yield Row(path, number, values)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    seen: dict[str, Any] = {}
    for name, value in pairs:
        if seen.setdefault(column_name(name), value) is not value and seen[column_name(name)] != value:
            raise _RepeatedKeyError(name)
    return dict(pairs)
