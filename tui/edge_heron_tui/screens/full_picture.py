"""A picture as large as the terminal."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from edge_heron.reports.pictures import Pictures
from edge_heron.reports.tables import line
from edge_heron_tui.screens.dialogs import Dialog
from edge_heron_tui.widgets.picture import Picture

_SIDE = 1600


class FullPicture(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("f,q", "dismiss(None)", "Close")]

    def __init__(self, pictures: Pictures, image: str) -> None:
        super().__init__()
        self._pictures, self._image = pictures, image

    def compose(self) -> ComposeResult:
        self.picture = Picture()
        self.picture.border_title, self.picture.border_subtitle = line(self._image), "Esc closes"
        yield self.picture

    def on_mount(self) -> None:
        self.picture.load(self._image, lambda: self._pictures.thumbnail(self._image, _SIDE))
