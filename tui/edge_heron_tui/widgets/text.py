"""Users' and models' text: made safe to show, and drawn cheaply while it streams in."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from rich.cells import cell_len, chop_cells
from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widgets import Static

from edge_heron.records.questions import Question
from edge_heron.text.escaping import escaped, escaped_line

Paragraph = tuple[str, str]
"""Plain text, and its style."""
NEVER_FIRST = (
    "。、，．？！：；・ー…‥々ゝゞ）」』】〕〉》］｝｡､｣’”ぁぃぅぇぉっゃゅょゎァィゥェォッャュョヮ.,?!:;)]}%"
)
_NEVER_LAST = "（「『【〔〈《［｛｢‘“"
_NARROW = "[^\\s\u2e80-\U0010ffff‘“]"
_UNIT = re.compile(f" *[{_NEVER_LAST}]*(?:{_NARROW}+|.)[{re.escape(NEVER_FIRST)}]{{0,4}}")


@dataclass(frozen=True)
class Prose:
    text: str
    style: str

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Text("\n".join(wrap(self.text, options.max_width)), self.style, overflow="fold")


def prose(text: str, style: str = "") -> Prose:
    """Never read as markup, with control characters spelled out, and broken where Japanese may be."""
    return Prose(escaped(text.replace("\r\n", "\n")).expandtabs(4), style)


def question_line(question: Question, by_image: bool = False) -> Text:
    """An id that was generated is long, and says nothing."""
    key = f"{question.id} " if len(str(question.id)) <= 5 else ""
    text = question.image if by_image else " ".join(question.text[:300].split())
    return Text.assemble((escaped_line(key), "dim"), escaped_line(text))


class Line(Static):
    text = Text()

    def show(self, text: Text) -> None:
        if (text, text.style) != (self.text, self.text.style):
            self.text = text
            self.update(text, layout=False)


class Flow(ScrollView, can_focus=True):
    def __init__(self) -> None:
        super().__init__()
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


def wrap(text: str, width: int) -> list[str]:
    lines = []
    for paragraph in text.split("\n"):
        line = ""
        for unit in _UNIT.findall(paragraph.rstrip(" ")):
            if line and cell_len(line + unit) > width:
                lines.append(line)
                line, unit = "", unit.lstrip(" ")
            line += unit
            if cell_len(line) > width:  # one word that is wider than a line
                *whole, line = chop_cells(line, max(2, width))
                lines += whole
        lines.append(line)
    return lines
