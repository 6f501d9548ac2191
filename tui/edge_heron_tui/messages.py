"""What a pane asks of the app. Panes know nothing of each other."""

from dataclasses import dataclass

from textual.message import Message


@dataclass
class ShowPane(Message):
    name: str


@dataclass
class StartRun(Message):
    model: str
    bench: str


@dataclass
class StartSweep(Message):
    models: list[str]
    bench: str


@dataclass
class ReadRun(Message):
    name: str
    differing_from: str | None = None


class CacheChanged(Message):
    """Or the pane in view wants something else from it."""
