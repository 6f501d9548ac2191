"""Reading CSV and TSV as spreadsheets save them."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from edge_heron.files.row import HEADER_WITHIN, Header, NoHeaderError, Problems, Required, TableRow, lacking
from edge_heron_models.errors import EdgeHeronError

_DELIMITERS = ",\t;"
_LONGEST_CELL = 131_072


def read_delimited(
    path: Path,
    lines: Iterable[str],
    required: Required,
    problems: Problems,
    longest_cell: int = _LONGEST_CELL,
) -> Iterator[TableRow]:
    """Holds one row at a time."""
    rest = iter(lines)
    start, delimiter, header = _find_header(path, rest, required)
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


def _find_header(path: Path, lines: Iterator[str], required: Required) -> tuple[int, str, Header]:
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
