"""How each family's source resizes an image and marks it in a prompt.

mtmd, llama.cpp's multimodal library, has rules of its own, and some differ from those that the models were
trained with. So it is given an image that already has the source's size, and limits that leave it alone.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from PIL import Image

from edge_heron.runtime.resizing.tiling import Size, Tiling
from edge_heron_models.gguf_models import ImageRule

_ANY_TOKENS = 2**18
_MMPROJ_PIXELS = ("vision.image_min_pixels", "vision.image_max_pixels")


@dataclass(frozen=True)
class ImageMarkup:
    placeholder: str | None = None
    """What the family's chat template writes for an image."""
    padding: str = ""
    """What its processor then puts on each side, beyond the tokens that mtmd adds."""


class Resizing:
    """For a family whose rule is mtmd's own. The others are its subclasses."""

    markup = ImageMarkup()
    mtmd_tokens = (-1, -1)
    """The least and the most that mtmd is to give an image; -1 leaves its own."""
    two_way_attention: bool | None = None
    """None leaves it to mtmd."""
    resample = Image.Resampling.BICUBIC
    is_as_mtmd = True
    """Whether llama.cpp's own programs give the model the same pixels."""

    def sizes(self, size: Size, limit: int | None, count: Callable[[Size], int]) -> list[Size]:
        """Of the views that mtmd is given. `count` tells how many tokens it makes of one."""
        # Not by bisection: where mtmd cuts tiles, a smaller image can take more of them.
        while limit and count(size) > limit and max(size) > 1:
            size = (max(1, size[0] * 19 // 20), max(1, size[1] * 19 // 20))
        return [size]

    def views(self, image: Image.Image, sizes: list[Size], limit: int | None) -> Iterable[Image.Image]:
        return [image if size == image.size else image.resize(size, self.resample) for size in sizes]

    def between_views(self, size: Size, limit: int | None) -> list[str] | None:
        """The text before each view and after the last, where it replaces mtmd's."""
        return None


class _Square(Resizing):
    """Gemma 3 stretches every image to one square. mtmd would add black bars."""

    markup = ImageMarkup("<start_of_image>", "\n\n")
    resample = Image.Resampling.BILINEAR
    is_as_mtmd = False

    def __init__(self, side: int) -> None:
        self._side = side

    def sizes(self, size: Size, limit: int | None, count: Callable[[Size], int]) -> list[Size]:
        return [(self._side, self._side)]


class _Grid(Resizing):
    """The image keeps its proportions, and each square of `step` pixels becomes a token."""

    mtmd_tokens = (1, _ANY_TOKENS)
    is_as_mtmd = False

    def __init__(self, step: int, least_pixels: int, most_pixels: int) -> None:
        self._step = step
        self._least_pixels = least_pixels
        self._most_pixels = most_pixels

    def sizes(self, size: Size, limit: int | None, count: Callable[[Size], int]) -> list[Size]:
        columns, rows = self._cells(size)
        if limit and columns * rows > limit:
            columns, rows = self._fill(size, limit * self._step**2)
            columns, rows = min(columns, limit), min(rows, limit)  # a strip's short side cannot shrink
        return [(columns * self._step, rows * self._step)]

    def _cells(self, size: Size) -> Size:
        raise NotImplementedError

    def _fill(self, size: Size, pixels: int) -> Size:
        """The largest grid within this area. The order of the operations decides a tie, so it is fixed."""
        raise NotImplementedError


class _PixelRange(_Grid):
    """Qwen keeps an image's own size, between a least and a most area."""

    markup = ImageMarkup("<|vision_start|><|image_pad|><|vision_end|>")

    def _cells(self, size: Size) -> Size:
        width, height = size
        columns, rows = round(width / self._step), round(height / self._step)
        area = columns * rows * self._step**2
        if area > self._most_pixels:
            return self._fill(size, self._most_pixels)
        if area < self._least_pixels:
            growth = math.sqrt(self._least_pixels / (width * height))
            return math.ceil(width * growth / self._step), math.ceil(height * growth / self._step)
        return columns, rows

    def _fill(self, size: Size, pixels: int) -> Size:
        shrinkage = math.sqrt(math.prod(size) / pixels)
        columns, rows = (max(1, math.floor(side / shrinkage / self._step)) for side in size)
        return columns, rows


class _TokenBudget(_Grid):
    """Gemma 4 scales every image, up or down, to fill its budget. mtmd would go by the image's own size."""

    markup = ImageMarkup("<|image|>")

    def _cells(self, size: Size) -> Size:
        return self._fill(size, self._most_pixels)

    def _fill(self, size: Size, pixels: int) -> Size:
        growth = math.sqrt(pixels / math.prod(size))
        columns, rows = (math.floor(growth * side / self._step) for side in size)
        if columns and rows:
            return columns, rows
        length = min(max(size) // min(size), pixels // self._step**2)
        return (length, 1) if columns else (1, length)


class _Lfm2(Resizing):
    """mtmd cuts and resizes as the source does, once it is told the source's limits."""

    markup = ImageMarkup("<image>")

    def __init__(self, step: int, rule: ImageRule) -> None:
        if rule.least_pixels and rule.most_pixels:
            self.mtmd_tokens = (rule.least_pixels // step**2, rule.most_pixels // step**2)


class _SmolVlm(Resizing):
    """mtmd's own tiles cannot be made fewer without black bars."""

    markup = ImageMarkup("<image>")

    def __init__(self, side: int, longest_edge: int, step: int) -> None:
        self._side = side
        self._longest_edge = longest_edge
        self._tile_tokens = (side // step) ** 2
        self.mtmd_tokens = (self._tile_tokens, self._tile_tokens)

    def sizes(self, size: Size, limit: int | None, count: Callable[[Size], int]) -> list[Size]:
        return [(self._side, self._side)] * (len(self._tiling(limit).markup(size)) - 1)

    def views(self, image: Image.Image, sizes: list[Size], limit: int | None) -> Iterable[Image.Image]:
        return self._tiling(limit).tiles(image)

    def between_views(self, size: Size, limit: int | None) -> list[str]:
        return self._tiling(limit).markup(size)

    def _tiling(self, limit: int | None) -> Tiling:
        most_tiles = max(1, limit // self._tile_tokens) if limit else None
        return Tiling(self._side, self._longest_edge, most_tiles=most_tiles)


def resizing_for(projector: str | None, numbers: Mapping[str, int], rule: ImageRule) -> Resizing:
    """From an mmproj file's header. The defaults are those of each family's published checkpoints."""
    patch, side = numbers.get("vision.patch_size", 1), numbers.get("vision.image_size", 1)
    scale = numbers.get("vision.projector.scale_factor")
    resizing: Resizing
    match projector:
        case "qwen2vl_merger" | "qwen2.5vl_merger" | "qwen3vl_merger":
            step = 2 * patch
            least_tokens = 64 if projector == "qwen3vl_merger" else 4
            least, most = map(numbers.get, _MMPROJ_PIXELS)
            least = rule.least_pixels or least or least_tokens * step**2
            resizing = _PixelRange(step, least, rule.most_pixels or most or 16_384 * step**2)
        case "gemma3":
            resizing = _Square(side)
        case "gemma4v" | "gemma4uv":
            step = patch * (scale or 3)
            resizing = _TokenBudget(step, 0, rule.most_pixels or 280 * step**2)
            resizing.two_way_attention = rule.two_way_attention
        case "lfm2":
            resizing = _Lfm2(patch * (scale or 2), rule)
        case "idefics3":
            resizing = _SmolVlm(
                side, numbers.get("vision.preproc_image_size", 4 * side), patch * (scale or 1)
            )
        case _:
            resizing = Resizing()
    if rule.resample is not None:
        resizing.resample = Image.Resampling(rule.resample)
    return resizing
