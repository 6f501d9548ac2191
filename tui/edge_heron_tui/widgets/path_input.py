"""A field that completes the names of files and folders."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

from textual.suggester import Suggester
from textual.widgets import Input


class _Paths(Suggester):
    async def get_suggestion(self, value: str) -> str | None:
        return await asyncio.to_thread(complete, value)


def complete(typed: str) -> str | None:
    folder, slash, start = typed.rpartition(os.sep)
    with suppress(OSError, ValueError, RuntimeError):
        for path in sorted(Path(folder + slash).expanduser().iterdir()):
            if (
                path.name.startswith(start)
                and (start or not path.name.startswith("."))
                and path.name.isprintable()
            ):
                return folder + slash + path.name + os.sep * path.is_dir()
    return None


class PathInput(Input):
    """The right arrow takes the completion."""

    def __init__(self, placeholder: str = "", value: str = "") -> None:
        suggester = _Paths(use_cache=False, case_sensitive=True)
        super().__init__(value, placeholder, suggester=suggester, compact=True)

    @property
    def path(self) -> str:
        return self.value.strip().strip("'\"")  # a file dropped on a terminal arrives in quotes
