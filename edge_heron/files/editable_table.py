"""Changing cells of a CSV or TSV file, and leaving all else in it as a person or a spreadsheet saved it."""

import csv
import io
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from edge_heron.events import ignore
from edge_heron.files.disk import write_whole
from edge_heron.files.row import Required, column_name
from edge_heron.files.tables import find_header
from edge_heron.files.text import read_encoded
from edge_heron.text.language import tr
from edge_heron_models.errors import EdgeHeronError

_FORMULA = re.compile(r"[=+@＝＋－＠]|-(?![\d.]*$)")


@dataclass
class _Record:
    cells: list[str]
    text: str | None
    """As it stands in the file. None once it has changed."""


class EditableTable:
    """Read it afresh for each change, so that what another program saved meanwhile is kept."""

    def __init__(self, path: Path, required: Required, encoding: str | None = None) -> None:
        self._path = path
        text, self._encoding = read_encoded(path, encoding, ignore)
        self._mark = "\ufeff" if text.startswith("\ufeff") else ""
        lines = io.StringIO(text.removeprefix(self._mark), newline="").readlines()
        start, self._delimiter, _ = find_header(path, (line.rstrip("\r\n") for line in lines), required)
        self._title = "".join(lines[: start - 1])
        lines = lines[start - 1 :]
        self._line_end = lines[0][len(lines[0].rstrip("\r\n")) :] or "\r\n"
        self._was_ascii = text.isascii()
        reader, taken = csv.reader(lines, delimiter=self._delimiter, strict=True), 0
        records = []
        try:
            for cells in reader:
                records.append(_Record(cells, "".join(lines[taken : reader.line_num])))
                taken = reader.line_num
        except csv.Error as error:
            raise EdgeHeronError(f"{path}, line {start + taken}: {error}; check this row's quotes") from None
        self._header, *self._all = records
        self._rows = [record for record in self._all if any(cell.strip() for cell in record.cells)]
        if any(len(record.cells) != len(self.columns) for record in self._rows):
            raise EdgeHeronError(
                f"{path}: a row has too many or too few cells; edge-heron check names its line"
            )

    @property
    def columns(self) -> list[str]:
        return [column_name(cell) for cell in self._header.cells]

    @property
    def rows(self) -> list[dict[str, str]]:
        columns = self.columns
        return [dict(zip(columns, map(str.strip, record.cells), strict=True)) for record in self._rows]

    def update(self, row: int, cells: Mapping[str, str]) -> None:
        """A column that the table lacks is added at the right, unless its cell is empty."""
        record = self._rows[row]
        for name, text in cells.items():
            if text and name not in self.columns:
                for each in (self._header, *self._rows):
                    each.cells.append(name if each is self._header else "")
                    each.text = None
            if name in self.columns:
                # A spreadsheet takes a cell that starts with a space for text, and our reader trims it.
                record.cells[self.columns.index(name)] = f" {text}" if _FORMULA.match(text) else text
                record.text = None

    def append(self, cells: Mapping[str, str]) -> None:
        record = _Record([""] * len(self.columns), None)
        self._all.append(record)
        self._rows.append(record)
        self.update(len(self._rows) - 1, cells)

    def save(self) -> None:
        path = self._path
        for lock in (path.with_name(f"~${path.name}"), path.with_name(f".~lock.{path.name}#")):
            if lock.exists():
                raise EdgeHeronError(
                    tr(
                        "{table} is open in a spreadsheet, which would save over this. Close it there, or if "
                        "it is "
                        "closed, delete {lock}.",
                        table=path.name,
                        lock=lock,
                    )
                )
        text = self._title + "".join(map(self._text, (self._header, *self._all)))
        # Excel reads UTF-8 only after a byte order mark.
        mark = (
            "\ufeff" if self._was_ascii and self._encoding == "utf-8" and not text.isascii() else self._mark
        )
        try:
            data = (mark + text).encode(self._encoding)
        except UnicodeEncodeError:  # a character that its old encoding lacks
            data = text.encode("utf-8-sig")
        if not os.access(path, os.W_OK):
            raise EdgeHeronError(tr("{table} is read-only, so nothing was saved.", table=path))
        write_whole(path.resolve(), data)

    def _text(self, record: _Record) -> str:
        if record.text is not None:
            return record.text if record.text.endswith(("\n", "\r")) else record.text + self._line_end
        line = io.StringIO()
        csv.writer(line, delimiter=self._delimiter).writerow(record.cells)
        return line.getvalue().removesuffix("\r\n") + self._line_end
