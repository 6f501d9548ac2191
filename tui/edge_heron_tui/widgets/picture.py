"""An image: in Sixel or Kitty graphics where the terminal has them, and in half blocks elsewhere."""

import asyncio
from collections.abc import Callable

from PIL import Image
from textual.app import ComposeResult
from textual.containers import Container
from textual.widgets import Static
from textual_image import renderable, widget

from edge_heron.reports.pictures import Pictures
from edge_heron.text.language import tr

_BLOCKS = renderable.Image in (renderable.UnicodeImage, renderable.HalfcellImage)
_View = widget.HalfcellImage if _BLOCKS else widget.Image
SIDE = 192 if _BLOCKS else 640  # a block is one pixel wide


class Picture(Container):
    def __init__(self) -> None:
        super().__init__()
        self.view, self._absent = _View(classes="view"), Static(tr("(no picture here)"), classes="dim")
        self._shown: object = None

    def compose(self) -> ComposeResult:
        self._absent.display = False
        yield self.view
        yield self._absent

    def show(self, pictures: Pictures, image: str) -> None:
        key = (pictures.places[0].images, image, pictures.digests.get(image))
        self.load(key, lambda: pictures.thumbnail(image, SIDE))

    def load(self, key: object, decode: Callable[[], Image.Image | None]) -> None:
        async def fetch() -> None:
            self.view.image = picture = await asyncio.to_thread(decode)
            self._absent.display = picture is None and key is not None

        if key != self._shown:
            self._shown = key
            self.run_worker(fetch, exclusive=True)  # type: ignore[arg-type]
