"""A connection to the cache, with transactions that survive a power cut."""

import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

from sqlite_utils import Database

from edge_heron.events import Listener, ignore
from edge_heron_models.errors import EdgeHeronError, one_line

Parameters = Sequence[object] | dict[str, Any]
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
_T = TypeVar("_T")


class Store:
    """One connection, for one thread."""

    def __init__(
        self, path: Path, connection: sqlite3.Connection, on_event: Listener = ignore, private: bool = False
    ) -> None:
        """`on_event` hears what is done to the cache unasked. No other connection sees a `private` store."""
        self.path = path
        self.db = Database(connection, execute_plugins=False)
        self.on_event = on_event
        self.private = private
        self.verified: set[str | None] = set()
        """The runs whose rows have been checked. None stands for the whole cache."""
        self.withheld: dict[str, str] = {}
        """The runs that could not be brought up to date, and so have no scores, each with the cause."""
        self.unchecked: dict[str, str] = {}
        """The runs that are shown as they were stored, each with a file of its benchmark that is not here."""
        self._is_sound = False
        self._remembered: dict[object, Any] = {}
        self._remembered_at = (0, 0)

    def query(self, sql: str, parameters: Parameters = ()) -> list[dict[str, Any]]:
        """Fetched whole, since an open cursor would block other processes' writes."""
        return list(self.db.query(sql, parameters))

    def column(self, sql: str, parameters: Parameters = ()) -> list[Any]:
        """The first column of each row."""
        return [row[0] for row in self.db.execute(sql, parameters).fetchall()]

    def value(self, sql: str, parameters: Parameters = ()) -> Any:
        """The first column of the first row, or None where there is no row."""
        return next(iter(self.column(sql, parameters)), None)

    def write(self, sql: str, parameters: Parameters = ()) -> None:
        """One statement, as a transaction."""
        with self.transaction():
            self.db.execute(sql, parameters)

    def insert_new(self, table: str, row: Mapping[str, object]) -> bool:
        """Add a row unless its key is taken. Unlike OR IGNORE, a broken constraint still fails."""
        marks = ", ".join("?" * len(row))
        sql = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks}) ON CONFLICT DO NOTHING"
        return bool(self.db.execute(sql, list(row.values())).rowcount)

    def data_version(self) -> int:
        """Changes when another connection has committed."""
        return int(self.value("PRAGMA data_version"))

    def remembered(self, key: object, read: Callable[[], _T]) -> _T:
        """What `read` gave, until anything is written. The caller must not change it."""
        if self.db.conn.in_transaction:  # which may yet be rolled back
            return read()
        if (now := (self.data_version(), self.db.conn.total_changes)) != self._remembered_at:
            self._remembered, self._remembered_at = {}, now
        if key not in self._remembered:
            self._remembered[key] = read()
        return cast(_T, self._remembered[key])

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
            self._require_sound()
            connection.execute("BEGIN IMMEDIATE")
            yield
            connection.commit()
        except BaseException:
            connection.rollback()
            raise

    def _require_sound(self) -> None:
        """Writing to a damaged file would spread the damage."""
        if not self._is_sound:
            if (verdict := self.value("PRAGMA quick_check(1)")) != "ok":
                raise damaged(self.path, verdict)
            self._is_sound = True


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


@contextmanager
def reading_rows(path: Path) -> Iterator[None]:
    """As `explained`, where rows are read unchecked: one that cannot be parsed is damage too."""
    try:
        with explained(path):
            yield
    except (ValueError, LookupError, TypeError, sqlite3.DatabaseError) as error:
        raise damaged(path, f"a row cannot be read: {type(error).__name__}") from None
