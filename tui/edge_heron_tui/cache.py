"""Reading the cache off the UI's thread."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import TypeVar

from edge_heron.store.database import Store, explained, open_store

T = TypeVar("T")


class Cache:
    """One thread with one connection, which is what lets `data_version` tell of others' writes."""

    def __init__(self, path: Path) -> None:
        self.path, self._thread, self._opened = path, ThreadPoolExecutor(1), ExitStack()
        self._store: Store | None = None

    async def read(self, query: Callable[[Store], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._run, query)

    def close(self) -> None:
        self._thread.submit(self._opened.close)
        self._thread.shutdown(wait=False)

    def _run(self, query: Callable[[Store], T]) -> T:
        self._store = self._store or self._opened.enter_context(open_store(self.path))
        with explained(self.path):
            return query(self._store)
