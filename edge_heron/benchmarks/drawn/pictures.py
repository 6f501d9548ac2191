"""Drawing a picture. Its lettering is Latin, since that is the font that Pillow ships."""

from collections.abc import Iterable

from PIL import Image, ImageDraw, ImageFilter, ImageFont

from edge_heron.benchmarks.drawn.marks import SIZE, Blur, Circle, Label, Mark, Polygon


def draw(marks: Iterable[Mark]) -> Image.Image:
    image = Image.new("RGB", (SIZE, SIZE), "white")
    canvas = ImageDraw.Draw(image)
    for mark in marks:
        match mark:
            case Circle(x, y, radius, colour):
                canvas.ellipse((x - radius, y - radius, x + radius, y + radius), colour)
            case Polygon(points, colour):
                canvas.polygon(points, colour)
            case Label(x, y, text, size, colour, anchor):
                canvas.text(
                    (x, y), text, colour, ImageFont.load_default(size), anchor, stroke_width=size // 48
                )
            case Blur(radius):
                image.paste(image.filter(ImageFilter.GaussianBlur(radius)))
    return image
