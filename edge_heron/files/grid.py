"""Finding the header in rows of cells, as CSV and workbooks hold them."""

from collections.abc import Collection, Sequence
from pathlib import Path

from edge_heron.files.row import TableRow, column_name, excerpt, listed
from edge_heron_models.errors import EdgeHeronError

Required = Sequence[Collection[str]]
"""For each column that a table must have, the names that it may go by."""
HEADER_WITHIN = 20


class NoHeaderError(EdgeHeronError):
    def __init__(self, path: Path, candidates: Sequence[Sequence[str]], required: Required) -> None:
        if not candidates:
            super().__init__(f"{path} is empty")
            return
        nearest = min(candidates, key=lambda cells: (len(lacking(cells, required)), -sum(map(bool, cells))))
        super().__init__(
            f"{path} has no header with the columns {', '.join(next(iter(names)) for names in required)}: "
            f'"{lacking(nearest, required)[0]}" is not among {listed(filter(None, nearest))}; '
            "`columns` takes other names"
        )


def lacking(cells: Sequence[str], required: Required) -> list[str]:
    names = {column_name(cell[:1000]) for cell in cells}
    return [next(iter(choices)) for choices in required if names.isdisjoint(choices)]


class Header:
    def __init__(self, path: Path, number: int, cells: Sequence[str], unit: str) -> None:
        self._path, self._number, self._unit = path, number, unit
        self.cells = [cell.strip() for cell in cells]
        self._names = [column_name(cell) for cell in self.cells]
        if twice := next((name for name in self._names if name and self._names.count(name) > 1), None):
            raise EdgeHeronError(f'{path}, {unit} {number}: two columns are called "{excerpt(twice)}"')

    def require_title(self, number: int, cells: Sequence[str], required: Required) -> None:
        """What stands above the header is a title, unless sorting has moved the header in among the rows."""
        if len(cells) == len(self.cells) and sum(map(bool, cells)) >= min(len(cells), len(required) + 1):
            raise EdgeHeronError(
                f"{self._path}, {self._unit} {number}: a row stands above the header on {self._unit} "
                f"{self._number}"
            )

    def row(self, number: int, cells: Sequence[str]) -> TableRow:
        values = {name: cell for name, cell in zip(self.cells, cells, strict=False) if name}
        row = TableRow(self._path, number, values, self._unit)
        if len(cells) == len(self._names) and all(
            len(cell) < 1000 and column_name(cell) == name
            for cell, name in zip(cells, self._names, strict=True)
        ):
            raise row.error("the header is repeated here")
        return row
