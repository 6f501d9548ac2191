"""The pictures of the built-in sample. Their lettering is Latin, since that is the font that Pillow ships."""

from collections.abc import Callable

from PIL import Image, ImageDraw, ImageFont

_SIZE = (512, 512)


def _write(
    canvas: ImageDraw.ImageDraw, at: tuple[int, int], text: str, size: int, fill: str, anchor: str = "mm"
) -> None:
    canvas.text(at, text, fill, ImageFont.load_default(size), anchor, stroke_width=size // 36)


def _roadside(canvas: ImageDraw.ImageDraw) -> None:
    canvas.rectangle((0, 0, 512, 420), "#9fd0f5")
    canvas.rectangle((0, 420, 512, 512), "#5d9b4c")
    canvas.rectangle((246, 240, 266, 470), "#7d8288")


def _sign(canvas: ImageDraw.ImageDraw) -> None:
    _roadside(canvas)
    canvas.ellipse((106, 40, 406, 340), "white", "#d7191c", 36)
    _write(canvas, (256, 190), "40", 150, "#1346a8")


def _signal(canvas: ImageDraw.ImageDraw) -> None:
    _roadside(canvas)
    canvas.rounded_rectangle((186, 30, 326, 370), 28, "#1d1f22")
    for top, colour in ((50, "#ff2418"), (155, "#3a3a3a"), (260, "#3a3a3a")):
        canvas.ellipse((211, top, 301, top + 90), colour)


def _menu(canvas: ImageDraw.ImageDraw) -> None:
    canvas.rectangle((0, 0, 512, 512), "#fdf6e6", "#6b4423", 14)
    _write(canvas, (256, 80), "MENU", 64, "#6b4423")
    for row, (item, price) in enumerate((("Coffee", 450), ("Tea", 300), ("Cake", 600))):
        _write(canvas, (56, 200 + 100 * row), item, 46, "black", "lm")
        _write(canvas, (456, 200 + 100 * row), f"{price} yen", 46, "black", "rm")


def _chart(canvas: ImageDraw.ImageDraw) -> None:
    _write(canvas, (256, 44), "Visitors per month", 40, "black")
    for column, (month, count) in enumerate((("April", 20), ("May", 50), ("June", 80))):
        middle, top = 116 + 140 * column, 430 - 36 * count // 10
        canvas.rectangle((middle - 46, top, middle + 46, 430), "#2f6fc4")
        _write(canvas, (middle, top - 24), str(count), 34, "black")
        _write(canvas, (middle, 464), month, 34, "black")
    canvas.line((40, 430, 472, 430), "black", 3)


_PAINTERS: dict[str, Callable[[ImageDraw.ImageDraw], None]] = {
    "sign.png": _sign,
    "signal.png": _signal,
    "menu.png": _menu,
    "chart.png": _chart,
}


def draw(name: str) -> Image.Image:
    image = Image.new("RGB", _SIZE, "white")
    _PAINTERS[name](ImageDraw.Draw(image))
    return image
