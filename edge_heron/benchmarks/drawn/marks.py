"""What a picture is made of, as plain values, so that the questions need no Pillow."""

from dataclasses import dataclass

SIZE = 512


@dataclass(frozen=True)
class Circle:
    x: int
    y: int
    radius: int
    colour: str


@dataclass(frozen=True)
class Polygon:
    points: tuple[tuple[int, int], ...]
    colour: str


@dataclass(frozen=True)
class Label:
    x: int
    y: int
    text: str
    size: int
    colour: str = "black"
    anchor: str = "mm"


@dataclass(frozen=True)
class Blur:
    """Of all that has been drawn so far."""

    radius: int


Mark = Circle | Polygon | Label | Blur

# Around the origin, in hundredths of the radius.
_OUTLINES = {
    "square": "-85,-85 85,-85 85,85 -85,85",
    "triangle": "0,-90 100,85 -100,85",
    "star": "0,-100 24,-32 95,-31 38,12 59,81 0,40 -59,81 -38,12 -95,-31 -24,-32",
    "arrow": "-100,-22 20,-22 20,-65 100,0 20,65 20,22 -100,22",
}


def box(left: int, top: int, right: int, bottom: int, colour: str) -> Polygon:
    return Polygon(((left, top), (right, top), (right, bottom), (left, bottom)), colour)


def shape(name: str, x: int, y: int, radius: int, colour: str, quarter_turns: int = 0) -> Mark:
    """The turns are clockwise. An arrow starts out pointing right."""
    if name == "circle":
        return Circle(x, y, radius, colour)
    points = []
    for point in _OUTLINES[name].split():
        across, down = map(int, point.split(","))
        for _ in range(quarter_turns):
            across, down = -down, across
        points.append((x + across * radius // 100, y + down * radius // 100))
    return Polygon(tuple(points), colour)
