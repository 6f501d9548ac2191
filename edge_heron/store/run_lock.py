"""Keeping two commands from writing to one run at once."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from edge_heron.store.database import Store
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key


class RunInUseError(EdgeHeronError):
    """Another command is writing to the run."""


@contextmanager
def hold_run(store: Store, name: str) -> Iterator[None]:
    """Never waits, so it may be taken inside a transaction. The lock ends with its process."""
    try:
        held = FileLock(f"{store.path.resolve()}.run-{content_key(name)[:12]}.lock").acquire(timeout=0)
    except Timeout:
        raise RunInUseError(
            f"another command is working on the run {name!r}; wait for it to finish, or choose another `name`"
        ) from None
    with held:
        yield
