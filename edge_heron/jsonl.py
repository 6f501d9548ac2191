"""Reading JSON Lines files whose rows are joined by question_id."""

import codecs
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edge_heron.events import QuestionId
from edge_heron_models.errors import EdgeHeronError


@dataclass(frozen=True)
class Row:
    place: str
    """The file and line, for messages."""
    values: dict[str, Any]

    def error(self, problem: str) -> EdgeHeronError:
        return EdgeHeronError(f"{self.place}: {problem}")

    def optional_text(self, name: str) -> str | None:
        value = self.values.get(name)
        if value is not None and not isinstance(value, str):
            raise self.error(f'"{name}" must be a string, not {json.dumps(value)[:40]}')
        return value

    def text(self, name: str, may_be_blank: bool = False) -> str:
        value = self.optional_text(name)
        if value is None:
            raise self.error(f'"{name}" is missing')
        if not value.strip() and not may_be_blank:
            raise self.error(f'"{name}" is empty')
        return value


def question_id(value: object) -> QuestionId:
    """7, 7.0 and "7" name the same question. Raises ValueError for what can name none."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, int) and not isinstance(value, bool):
        return value
    if isinstance(value, str) and (text := value.strip()):
        return int(text) if re.fullmatch(r"0|-?[1-9][0-9]{0,99}", text) else text
    raise ValueError(value)


def id_order(key: QuestionId) -> tuple[bool, QuestionId]:
    return isinstance(key, str), key


def read_by_id(path: Path) -> dict[QuestionId, Row]:
    rows: dict[QuestionId, Row] = {}
    for row in read_rows(path):
        try:
            key = question_id(row.values.get("question_id"))
        except ValueError:
            raise row.error('"question_id" is missing, or is neither a whole number nor a name') from None
        if key in rows:
            raise row.error(f"question_id {key} is already on {rows[key].place.rpartition(', ')[2]}")
        rows[key] = row
    if not rows:
        raise EdgeHeronError(f"{path} is empty")
    return rows


def read_rows(path: Path) -> Iterator[Row]:
    text = _read_text(path)
    # Not splitlines(), which also cuts at U+2028 inside a JSON string.
    for number, line in enumerate(re.split(r"\r\n|\n|\r", text), 1):
        if not (line := line.lstrip("\ufeff").strip()):  # files joined with cat keep each one's BOM
            continue
        place = f"{path}, line {number}"
        try:
            values = json.loads(line)
            json.dumps(values, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            raise EdgeHeronError(f"{place}: holds half of a surrogate pair, which is not text") from None
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "too large or too deeply nested")
            raise EdgeHeronError(f"{place}: not valid JSON ({cause}); expected one object a line") from None
        if not isinstance(values, dict):
            raise EdgeHeronError(f"{place}: expected one JSON object a line")
        yield Row(place, values)


def _read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        raise EdgeHeronError(f"{path} is missing") from None
    except OSError as error:
        raise EdgeHeronError(f"cannot read {path}: {error.strerror}") from None
    try:
        return data.decode(
            "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8"
        )
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise EdgeHeronError(f"{path}, line {line}: not {error.encoding.upper()}; save it as UTF-8") from None
