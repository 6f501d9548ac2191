"""One picture on the whole screen, which can be enlarged until its small print can be read."""

import os
import sys
from functools import cache
from typing import Any, ClassVar

import click
from PIL import Image, ImageOps
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType

from edge_heron.files.images import IMAGE_SUFFIXES
from edge_heron.reports.pictures import Pictures
from edge_heron.reports.tables import line
from edge_heron.text.escaping import escaped_line
from edge_heron.text.language import tr
from edge_heron_tui.screens.dialogs import Dialog
from edge_heron_tui.widgets.picture import Picture

_WHOLE_SIDE, _SHOWN_SIDE = 4096, 1600
_MOST_ZOOM = 32


def open_in_viewer(app: App[Any], pictures: Pictures, image: str) -> None:
    """Only a file that is named as an image: the system would run others."""
    place = pictures.place_of(image)
    path = place and place.image_path(image).absolute()
    has_desktop = sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
    if not path or path.suffix.lower() not in IMAGE_SUFFIXES:
        app.notify(tr("This picture cannot be opened here."), severity="warning")
    elif not has_desktop or click.launch(str(path)):
        said = tr(
            "There is no viewer here to open {path} in. Zoom in on it instead.", path=escaped_line(str(path))
        )
        app.notify(said, severity="warning", markup=False)


class FullPicture(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("f,q,ctrl+l", "dismiss(None)"),
        Binding("plus,equals_sign", "zoom(2)"),
        Binding("minus", "zoom(0.5)"),
        Binding("left", "pan(-1, 0)"),
        Binding("right", "pan(1, 0)"),
        Binding("up", "pan(0, -1)"),
        Binding("down", "pan(0, 1)"),
        Binding("o,ctrl+o", "open"),
    ]

    def __init__(self, pictures: Pictures, image: str) -> None:
        super().__init__()
        self._pictures, self._image = pictures, image
        self._whole = cache(lambda: pictures.thumbnail(image, _WHOLE_SIDE))
        self._zoom = 1.0
        self._centre = (0.5, 0.5)
        self._shares = (1.0, 1.0)
        """How much of the picture's width and height is in view."""

    def compose(self) -> ComposeResult:
        self.picture = Picture()
        self.picture.border_subtitle = tr("+ and - zoom, arrows move, o opens the viewer, Esc closes")
        yield self.picture

    def on_mount(self) -> None:
        self.action_zoom(1)

    def action_zoom(self, factor: float) -> None:
        self._zoom = max(1, min(self._zoom * factor, _MOST_ZOOM))
        self.picture.border_title = line(f"{self._image}  ×{self._zoom:g}")
        self.picture.load((self._zoom, self._centre), self._in_view)

    def action_pan(self, across: int, down: int) -> None:
        x, y = (
            at + step * share / 3
            for at, step, share in zip(self._centre, (across, down), self._shares, strict=True)
        )
        self._centre = self._inside(x, y)
        self.action_zoom(1)

    def action_open(self) -> None:
        open_in_viewer(self.app, self._pictures, self._image)

    def _inside(self, x: float, y: float) -> tuple[float, float]:
        across, down = self._shares
        return max(across / 2, min(x, 1 - across / 2)), max(down / 2, min(y, 1 - down / 2))

    def _in_view(self) -> Image.Image | None:
        if (whole := self._whole()) is None:
            return None
        columns, rows = self.app.size
        scale = self._zoom * min(
            columns / whole.width, 2 * rows / whole.height
        )  # a cell is twice as tall as wide
        self._shares = across, down = (
            min(1, columns / scale / whole.width),
            min(1, 2 * rows / scale / whole.height),
        )
        x, y = self._inside(*self._centre)
        box = (x - across / 2, y - down / 2, x + across / 2, y + down / 2)
        left, top, right, bottom = (
            round(share * side) for share, side in zip(box, whole.size * 2, strict=True)
        )
        part = whole.crop((left, top, max(right, left + 1), max(bottom, top + 1)))
        return ImageOps.contain(part, (_SHOWN_SIDE, _SHOWN_SIDE))
