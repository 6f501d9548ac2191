"""Reading a sheet of an Excel workbook, with each cell as the text that it shows."""

import io
import re
import warnings
import zipfile
from bisect import bisect
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from edge_heron.events import Listener, Notice
from edge_heron.files.cell_formats import LOCAL_FORMATS, shown
from edge_heron.files.row import (
    HEADER_WITHIN,
    Header,
    NoHeaderError,
    Problems,
    Required,
    TableRow,
    excerpt,
    lacking,
    listed,
)
from edge_heron.files.text import MAX_FILE_BYTES, read_bytes
from edge_heron_models.errors import EdgeHeronError, one_line

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_MAX_UNPACKED_BYTES = 4 * MAX_FILE_BYTES

_Sheet = dict[int, list[str]]
"""The rows that are not blank, by number."""


class _NoValue(str):
    """A cell that cannot be read. Its text says why."""


def read_workbook(
    path: Path, required: Required, problems: Problems, on_event: Listener
) -> Iterator[TableRow]:
    """From the first sheet that has the header."""
    sheets = _read_sheets(path)
    tops = [(name, *row) for name, sheet in sheets.items() for row in islice(sheet.items(), HEADER_WITHIN)]
    headers = [(name, number) for name, number, cells in tops if not lacking(cells, required)]
    if not headers:
        raise NoHeaderError(path, [cells for _, _, cells in tops], required)
    chosen, start = headers[0]
    if others := [name for name, sheet in sheets.items() if sheet and name != chosen]:
        on_event(Notice(f"{path}: read the sheet {chosen}, and ignored {listed(others)}"))
    header = Header(path, start, sheets[chosen][start], "row")
    for number, cells in sheets[chosen].items():
        cells = cells + [""] * (len(header.cells) - len(cells))
        if number < start:
            header.require_title(number, cells, required)
        elif number > start:
            with problems.noting():
                row = header.row(number, cells)
                for name, cell in row.values.items():
                    if isinstance(cell, _NoValue):
                        raise row.error(f'"{name}" {cell}')
                yield row


def _read_sheets(path: Path) -> dict[str, _Sheet]:
    from openpyxl import load_workbook

    data = io.BytesIO(read_bytes(path))
    try:
        parts = zipfile.ZipFile(data).infolist()
        if sum(part.file_size for part in parts if "/media/" not in part.filename) > _MAX_UNPACKED_BYTES:
            raise EdgeHeronError(f"{path} unpacks to more than {_MAX_UNPACKED_BYTES // 10**6} MB; split it")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which we do not read
            values: Any = load_workbook(data, read_only=True, data_only=True)
            formulas = load_workbook(data, read_only=True)
            values._date_formats = values._timedelta_formats = set()  # so that dates stay numbers
            return {
                sheet.title: _merged_down(dict(_rows(sheet, formulas[sheet.title])), sheet)
                for sheet in values.worksheets
                if sheet.sheet_state == "visible"
            }
    except EdgeHeronError:
        raise
    except Exception as error:  # openpyxl raises whatever the damage happens to cause
        raise EdgeHeronError(
            f"{path} is not a readable workbook ({one_line(error, 100)}); save it again, with no password"
        ) from None


def _merged_down(rows: _Sheet, sheet: Any) -> _Sheet:
    """A cell that is merged over several rows belongs to each. In read-only mode, openpyxl does not say."""
    from openpyxl.utils import range_boundaries

    with sheet._get_source() as source:
        areas = re.findall(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', source.read())
    numbers = list(rows)
    for area in areas:
        column, top, _, bottom = (bound or 0 for bound in range_boundaries(area.decode()))
        for text in rows.get(top, [])[column - 1 : column]:
            for number in numbers[bisect(numbers, top) : bisect(numbers, bottom)]:
                rows[number] += [""] * (column - len(rows[number]))
                rows[number][column - 1] = text
    return rows


def _rows(values: Any, formulas: Any) -> Iterator[tuple[int, list[str]]]:
    for sheet in (values, formulas):
        sheet.reset_dimensions()  # some writers record them wrongly
    for number, pair in enumerate(zip(values.iter_rows(), formulas.iter_rows(), strict=True), 1):
        cells = [_text(value, formula) for value, formula in zip(*pair, strict=True)]
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield number, cells


def _text(cell: Any, formula: Any) -> str:
    from openpyxl.utils.datetime import to_excel
    from openpyxl.utils.escape import unescape

    value = cell.value
    if cell.data_type == "e" or (formula.data_type == "f" and value is None and cell.data_type == "n"):
        return _NoValue(f"has no value, only {excerpt(value or formula.value, 40)}; fix it in Excel")
    if value is None or isinstance(value, str):
        return unescape(value or "").encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, bool):
        return str(value).upper()
    if not isinstance(value, int | float):  # some writers store a date as ISO 8601
        value = to_excel(value, cell.parent.parent.epoch)  # type: ignore[no-untyped-call]
    if abs(value) >= 1e15:
        return _NoValue("has more digits than Excel keeps; format the cell as text, and type it again")
    cell_format = LOCAL_FORMATS.get(cell.style_array.numFmtId, cell.number_format)
    try:
        return shown(value, cell_format, cell.parent.parent.epoch)
    except (ValueError, ArithmeticError, StopIteration):
        return _NoValue(f"has a format that cannot be followed, {excerpt(cell_format)}; format it as text")
