"""One row of a user's file, and the faults found in such rows."""

import ast
import json
import unicodedata
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from edge_heron_models.errors import EdgeHeronError

Required = Sequence[Collection[str]]
"""For each column that a table must have, the names that it may go by."""
HEADER_WITHIN = 20


@lru_cache(1024)
def column_name(name: str) -> str:
    """`Question ID` and `question_id` are one column."""
    return "_".join(unicodedata.normalize("NFKC", name).lower().replace("-", " ").split())


def excerpt(text: object, limit: int = 60) -> str:
    """Both ends of a cell, which may be megabytes long."""
    whole = str(text)
    return whole if len(whole) <= limit else f"{whole[: limit // 2]}…{whole[-limit // 2 :]}"


def listed(names: Iterable[str], most: int = 12) -> str:
    found = [excerpt(name) for name in names]
    return ", ".join(found[:most]) + (f" and {len(found) - most} more" if found[most:] else "")


def as_list(cell: object) -> list[Any] | None:
    """A list, or one that JSON or Python has written into a text cell."""
    if isinstance(cell, list):
        return cell
    if isinstance(cell, str) and (text := cell.strip()).startswith("[") and text.endswith("]"):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # LaTeX's backslashes
                    found = parse(text)
                return found if isinstance(found, list) and _is_text(found) else None
    return None


def _is_text(items: list[Any]) -> bool:
    """An escape can spell half of a surrogate pair, which nothing could store."""
    return not any("\ud800" <= c <= "\udfff" for item in items if isinstance(item, str) for c in item)


def as_text(cell: object) -> str | None:
    """Text or a number, as a spreadsheet would hold it. None for anything else."""
    if isinstance(cell, bool) or not isinstance(cell, str | int | float):
        return None
    return "" if cell != cell else str(cell)  # pandas writes NaN for an empty cell


@dataclass(frozen=True)
class TableRow:
    path: Path
    line: int
    values: dict[str, Any]
    """As written."""
    unit: str = "line"
    """What `line` counts."""

    @property
    def position(self) -> str:
        return f"{self.unit} {self.line}"

    @property
    def place(self) -> str:
        return f"{self.path}, {self.position}"

    @cached_property
    def columns(self) -> dict[str, Any]:
        return {column_name(name): value for name, value in self.values.items()}

    def error(self, problem: str) -> EdgeHeronError:
        return EdgeHeronError(f"{self.place}: {excerpt(problem, 400)}")

    def optional_text(self, name: str) -> str | None:
        value = self.columns.get(name)
        if value is not None and not isinstance(value, str):
            raise self.error(f'"{name}" must be a string, not {json.dumps(value, default=str)[:40]}')
        return value

    def text(self, name: str, may_be_blank: bool = False) -> str:
        value = self.optional_text(name)
        if value is None:
            raise self.error(f'"{name}" is missing')
        if not value.strip() and not may_be_blank:
            raise self.error(f'"{name}" is empty')
        return value

    def plain(self, name: str | None) -> str:
        """Text or a number, trimmed. Empty where the cell or the column is absent."""
        if name is None:
            return ""
        text = as_text(self.columns.get(name))
        return (text if text is not None else self.optional_text(name) or "").strip()


class Problems:
    """A reader stops at its first fault or, for a check, notes each and goes on."""

    def __init__(self, keep_going: bool = False) -> None:
        self.keep_going = keep_going
        self.found: list[str] = []
        self.count = 0
        """With repeats, which `found` leaves out."""
        self.rows = 0
        """That were left out for them."""

    @contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except EdgeHeronError as error:
            if not self.keep_going:
                raise
            self.count += 1
            if str(error) not in self.found[-50:]:
                self.found.append(str(error))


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
