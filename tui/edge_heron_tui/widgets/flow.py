"""Text that streams in. Only the lines that changed are drawn, since drawing takes a core from the model."""

from collections.abc import Sequence
from itertools import zip_longest

from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from edge_heron_tui.widgets.prose import prose

Paragraph = tuple[str, str]
"""Plain text, and its style."""


class Flow(ScrollView, can_focus=True):
    def __init__(self, classes: str | None = None) -> None:
        super().__init__(classes=classes)
        self._paragraphs: Sequence[Paragraph] = ()
        self._wrapped: dict[tuple[Paragraph, int], list[Strip]] = {}
        self._lines: list[Strip] = []

    def show(self, paragraphs: Sequence[Paragraph]) -> None:
        self._paragraphs, width = paragraphs, self.scrollable_content_region.width
        if width < 1:  # hidden; being shown resizes it
            return
        keys = [(paragraph, width) for paragraph in paragraphs]
        self._wrapped = {key: self._wrapped.get(key) or self._wrap(*key) for key in keys}
        before, self._lines = self._lines, [line for key in keys for line in self._wrapped[key]]
        # A new size lays out the whole screen again, so it stays put while the text fits.
        self.virtual_size = Size(0, max(len(self._lines), self.scrollable_content_region.height))
        for y, (old, new) in enumerate(zip_longest(before, self._lines)):
            if old is None or new is None or old != new:
                self.refresh_line(y)

    def on_resize(self) -> None:
        self.show(self._paragraphs)

    def render_line(self, y: int) -> Strip:
        index, width = y + self.scroll_offset.y, self.scrollable_content_region.width
        line = self._lines[index] if index < len(self._lines) else Strip([])
        return line.adjust_cell_length(width).apply_style(self.rich_style)

    def _wrap(self, paragraph: Paragraph, width: int) -> list[Strip]:
        console = self.app.console
        options = console.options.update(width=width, height=None)
        return Strip.from_lines(console.render_lines(prose(*paragraph), options, pad=False))
