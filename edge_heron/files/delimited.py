"""Reading CSV and TSV as spreadsheets save them."""

import csv
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from edge_heron.files.row import Problems, TableRow, column_name
from edge_heron_models.errors import EdgeHeronError

Required = Sequence[Collection[str]]
"""For each column that a table must have, the names that it may go by."""
_DELIMITERS = ",\t;"
_HEADER_WITHIN = 20


def read_delimited(
    path: Path, lines: list[str], required: Required, problems: Problems
) -> Iterator[TableRow]:
    start, delimiter, header = _find_header(path, lines, required)
    names = [column_name(name) for name in header]
    if twice := next((name for name in names if name and names.count(name) > 1), None):
        raise EdgeHeronError(f'{path}, line {start + 1}: two columns are called "{twice}"')
    reader = _reader(lines[start + 1 :], delimiter)
    while True:
        number = start + reader.line_num + 2
        with problems.noting():
            try:
                cells = next(reader, None)
            except csv.Error as error:
                raise EdgeHeronError(f"{path}, line {number}: {error}; check this row's quotes") from None
            if cells is None:
                return
            row = TableRow(
                path, number, {name: cell for name, cell in zip(header, cells, strict=False) if name}
            )
            if not any(cell.strip() for cell in cells):
                continue
            if len(cells) != len(header):
                raise row.error(
                    f"{len(cells)} cells under {len(header)} columns; "
                    f"a cell that holds {delimiter!r} or a line break must be in quotes"
                )
            if [column_name(cell) for cell in cells] == names:
                raise row.error("the header is repeated here")
            yield row


def _reader(lines: list[str], delimiter: str) -> Any:
    return csv.reader((line + "\n" for line in lines), delimiter=delimiter, strict=True)


def _find_header(path: Path, lines: list[str], required: Required) -> tuple[int, str, list[str]]:
    filled = list(islice((index for index, line in enumerate(lines) if line.strip()), _HEADER_WITHIN))
    for position, index in enumerate(filled):
        for delimiter in _DELIMITERS:
            header = [name.strip() for name in _cells(lines[index], delimiter)]
            if not all(set(choices) & set(map(column_name, header)) for choices in required):
                continue
            # Lines above the header are titles, unless sorting has moved the header in among the rows.
            for above in filled[:position]:
                cells = _cells(lines[above], delimiter)
                if len(cells) == len(header) and sum(map(bool, cells)) >= len(required):
                    raise EdgeHeronError(
                        f"{path}, line {above + 1}: a row stands above the header on line {index + 1}"
                    )
            return index, delimiter, header
    wanted = ", ".join(next(iter(choices)) for choices in required)
    raise EdgeHeronError(
        f"{path} is empty" if not filled else f"{path} has no header with the columns {wanted}"
    )


def _cells(line: str, delimiter: str) -> list[str]:
    with suppress(csv.Error):
        return list(next(_reader([line], delimiter)))
    return []
