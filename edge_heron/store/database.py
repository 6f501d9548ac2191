"""Opening the cache, and writing to it in transactions that survive a power cut."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from sqlite_utils import Database

from edge_heron.store.migrations import APPLICATION_ID, SCHEMA_VERSION, migrations
from edge_heron_models.errors import EdgeHeronError, one_line

_BUSY_TIMEOUT_S = 30
_DAMAGED = "the file is damaged; restore a copy, or try sqlite3's .recover on one"
_REMEDIES = {
    "disk is full": "the disk is full; free some space and run the command again",
    "disk I/O error": "the disk is full or failing; what was saved before is intact",
    "not a database": "this is not an SQLite file; choose another `db`",
    "malformed": _DAMAGED,
    "Could not decode": _DAMAGED,
    "unsupported file format": _DAMAGED,
    "locked": "another program is holding it; try again when that has finished",
    "readonly": "it cannot be written; check its permissions and those of its folder",
    "unable to open": "it cannot be opened; check the path and its permissions",
}


class Store:
    """One connection, for one thread."""

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path = path
        self.db = Database(connection, execute_plugins=False)
        self.verified = False

    def query(self, sql: str, parameters: Sequence[object] | dict[str, Any] = ()) -> list[dict[str, Any]]:
        """Fetched whole, since an open cursor would block other processes' writes."""
        return list(self.db.query(sql, parameters))

    def insert_new(self, table: str, row: Mapping[str, object]) -> bool:
        """Add a row unless its key is taken. Unlike OR IGNORE, a broken constraint still fails."""
        marks = ", ".join("?" * len(row))
        sql = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks}) ON CONFLICT DO NOTHING"
        return bool(self.db.execute(sql, list(row.values())).rowcount)

    def data_version(self) -> int:
        """Changes when another connection has committed."""
        return int(self.db.execute("PRAGMA data_version").fetchone()[0])

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Reads inside it see one state. Others' commits wait, so it is for a few seconds at most."""
        self.db.execute("SAVEPOINT reading")
        try:
            yield
        finally:
            self.db.execute("RELEASE reading")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Takes the write lock at once, so that what is read inside still holds. Inner ones join it."""
        connection = self.db.conn
        if connection.in_transaction:
            yield
            return
        try:
            connection.execute("BEGIN IMMEDIATE")
            yield
            connection.commit()
        except BaseException:
            connection.rollback()
            raise


@contextmanager
def open_store(path: Path, create: bool = True) -> Iterator[Store]:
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
        store = Store(path, connection)
        # The rollback journal keeps the cache one file that can be copied. EXTRA also syncs its
        # folder, and fullfsync is what makes macOS reach the disk.
        for pragma in ("synchronous = EXTRA", "fullfsync = ON", "foreign_keys = ON"):
            connection.execute(f"PRAGMA {pragma}")
        try:
            _bring_up_to_date(store)
        except sqlite3.OperationalError as error:
            if "readonly" not in str(error):
                raise
            # An older cache on a read-only disk can still be read, and a write fails as it would have.
            store = copies.enter_context(open_copy(path))
            store.db.execute("PRAGMA query_only = ON")
        yield store


@contextmanager
def open_copy(path: Path) -> Iterator[Store]:
    """A snapshot of a cache. An older one is migrated in the copy, and the file stays as it is."""
    if not path.is_file():
        raise EdgeHeronError(f"the cache {path} does not exist")
    with closing(sqlite3.connect("")) as connection:  # a temporary file
        with explained(path), closing(sqlite3.connect(path, timeout=_BUSY_TIMEOUT_S)) as original:
            original.backup(connection)
            store = Store(path, connection)
            _bring_up_to_date(store)
        yield store


def damaged(path: Path, symptom: str) -> EdgeHeronError:
    return EdgeHeronError(f"the cache {path}: {_DAMAGED} ({one_line(symptom, 80)})")


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:  # SQLite's own message quotes a damaged schema
        if b"malformed" not in error.object:
            raise
        raise damaged(path, "its schema has changed") from None
    except sqlite3.DatabaseError as error:
        for symptom, remedy in _REMEDIES.items():
            if symptom in str(error):
                raise EdgeHeronError(f"the cache {path}: {remedy}") from None
        raise


def _bring_up_to_date(store: Store) -> None:
    if _version(store) < SCHEMA_VERSION:
        with store.transaction():
            if _version(store) < SCHEMA_VERSION:  # unless another process was first to the lock
                migrations.apply(store.db)
                store.db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                store.db.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")
    (verdict,) = store.db.execute("PRAGMA quick_check(1)").fetchone()
    if verdict != "ok":
        raise damaged(store.path, verdict)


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
