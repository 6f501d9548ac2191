"""What the panes share."""

import asyncio
import contextvars
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from textual.app import App
from textual.notifications import SeverityLevel

from edge_heron.events import Event, Notice
from edge_heron.records.decoding import Decoding
from edge_heron.store.connection import Store, explained
from edge_heron.store.database import open_store
from edge_heron.store.following import current_runs
from edge_heron.text.escaping import escaped
from edge_heron.text.flags import as_flags
from edge_heron.text.language import tr
from edge_heron_models.errors import EdgeHeronError, one_line
from edge_heron_tui.launch import Launch
from edge_heron_tui.model_job import ModelJob

T = TypeVar("T")


class Toasts:
    """Shows notices and errors for a few seconds."""

    def __init__(self, app: App[None]) -> None:
        self._app, self._last_error = app, ""

    def say(self, text: str, severity: SeverityLevel = "information") -> None:
        timeout = 12 if severity == "error" else 5
        self._app.notify(escaped(as_flags(text)), severity=severity, markup=False, timeout=timeout)

    def error(self, error: Exception) -> str:
        """Returns the words that it showed."""
        text = str(error)
        if not isinstance(error, EdgeHeronError | OSError):
            text = tr("A bug in edge-heron: {error}", error=one_line(text[-400:] or repr(error), 400))
        self.say(text, "error")
        return as_flags(text)

    @contextmanager
    def errors_once(self) -> Iterator[None]:
        """For what is tried again and again, and so must not repeat itself."""
        try:
            yield
        except (EdgeHeronError, OSError) as error:
            if as_flags(str(error)) != self._last_error:
                self._last_error = self.error(error)


class Cache:
    """One thread with one connection, which is what lets `data_version` tell of others' writes."""

    def __init__(self, path: Path, say: Callable[[str], None]) -> None:
        """`say` is told, on the cache's thread, of an upgrade and of runs that follow an edit."""
        self._say = say
        self.path, self._thread, self._opened = path, ThreadPoolExecutor(1), ExitStack()
        self._store: Store | None = None

    async def read(self, query: Callable[[Store], T]) -> T:
        in_its_language = contextvars.copy_context().run
        return await asyncio.wrap_future(self._thread.submit(in_its_language, self._run, query))

    def close(self) -> None:
        self._thread.submit(self._opened.close)
        self._thread.shutdown(wait=False)

    async def follow_edits(self) -> bool:
        """Returns whether an edit of a benchmark's files has changed what the cache shows."""

        def follow(store: Store) -> bool:
            before = store.db.conn.total_changes, dict(store.withheld)
            current_runs(store)
            return before != (store.db.conn.total_changes, store.withheld)

        return await self.read(follow)

    def _tell(self, event: Event) -> None:
        if isinstance(event, Notice):
            self._say(event.text)

    def _run(self, query: Callable[[Store], T]) -> T:
        self._store = self._store or self._opened.enter_context(open_store(self.path, on_event=self._tell))
        with explained(self.path):
            return query(self._store)


@dataclass
class Session:
    launch: Launch
    cache: Cache
    toasts: Toasts
    model: str = ""
    """The one chosen under Start."""
    run: str = ""
    """The run in view, or the one that was started last."""
    beside: str | None = None
    """The run that is read beside it."""
    decoding: Decoding = field(default_factory=Decoding)
    """The length and prompt set under Start."""
    limit: int | None = None
    job: ModelJob | None = None
    """The last that any pane started. Only one model works at a time."""
    quants: dict[str, str] = field(default_factory=dict)
    """The precision last chosen for each checkpoint."""

    @property
    def active_job(self) -> ModelJob | None:
        return self.job if self.job and self.job.busy else None
