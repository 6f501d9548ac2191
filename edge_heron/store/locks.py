"""Keeping two commands from writing to one run, or paying for one verdict, at once.

A lock file is taken and deleted only inside a transaction, so no command can lock a file that is about to go.
"""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from edge_heron.store.connection import Store
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key


class RunInUseError(EdgeHeronError):
    """Another command is writing to the run."""


def hold_run(store: Store, name: str) -> AbstractContextManager[None]:
    message = (
        f"another command is working on the run {name!r}; wait for it to finish, or choose another `name`"
    )
    return hold(store, f"run-{content_key(name)[:12]}", RunInUseError(message))


@contextmanager
def hold(store: Store, what: str, refusal: EdgeHeronError) -> Iterator[None]:
    """Raises `refusal` where another command has the lock. The lock ends with its process."""
    if store.private:
        yield
        return
    path = Path(f"{store.path.resolve()}.{what}.lock")
    try:
        with store.transaction():
            held = FileLock(path).acquire(timeout=0)
    except Timeout:
        raise refusal from None
    with held:
        try:
            yield
        finally:
            with suppress(OSError, sqlite3.Error), store.transaction():
                path.unlink()


def clear_locks(store: Store) -> None:
    """Delete the files of commands that were killed."""
    cache = store.path.resolve()
    ours = re.compile(re.escape(cache.name) + r"\.(run-[0-9a-f]{12}|sync)\.lock")
    for path in cache.parent.iterdir():
        if found := ours.fullmatch(path.name):
            with suppress(RunInUseError), hold(store, found[1], RunInUseError()):
                pass
