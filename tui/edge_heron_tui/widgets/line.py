"""One line that is set often and seldom changes."""

from rich.text import Text
from textual.widgets import Static


class Line(Static):
    text = Text()

    def show(self, text: Text) -> None:
        if (text, text.style) != (self.text, self.text.style):
            self.text = text
            self.update(text, layout=False)
