"""Opening the cache. An older one is migrated, and its old contents are kept in a file beside it."""

import itertools
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from edge_heron.events import Listener, Notice, ignore
from edge_heron.store.connection import Store, explained
from edge_heron.store.migrations import APPLICATION_ID, SCHEMA_VERSION, migrations
from edge_heron_models.errors import EdgeHeronError

_BUSY_TIMEOUT_S = 30


@contextmanager
def open_store(path: Path, create: bool = True, on_event: Listener = ignore) -> Iterator[Store]:
    """Without `create`, a cache that does not exist reads as an empty one and no file is made."""
    on_disk = create or path.exists()
    if create:
        path.parent.mkdir(parents=True, exist_ok=True)
    place = path if on_disk else ":memory:"
    with (
        explained(path),
        closing(sqlite3.connect(place, timeout=_BUSY_TIMEOUT_S)) as connection,
        ExitStack() as copies,
    ):
        store = Store(path, connection, on_event, private=not on_disk)
        # The rollback journal keeps the cache one file that can be copied. EXTRA also syncs its
        # folder, and fullfsync is what makes macOS reach the disk.
        for pragma in ("synchronous = EXTRA", "fullfsync = ON", "foreign_keys = ON", "secure_delete = ON"):
            connection.execute(f"PRAGMA {pragma}")
        try:
            _bring_up_to_date(store)
        except sqlite3.OperationalError as error:
            if "readonly" not in str(error):
                raise
            # An older cache on a read-only disk can still be read, and a write fails as it would have.
            store = copies.enter_context(open_copy(path, on_event))
            store.db.execute("PRAGMA query_only = ON")
        yield store


@contextmanager
def open_copy(path: Path, on_event: Listener = ignore) -> Iterator[Store]:
    """A snapshot of a cache. An older one is migrated in the copy, and the file stays as it is."""
    if not path.is_file():
        raise EdgeHeronError(f"the cache {path} does not exist")
    with closing(sqlite3.connect("")) as connection:  # a temporary file
        with explained(path), closing(sqlite3.connect(path, timeout=_BUSY_TIMEOUT_S)) as original:
            original.backup(connection)
            store = Store(path, connection, on_event, private=True)
            _bring_up_to_date(store)
        yield store


def old_copies(path: Path) -> list[Path]:
    """The files that migrations have left beside a cache."""
    prefix = f"{path.name}.schema"
    return sorted(file for file in path.parent.glob("*.bak") if file.name.startswith(prefix))


def _bring_up_to_date(store: Store) -> None:
    if _version(store) == SCHEMA_VERSION:
        return
    said = []
    with ExitStack() as undo:
        with store.transaction():
            if (version := _version(store)) == SCHEMA_VERSION:  # another process was first to the lock
                return
            # First, since this is what fails on a read-only disk.
            store.db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            if version and not store.private:
                copy = _keep_copy(store.path, version, undo)
                said.append(f"Upgraded the cache {store.path}; the old file is kept as {copy.name}")
            migrations.apply(store.db)
            store.db.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")
            if version:
                from edge_heron.store.repairs import repair  # loads the judge's parsers

                said += repair(store, version)
        undo.pop_all()
    for text in said:
        store.on_event(Notice(text))


def _keep_copy(path: Path, version: int, undo: ExitStack) -> Path:
    """Through SQLite, since opening and closing the file by other means would release this process's lock."""
    names = (f"{path.name}.schema{version}{f'-{n}' if n > 1 else ''}.bak" for n in itertools.count(1))
    copy = next(file for file in map(path.with_name, names) if not file.exists())
    copy.touch(0o600, exist_ok=False)
    undo.callback(copy.unlink)
    with closing(sqlite3.connect(path)) as original, closing(sqlite3.connect(copy)) as target:
        original.backup(target)
    shutil.copymode(path, copy)
    return copy


def _version(store: Store) -> int:
    """Refuses a file that is not ours to write."""
    application, version, objects = store.db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if application != APPLICATION_ID and (application or version or objects):
        raise EdgeHeronError(f"{store.path} is another program's database; choose another `db`")
    if version > SCHEMA_VERSION:
        raise EdgeHeronError(
            f"the cache {store.path} has schema version {version} and this release reads up to "
            f"{SCHEMA_VERSION}; upgrade edge-heron"
        )
    return int(version)
