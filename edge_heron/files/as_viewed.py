"""Pictures whose stored samples are not what a viewer shows: deep greys, faxes, and white on transparent."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
from PIL import Image, ImageSequence, ImageStat

_STRIP_PIXELS = 2**16
_PHOTOMETRIC, _WHITE_IS_ZERO, _SUBFILE_TYPE = 262, 0, 254  # TIFF's tags
_DEPTHS = (8, 10, 12, 14, 16)
_NEARLY_WHITE = 235
_MOST_FRAMES = 200
_ANIMATION_PIXELS = 16_000_000  # of all the frames that are looked at


def pages(image: Image.Image) -> int:
    """Of a scan. Thumbnails are not pages, and nor are the other frames of a photo or an animation."""
    if image.format != "TIFF" or not getattr(image, "is_animated", False):
        return 1
    count = 0
    for number in range(min(getattr(image, "n_frames", 1), 1000)):
        image.seek(number)
        count += not image.getexif().get(_SUBFILE_TYPE, 0) & 1
    image.seek(0)
    return count


def seek_main_frame(image: Image.Image) -> bool:
    """An animation's is the first or, if that is blank, the clearest. Returns whether it moved."""
    if image.format not in ("GIF", "PNG", "WEBP") or not getattr(image, "is_animated", False):
        return False
    if not (most := _ANIMATION_PIXELS // (image.width * image.height)):
        return False
    frames = islice(ImageSequence.Iterator(image), min(most, _MOST_FRAMES))
    contrasts = (ImageStat.Stat(frame.convert("L")).stddev[0] for frame in frames)
    if first := next(contrasts):
        return False
    every = [first, *contrasts]
    image.seek(every.index(max(every)))
    return image.tell() > 0


def pixel_shape(image: Image.Image) -> float:
    """A pixel's height over its width. A standard fax's is about 2. Other formats' viewers ignore it."""
    across, down = map(float, image.info.get("dpi", (1, 1))) if image.format == "TIFF" else (1, 1)
    ratio = across / down if across > 0 and down > 0 else 1
    return ratio if 1.2 < max(ratio, 1 / ratio) < 4.5 else 1


def is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def strips(image: Image.Image, multiple: int = 1) -> Iterator[tuple[int, Image.Image]]:
    """Each step of a conversion copies what it is given, so a large picture goes in parts."""
    rows = multiple * max(1, _STRIP_PIXELS // (image.width * multiple))
    for top in range(0, image.height, rows):
        yield top, image.crop((0, top, image.width, min(top + rows, image.height)))


def backdrop(image: Image.Image) -> str:
    """White, unless nothing would show on it."""
    if not image.has_transparency_data or is_deep(image):
        return "white"
    is_seen_through = is_painted = False
    for _, strip in strips(image):
        rgba = strip.convert("RGBA")
        over_white = Image.alpha_composite(Image.new("RGBA", strip.size, "white"), rgba)
        if min(low for low, _ in ImageStat.Stat(over_white).extrema) < _NEARLY_WHITE:
            return "white"
        least, most = ImageStat.Stat(rgba).extrema[3]
        is_seen_through |= least < 128
        is_painted |= most >= 128
    return "black" if is_seen_through and is_painted else "white"


def grey_range(image: Image.Image) -> tuple[float, float]:
    """The values that are black and white in a deep grey. Files seldom say how many bits are in use."""
    low = high = 0.0
    for _, strip in strips(image):
        values = np.asarray(strip)
        values = values[np.isfinite(values)]
        low, high = min(low, float(values.min(initial=0))), max(high, float(values.max(initial=0)))
    tops = [1] * (image.mode == "F") + [2**depth - 1 for depth in _DEPTHS]
    high = high if low < -0.1 * high else next((top for top in tops if high <= top * 1.001), high)
    is_negative = image.format == "TIFF" and image.getexif().get(_PHOTOMETRIC) == _WHITE_IS_ZERO
    return (high, low) if is_negative else (low, high)


def to_rgb_for(image: Image.Image) -> Callable[[Image.Image], Image.Image]:
    """What converts any strip of it."""
    colour = backdrop(image)
    black, white = grey_range(image) if is_deep(image) else (0, 255)

    def to_rgb(strip: Image.Image) -> Image.Image:
        if is_deep(strip):  # which convert() would clip
            shares = np.nan_to_num((np.asarray(strip, np.float64) - black) / (white - black))
            strip = Image.fromarray((shares * 256).clip(0, 255).astype(np.uint8))
        if strip.has_transparency_data:
            strip = Image.alpha_composite(Image.new("RGBA", strip.size, colour), strip.convert("RGBA"))
        return strip if strip.mode == "RGB" else strip.convert("RGB")

    return to_rgb


def is_shown_otherwise(image: Image.Image) -> bool:
    """Than edge-heron 0.2.0 showed it to a model."""
    if seek_main_frame(image) or pixel_shape(image) != 1 or backdrop(image) != "white":
        return True
    return is_deep(image) and grey_range(image) != (0, 2**16 - 1)
