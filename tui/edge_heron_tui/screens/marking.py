"""Marking answers, one key each. Nothing here says which run wrote one, or what else has scored it."""

from collections.abc import Sequence
from typing import ClassVar

from rich.console import Group
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import Static

from edge_heron.jobs.marking import Unmarked
from edge_heron.reports.pictures import Pictures
from edge_heron.text.language import tr
from edge_heron_tui.screens.dialogs import Dialog
from edge_heron_tui.screens.picture import FullPicture
from edge_heron_tui.session import Session
from edge_heron_tui.widgets.picture import Picture
from edge_heron_tui.widgets.text import prose

_KEYS = {1: {"y": 1, "n": 0}, 10: {str(mark % 10): mark for mark in range(1, 11)}}


class Marking(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("space", "move(1)"),
        Binding("backspace", "move(-1)"),
        Binding("f", "picture"),
        Binding("q", "dismiss(None)"),
    ]

    def __init__(self, session: Session, answers: Sequence[Unmarked], pictures: Pictures) -> None:
        super().__init__()
        self._session, self._answers, self._pictures = session, answers, pictures
        self._at, self._given = 0, dict[int, int]()

    @property
    def given(self) -> list[tuple[Unmarked, int]]:
        return [(self._answers[at], points) for at, points in self._given.items()]

    def compose(self) -> ComposeResult:
        self._picture, self._text, self._keys = Picture(), Static(), Static(classes="keys")
        self._picture.add_class("panel", "side").border_title = tr("Picture")
        self._box = VerticalScroll(self._text, classes="panel detail")
        self._box.border_title = tr("Mark this answer")
        yield Horizontal(self._picture, self._box)
        yield self._keys

    def on_mount(self) -> None:
        self.action_move(0)

    async def on_key(self, event: events.Key) -> None:
        each = self._answers[self._at]
        if (points := _KEYS[each.question.highest_mark].get(event.key)) is None:
            return
        with self._session.toasts.errors_once():
            await self._session.cache.read(lambda store: each.mark(store, points))
            self._given[self._at] = points
            if self._at + 1 == len(self._answers):
                self.dismiss(None)
            else:
                self.action_move(1)

    def action_picture(self) -> None:
        self.app.push_screen(FullPicture(self._pictures, self._answers[self._at].question.image))

    def action_move(self, step: int) -> None:
        self._at = max(0, min(self._at + step, len(self._answers) - 1))
        each, given = self._answers[self._at], self._given.get(self._at)
        question = each.question
        self._picture.show(self._pictures, question.image)
        self._box.border_subtitle = tr("{n:,} of {all:,} marked", n=len(self._given), all=len(self._answers))
        self._box.scroll_home(animate=False)
        heading = tr("Answer") if given is None else tr("Answer (you gave it {mark})", mark=given)
        self._text.update(
            Group(
                prose(question.text, "bold cyan"),
                prose("\n" + heading, "bold"),
                prose(each.answer.strip() or tr("(empty)")),
                prose("\n" + tr("Reference"), "bold"),
                prose(question.reference or tr("Not written yet.")),
            )
        )
        marks = (
            tr("y right  n wrong") if question.highest_mark == 1 else tr("1–9 marks  0 ten, as the reference")
        )
        self._keys.update(Text(marks + "  " + tr("Space skip  ⌫ back  f picture  Esc done")))
