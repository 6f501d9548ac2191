"""What commands print. Events go to stderr: live bars on a terminal, and a few plain lines in a log."""

import sys
import time
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edge_heron.events import Connectivity, Event, Failed, Loaded, Notice, Progress, Started
from edge_heron.text.escaping import escaped_json, escaped_line
from edge_heron.text.flags import as_flags
from edge_heron.text.quantities import counted, progress_text

if TYPE_CHECKING:  # every command imports this module, and --help needs neither
    from rich.console import RenderableType

    from edge_heron.store.connection import Store

_LOG_INTERVAL_S = 10


def say(message: str) -> None:
    click.echo(escaped_line(message), err=True)


def print_json(value: object) -> None:
    click.echo(escaped_json(value, indent=2))


def print_sections(*sections: Iterable["RenderableType"]) -> None:
    """To stdout, with a blank line between those that have something to show."""
    from rich.console import Console

    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 1000  # in a file or a pipe, one run stays on one line
    for number, parts in enumerate(filter(None, map(list, sections))):
        for part in ["", *parts] if number else parts:
            console.print(part)


class Display:
    """A listener. Use it in a `with` block, which takes the bars down however the job ends."""

    def __init__(self, yes: bool = False) -> None:
        """With `yes`, it asks nothing."""
        from rich import progress
        from rich.console import Console
        from rich.table import Column

        self._yes = yes
        console = Console(stderr=True)
        self._live = console.is_terminal and not console.is_dumb_terminal
        self._bars = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True)),
            progress.BarColumn(bar_width=24),
            progress.TextColumn("{task.fields[amount]}", markup=False),
            progress.TimeElapsedColumn(),
            console=console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._tasks: dict[str, progress.TaskID] = {}
        self._logged: dict[str, float] = {}

    def __enter__(self) -> "Display":
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def __call__(self, event: Event) -> None:
        if isinstance(event, Notice):
            self.say(as_flags(event.text))
        elif isinstance(event, Started):
            self.say(
                f"Run {event.run}: {counted(len(event.questions), 'question')}, {len(event.cached)} already "
                "cached"
            )
        elif isinstance(event, Loaded):
            self.say(f"Loaded {event.model}: {event.backend}")
        elif isinstance(event, Failed):
            self.say(f"Question {event.question_id} failed: {as_flags(event.reason)}")
        elif isinstance(event, Connectivity):
            self.say("Online" if event.online else f"Offline: {event.reason}")
        elif isinstance(event, Progress):
            self._progress(event)

    def say(self, message: str) -> None:
        if self._tasks:
            self._bars.console.out(escaped_line(message), highlight=False)
        else:
            say(message)

    def clear(self) -> None:
        if self._tasks:
            self._bars.stop()
        for task in self._tasks.values():
            self._bars.remove_task(task)
        self._tasks.clear()

    def confirm(self, question: str) -> None:
        """Asks only where someone can answer; a script has said what it wants by running the command."""
        if self._yes:
            return
        self.clear()
        if sys.stdin is not None and sys.stdin.isatty() and self._live:
            click.confirm(escaped_line(question), default=True, abort=True, err=True)

    def _progress(self, event: Progress) -> None:
        finished = event.done >= event.total
        amount = progress_text(event)
        if not self._live:
            now = time.monotonic()
            due = event.task not in self._logged or now - self._logged[event.task] >= _LOG_INTERVAL_S
            if not event.minor and (due or (finished and amount)):
                self._logged[event.task] = now
                say(f"{event.task}: {amount}" if amount else event.task)
        elif not finished:
            if event.task not in self._tasks:
                self._tasks[event.task] = self._bars.add_task(
                    escaped_line(event.task), total=None, amount=amount
                )
                self._bars.start()
            total = event.total if amount else None  # one step of unknown length: a pulse, not a bar
            self._bars.update(self._tasks[event.task], completed=event.done, total=total, amount=amount)
        elif list(self._tasks) == [event.task]:
            self.clear()
        elif event.task in self._tasks:
            self._bars.remove_task(self._tasks.pop(event.task))


def existing_store(db: Path) -> AbstractContextManager["Store"]:
    """Its notices are shown. A cache that does not exist reads as an empty one."""
    from edge_heron.store.database import open_store

    return open_store(db, False, Display())
