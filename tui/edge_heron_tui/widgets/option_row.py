"""A field of a form whose values are picked from a row, with the arrow keys."""

from collections.abc import Mapping
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.widget import Widget

from edge_heron.text.escaping import escaped_line

_IN_A_LINE = 5


class OptionRow(Widget, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "move(-1)", show=False),
        Binding("right", "move(1)", show=False),
        Binding("space", "tick", show=False),
        Binding("enter", "submit", show=False),
    ]

    class Submitted(Message):
        pass

    def __init__(self, labels: Mapping[str, str], value: str = "", several: bool = False) -> None:
        """`labels` are by value. With `several`, Space ticks any number of them."""
        super().__init__()
        self._labels, self._values, self._several = labels, list(labels), several
        self._at = self._values.index(value) if value in labels else 0
        self._ticked = set[str]()

    @property
    def value(self) -> str:
        """Several have a space between them."""
        return " ".join(filter(self._is_on, self._values))

    def action_move(self, step: int) -> None:
        self._at = (self._at + step) % len(self._values)
        self.refresh()

    def action_tick(self) -> None:
        if self._several:
            self._ticked ^= {self._values[self._at]}
        self.action_move(0 if self._several else 1)

    def action_submit(self) -> None:
        self.post_message(self.Submitted())

    def on_focus(self) -> None:
        self.refresh()

    def on_blur(self) -> None:
        self.refresh()

    def render(self) -> Text:
        def option(index: int, value: str) -> Text:
            words = f"{'◉' if self._is_on(value) else '○'} {escaped_line(self._labels[value])}"
            style = (
                "reverse" if self.has_focus and index == self._at else "bold" if self._is_on(value) else ""
            )
            return Text(words, style)

        options = [option(*each) for each in enumerate(self._values)]
        return Text("\n").join(
            Text("  ").join(options[n : n + _IN_A_LINE]) for n in range(0, len(options), _IN_A_LINE)
        )

    def _is_on(self, value: str) -> bool:
        return value in self._ticked if self._several else value == self._values[self._at]
