"""A field that completes the names of files and folders."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

from rich.cells import cell_len
from textual.geometry import Size
from textual.suggester import Suggester, SuggestionReady
from textual.widgets import Input


class _Paths(Suggester):
    async def get_suggestion(self, value: str) -> str | None:
        return await asyncio.to_thread(complete, value)


def complete(typed: str) -> str | None:
    folder, slash, start = typed.rpartition(os.sep)
    with suppress(OSError, ValueError, RuntimeError):
        for path in sorted(Path(folder + slash).expanduser().iterdir()):
            is_hidden = not start and path.name.startswith(".")
            if path.name.startswith(start) and not is_hidden and path.name.isprintable():
                return folder + slash + path.name + os.sep * path.is_dir()
    return None


class PathInput(Input):
    """The right arrow takes the completion."""

    def __init__(self, placeholder: str = "", value: str = "") -> None:
        suggester = _Paths(use_cache=False, case_sensitive=True)
        super().__init__(value, placeholder, suggester=suggester, compact=True)

    def on_suggestion_ready(self, ready: SuggestionReady) -> None:
        """A long path would leave its completion beyond the right edge."""
        if ready.value == self.value and self.cursor_at_end:
            self.virtual_size = Size(cell_len(ready.suggestion) + 1, 1)
            self.scroll_to(x=min(self.max_scroll_x, cell_len(self.value)), animate=False, force=True)

    @property
    def path(self) -> str:
        return self.value.strip().strip("'\"")  # a file dropped on a terminal arrives in quotes
