"""What the panes have in common, and what they ask of the app. Panes know nothing of each other."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, TypeVar

from textual.containers import Vertical
from textual.message import Message
from textual.widget import Widget

from edge_heron_tui.screens.help import Help
from edge_heron_tui.session import Session
from edge_heron_tui.tasks import Task

W = TypeVar("W", bound=Widget)


class Pane(Vertical):
    LEGEND: ClassVar[Help] = ()

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session

    async def reload(self) -> None:
        """The cache has changed since this pane was last in view, or while it is."""

    def enter(self) -> None:
        """The pane has come into view, and takes the focus."""
        next((widget for widget in self.query("*") if widget.focusable), self).focus()


def titled(widget: W, title: str, *classes: str) -> W:
    widget.add_class("panel", *classes).border_title = title
    return widget


@dataclass
class ShowPane(Message):
    name: str


@dataclass
class StartTask(Message):
    """A run, or a sweep whose choices have been made."""

    task: Task


@dataclass
class PlanSweep(Message):
    task: Task


@dataclass
class LabelPhotos(Message):
    place: str


@dataclass
class Labelled(Message):
    """Every photo there has its reference."""

    place: str


@dataclass
class ReadRun(Message):
    name: str
    differing_from: str | None = None
    only: Mapping[str, str] = field(default_factory=dict)
    """A category, a subcategory or a field."""


class CacheChanged(Message):
    """Or the pane in view wants something else from it."""
