"""A list that draws only the rows in view, so that ten thousand open as fast as ten."""

from collections.abc import Callable, Iterable
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip


class RowList(ScrollView, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)", show=False),
        Binding("down,j", "move(1)", show=False),
        Binding("pageup", "move(-10)", show=False),
        Binding("pagedown", "move(10)", show=False),
        Binding("home", "move(-1000000000)", show=False),
        Binding("end", "move(1000000000)", show=False),
    ]
    COMPONENT_CLASSES: ClassVar[set[str]] = {"row-list--cursor"}

    class Moved(Message):
        """By the user."""

    def __init__(self, row: Callable[[int, int], Text]) -> None:
        """`row` is given an index and the width in cells."""
        super().__init__()
        self._row, self.count, self.cursor = row, 0, 0

    def show(self, count: int, cursor: int | None = None) -> None:
        self.count, self.virtual_size = count, Size(0, count)
        self._place(self.cursor if cursor is None else cursor)

    def refresh_rows(self, indices: Iterable[int]) -> None:
        for index in indices:
            if 0 <= index - self.scroll_offset.y < self.size.height:
                self.refresh_line(index)

    def action_move(self, rows: int) -> None:
        self._place(self.cursor + rows)
        self.post_message(self.Moved())

    def on_click(self, event: events.Click) -> None:
        if offset := event.get_content_offset(self):
            self.action_move(offset.y + self.scroll_offset.y - self.cursor)

    def render_line(self, y: int) -> Strip:
        index, width = y + self.scroll_offset.y, self.scrollable_content_region.width
        if index >= self.count or width < 1:
            return Strip.blank(width, self.rich_style)
        text = self._row(index, width)
        text.truncate(width, overflow="ellipsis", pad=True)
        text.stylize_before(text.style)
        if index == self.cursor:
            text.stylize(self.get_component_rich_style("row-list--cursor"))
        return Strip(text.render(self.app.console)).apply_style(self.rich_style)

    def _place(self, cursor: int) -> None:
        self.cursor = max(0, min(cursor, self.count - 1))
        self.call_after_refresh(self.scroll_to_region, Region(0, self.cursor, 1, 1), animate=False)
        self.refresh()
