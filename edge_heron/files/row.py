"""One row of a user's file, and the faults found in such rows."""

import json
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from edge_heron_models.errors import EdgeHeronError


def column_name(name: str) -> str:
    """`Question ID` and `question_id` are one column."""
    return "_".join(unicodedata.normalize("NFKC", name).lower().replace("-", " ").split())


@dataclass(frozen=True)
class TableRow:
    path: Path
    line: int
    values: dict[str, Any]
    """As written."""

    @property
    def place(self) -> str:
        return f"{self.path}, line {self.line}"

    @cached_property
    def columns(self) -> dict[str, Any]:
        return {column_name(name): value for name, value in self.values.items()}

    def error(self, problem: str) -> EdgeHeronError:
        return EdgeHeronError(f"{self.place}: {problem}")

    def optional_text(self, name: str) -> str | None:
        value = self.columns.get(name)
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


class Problems:
    """A reader stops at its first fault or, for a check, notes each and goes on."""

    def __init__(self, keep_going: bool = False) -> None:
        self._keep_going = keep_going
        self.found: list[str] = []

    @contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except EdgeHeronError as error:
            if not self._keep_going:
                raise
            if str(error) not in self.found[-50:]:
                self.found.append(str(error))
