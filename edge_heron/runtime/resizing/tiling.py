"""How SmolVLM cuts an image into tiles, and what it writes between them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from PIL import Image

from edge_heron_models.idefics3 import BOUNDARY, OVERVIEW, TILE

Size = tuple[int, int]
_LANCZOS = Image.Resampling.LANCZOS


@dataclass(frozen=True)
class Tiling:
    side: int
    longest_edge: int
    """An image is scaled to this before it is cut."""
    is_on: bool = True
    most_tiles: int | None = None
    """With the overview."""

    def tiles(self, image: Image.Image) -> Iterator[Image.Image]:
        """Row by row, and then the overview."""
        side = self.side
        columns, rows = self._grid(image.size)
        # Each resize is one that transformers makes; fewer would give other pixels.
        image = image.resize(self._scaled(image.size), _LANCZOS)
        if self.is_on:
            image = image.resize((max(columns, 1) * side, max(rows, 1) * side), _LANCZOS)
        for row in range(rows):
            for column in range(columns):
                yield image.crop((column * side, row * side, (column + 1) * side, (row + 1) * side))
        yield image.resize((side, side), _LANCZOS)

    def markup(self, size: Size) -> list[str]:
        """The text before each tile, and that after the last."""
        columns, rows = self._grid(size)
        texts = [""]
        for row in range(1, rows + 1):
            for column in range(1, columns + 1):
                texts[-1] += BOUNDARY + TILE.format(row=row, column=column)
                texts.append("")
            texts[-1] += "\n"
        texts[-1] += ("\n" if rows else "") + BOUNDARY + OVERVIEW
        return [*texts, BOUNDARY]

    def _grid(self, size: Size) -> Size:
        """Columns and rows, which are 0 where the overview is all that there is."""
        grid = _cover(self._scaled(size), self.side)
        return grid if self.is_on and grid != (1, 1) else (0, 0)

    def _scaled(self, size: Size) -> Size:
        """A smaller longest edge is how transformers too takes fewer tiles."""
        edge = self.longest_edge
        while self.most_tiles and edge > self.side:
            if math.prod(_cover(_fit(size, edge, even=True), self.side)) + 1 <= self.most_tiles:
                break
            edge = (math.ceil(edge / self.side) - 1) * self.side
        return _fit(size, edge, even=True)


def _cover(size: Size, side: int) -> Size:
    """Columns and rows."""
    width, height = _fit(size, math.ceil(max(size) / side) * side, even=False)
    return math.ceil(width / side), math.ceil(height / side)


def _fit(size: Size, longest: int, even: bool) -> Size:
    """In transformers' floating point, whose truncation can differ from the exact quotient's."""
    width, height = size
    ratio = width / height
    shorter = int(longest / ratio) if width >= height else int(longest * ratio)
    shorter = max(1, shorter + (shorter % 2 if even else 0))
    return (longest, shorter) if width >= height else (shorter, longest)
