"""Reading a table in any of its forms: JSON Lines, a JSON array, CSV, TSV, a workbook or Parquet."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from edge_heron.events import Listener, ignore
from edge_heron.files.parquet import PARQUET, as_json, stream_parquet
from edge_heron.files.row import (
    HEADER_WITHIN,
    Header,
    NoHeaderError,
    Problems,
    Required,
    TableRow,
    column_name,
    excerpt,
    lacking,
)
from edge_heron.files.text import read_text, split_lines, stream_lines
from edge_heron.files.workbook import WORKBOOK_SUFFIXES, read_workbook
from edge_heron.records.questions import QuestionId, question_id
from edge_heron_models.errors import EdgeHeronError

DELIMITED_SUFFIXES = (".csv", ".tsv", ".txt")  # Excel's "Unicode Text" is UTF-16 with tabs
MAX_STREAMED_LINE = 64_000_000
_DELIMITERS = ",\t;"
_LONGEST_CELL = 131_072


def row_id(row: TableRow, column: str) -> QuestionId:
    try:
        return question_id(row.columns.get(column))
    except ValueError:
        raise row.error(f'"{column}" is missing, or is neither a whole number nor a name') from None


class TableReader:
    """In its methods, `required` is how a header is told from a title."""

    def __init__(
        self, on_event: Listener = ignore, encoding: str | None = None, keep_going: bool = False
    ) -> None:
        """`encoding` is for files that are not UTF-8. Without it, a notice names the guess."""
        self.on_event, self._encoding, self.problems = on_event, encoding, Problems(keep_going)

    def by_id(self, path: Path) -> dict[QuestionId, TableRow]:
        return self.keyed(self.rows(path, [["question_id"]]), "question_id")

    def keyed(self, rows: Iterable[TableRow], column: str) -> dict[QuestionId, TableRow]:
        found: dict[QuestionId, TableRow] = {}
        for row in rows:
            with self.problems.noting():
                if (key := row_id(row, column)) in found:
                    raise row.error(f"{column} {excerpt(key)} is already on {found[key].position}")
                found[key] = row
        return found

    def rows(self, path: Path, required: Required) -> list[TableRow]:
        before = self.problems.count
        rows = list(self._read(path, required))
        if not rows and self.problems.count == before:
            raise EdgeHeronError(f"{path} is empty")
        return rows

    def stream(self, path: Path, required: Required, label_names: bool = True) -> Iterator[TableRow]:
        """Parquet, CSV or TSV that holds images, and so may be of any size."""
        if path.suffix.lower() == PARQUET:
            return stream_parquet(path, label_names)
        lines = stream_lines(path, MAX_STREAMED_LINE)
        return read_delimited(path, lines, required, self.problems, MAX_STREAMED_LINE)

    def _read(self, path: Path, required: Required) -> Iterable[TableRow]:
        suffix = path.suffix.lower()
        if suffix == PARQUET:
            return (replace(row, values=json.loads(as_json(row.values))) for row in stream_parquet(path))
        if suffix in WORKBOOK_SUFFIXES:
            return read_workbook(path, required, self.problems, self.on_event)
        text = read_text(path, self._encoding, self.on_event)
        if re.match(r"\s*\[\s*(\{|\]\s*$)", text):
            return read_json_array(path, text, self.problems)
        lines = split_lines(path, text)
        if suffix in DELIMITED_SUFFIXES and not re.match(r'\s*\{"', text):
            return read_delimited(path, lines, required, self.problems)
        return read_json_lines(path, lines, self.problems)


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


def read_delimited(
    path: Path,
    lines: Iterable[str],
    required: Required,
    problems: Problems,
    longest_cell: int = _LONGEST_CELL,
) -> Iterator[TableRow]:
    """Holds one row at a time."""
    rest = iter(lines)
    start, delimiter, header = find_header(path, rest, required)
    reader = _reader(rest, delimiter)
    while True:
        number = start + reader.line_num + 1
        with problems.noting():
            before = csv.field_size_limit(longest_cell)  # one setting for the whole process
            try:
                cells = next(reader, None)
            except csv.Error as error:
                raise EdgeHeronError(f"{path}, line {number}: {error}; check this row's quotes") from None
            finally:
                csv.field_size_limit(before)
            if cells is None:
                return
            if not any(cell.strip() for cell in cells):
                continue
            row = header.row(number, cells)
            if len(cells) != len(header.cells):
                raise row.error(
                    f"{len(cells)} cells under {len(header.cells)} columns; "
                    f"a cell that holds {delimiter!r} or a line break must be in quotes"
                )
            yield row


def _reader(lines: Iterable[str], delimiter: str) -> Any:
    return csv.reader((line + "\n" for line in lines), delimiter=delimiter, strict=True)


def find_header(path: Path, lines: Iterator[str], required: Required) -> tuple[int, str, Header]:
    """Takes the lines up to the header from `lines`."""
    above: dict[int, str] = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        for delimiter in _DELIMITERS:
            if not lacking(cells := _cells(line, delimiter), required):
                header = Header(path, number, cells, "line")
                for earlier, text in above.items():
                    header.require_title(earlier, _cells(text, delimiter), required)
                return number, delimiter, header
        above[number] = line[:_LONGEST_CELL]
        if len(above) == HEADER_WITHIN:
            break
    raise NoHeaderError(path, [_cells(line, d) for line in above.values() for d in _DELIMITERS], required)


def _cells(line: str, delimiter: str) -> list[str]:
    with suppress(csv.Error):
        return list(next(_reader([line], delimiter)))
    return []
