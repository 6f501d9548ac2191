"""Reading JSON Lines, CSV or TSV whose rows are joined by question_id."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from edge_heron.events import Listener, ignore
from edge_heron.files.delimited import Required, read_delimited
from edge_heron.files.row import Problems, TableRow, column_name
from edge_heron.files.text import read_lines
from edge_heron.records.questions import QuestionId, question_id
from edge_heron_models.errors import EdgeHeronError

DELIMITED_SUFFIXES = (".csv", ".tsv", ".txt")  # Excel's "Unicode Text" is UTF-16 with tabs


def row_id(row: TableRow, column: str) -> QuestionId:
    try:
        return question_id(row.columns.get(column))
    except ValueError:
        raise row.error(f'"{column}" is missing, or is neither a whole number nor a name') from None


class TableReader:
    def __init__(
        self, on_event: Listener = ignore, encoding: str | None = None, keep_going: bool = False
    ) -> None:
        """`encoding` is for files that are not UTF-8. Without it, a notice names the guess."""
        self.on_event, self._encoding, self.problems = on_event, encoding, Problems(keep_going)

    def by_id(self, path: Path) -> dict[QuestionId, TableRow]:
        rows: dict[QuestionId, TableRow] = {}
        for row in self.rows(path, [["question_id"]]):
            with self.problems.noting():
                if (key := row_id(row, "question_id")) in rows:
                    raise row.error(f"question_id {key} is already on line {rows[key].line}")
                rows[key] = row
        return rows

    def rows(self, path: Path, required: Required) -> list[TableRow]:
        """`required` is how a header is told from a title."""
        lines, before = read_lines(path, self._encoding, self.on_event), len(self.problems.found)
        is_json = next((line.lstrip() for line in lines if line.strip()), "").startswith('{"')
        if path.suffix.lower() in DELIMITED_SUFFIXES and not is_json:
            rows = list(read_delimited(path, lines, required, self.problems))
        else:
            rows = list(_read_json_lines(path, lines, self.problems))
        if not rows and len(self.problems.found) == before:
            raise EdgeHeronError(f"{path} is empty")
        return rows


class _RepeatedKeyError(Exception):
    pass


def _read_json_lines(path: Path, lines: list[str], problems: Problems) -> Iterator[TableRow]:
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
            yield TableRow(path, number, values)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    seen: dict[str, Any] = {}
    for name, value in pairs:
        if seen.setdefault(column_name(name), value) is not value and seen[column_name(name)] != value:
            raise _RepeatedKeyError(name)
    return dict(pairs)
