"""Showing notices and errors for a few seconds."""

from collections.abc import Iterator
from contextlib import contextmanager

from textual.app import App
from textual.notifications import SeverityLevel

from edge_heron.text.escaping import escaped
from edge_heron.text.flags import as_flags
from edge_heron_models.errors import EdgeHeronError, one_line


class Toasts:
    def __init__(self, app: App[None]) -> None:
        self._app, self._last_error = app, ""

    def say(self, text: str, severity: SeverityLevel = "information") -> None:
        timeout = 12 if severity == "error" else 5
        self._app.notify(escaped(as_flags(text)), severity=severity, markup=False, timeout=timeout)

    def error(self, error: Exception) -> str:
        """Returns the words that it showed."""
        expected = isinstance(error, EdgeHeronError | OSError)
        text = (
            str(error)
            if expected
            else f"A bug in edge-heron: {one_line(str(error)[-400:] or repr(error), 400)}"
        )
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
