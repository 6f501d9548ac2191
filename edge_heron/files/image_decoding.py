"""Turning an image file into the RGB picture that a person would see."""

import io
import math
import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile
from PIL.JpegImagePlugin import JpegImageFile

from edge_heron.files import as_viewed
from edge_heron.files.image_memory import decoding_bytes, opening_bytes
from edge_heron.files.images import ImageError, read_image_file
from edge_heron_models.errors import one_line

MAX_ASPECT_RATIO = 100  # resizing a sliver by its shorter side would take gigabytes
MAX_PIXELS = 64_000_000
MAX_JPEG_PIXELS = 4 * MAX_PIXELS  # a JPEG can be decoded at a fraction of its size, so a phone's 200 MP fit
MAX_DECODED_PIXELS = 36_000_000  # Heron-Bench has a photo of 35 megapixels, which upstream sees whole
_MOST_PIXELS_TO_HALVE = 50_000_000  # other formats are held whole, which leaves less room for the result
_TURNED_ROWS = 32
_JPEGS = ("JPEG", "MPO")
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")  # leaves out EPS, which starts Ghostscript
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"mif1", b"msf1")
_TURNS = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = {_TURNS[orientation] for orientation in (5, 6, 7, 8)}
_LAST_ROW_FIRST = {_TURNS[orientation] for orientation in (3, 4, 6, 7)}

Samples = NDArray[np.uint8]
"""[height, width, 3]"""
Room = Callable[[], int]
"""How many bytes decoding may take. It is asked again after the header is read, which takes some."""
GivenImage = str | os.PathLike[str] | bytes | bytearray | memoryview | Image.Image
GivenImages = GivenImage | Sequence[GivenImage] | None


class OutOfMemoryError(ImageError):
    """The image may be sound, and readable once there is more memory."""


def decode_image(
    data: bytes, origin: object, within: int | None = None, room: Room | None = None
) -> Image.Image:
    """Decode by content, upright and as a viewer shows it, to at most `MAX_DECODED_PIXELS`.

    Errors name `origin`. `within` asks for a copy to look at, of at most that many pixels a side, which is
    much quicker for a JPEG. An image that takes more than `room` to decode is refused from its header.
    """
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # odd EXIF
            picture = _upright(*_decode(data, origin, within, room))
            if within:
                picture.thumbnail((within, within))
            return picture
    except ImageError:
        raise
    except MemoryError:
        raise OutOfMemoryError(f"there is not enough memory to decode {origin}; free some") from None
    except Exception as error:  # Pillow's parsers raise whatever the damage happens to cause
        raise ImageError(f"{origin} is a damaged image: {one_line(error)}") from None


def upright_copy(image: Image.Image) -> Image.Image:
    """A caller's image, treated as `decode_image` treats a file. `image` is left as it is."""
    if not all(image.size):
        raise ImageError(f"the image is {image.width}×{image.height}, and so has no pixels")
    _require_limits(image, "the image")
    try:
        return _upright(_rgb_samples(_as_its_file_is_decoded(image)), _turn(image))
    except MemoryError:
        raise OutOfMemoryError("there is not enough memory to copy the image; free some") from None
    except Exception as error:
        raise ImageError(f"the image cannot be read: {one_line(error)}") from None


def is_reduced(data: bytes) -> bool:
    """Whether `decode_image` gives fewer pixels than edge-heron 0.2.0 gave a model. Only the header is read.

    That release halved only JPEGs of over `MAX_PIXELS`. A file that is refused has no pixels to change.
    """
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            image = _open(data, "")
        _require_limits(image, "")
    except Exception:
        return False
    earlier_divisor = 2 if image.width * image.height > MAX_PIXELS else 1
    return _divisor(image) > earlier_divisor


def is_shown_otherwise(data: bytes) -> bool:
    """Whether `decode_image` gives other colours or proportions than 0.2.0 did, or refuses its pages."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            image = _open(data, "")
            _require_limits(image, "")
            return as_viewed.pages(image) > 1 or as_viewed.is_shown_otherwise(image)
    except Exception:
        return False


def _decode(
    data: bytes, origin: object, within: int | None, room: Room | None
) -> tuple[Samples, Image.Transpose | None]:
    """The decoder's buffers go when this returns, before the upright picture is made."""
    _require_room(opening_bytes(data), room, origin)
    image = _open(data, origin)
    _require_limits(image, origin)
    if (pages := as_viewed.pages(image)) > 1:
        raise ImageError(f"{origin} has {pages} pages; save each as a picture of its own")
    cost = decoding_bytes(image, data, _divisor(image))
    _require_room(cost, room, origin)
    _scale_jpeg(image, within)
    try:
        as_viewed.seek_main_frame(image)
        return _rgb_samples(image), _turn(image)
    except (OSError, RuntimeError, ValueError):
        # The C libraries report a failed allocation as bad data. This touches no page, and fails as they did.
        np.empty(cost, np.uint8)
        raise


def _divisor(image: Image.Image) -> int:
    """What each side is divided by."""

    def pixels(divisor: int) -> int:
        return math.ceil(image.width / divisor) * math.ceil(image.height / divisor)

    if pixels(1) <= MAX_DECODED_PIXELS:
        return 1
    if image.format in _JPEGS:  # libjpeg scales by powers of two as it decodes
        return 2 if pixels(2) <= MAX_DECODED_PIXELS else 4
    return 2 if pixels(1) <= _MOST_PIXELS_TO_HALVE else 3


def _scale_jpeg(image: Image.Image, within: int | None = None) -> None:
    """Have libjpeg decode it at a fraction of its size. Other formats are reduced by `_rgb_samples`."""
    divisor = _divisor(image)
    if within:
        image.draft(None, (within, within))
    elif image.format in _JPEGS and divisor > 1:
        image.draft(None, (image.width // divisor, image.height // divisor))


def _as_its_file_is_decoded(image: Image.Image) -> Image.Image:
    """A large JPEG that is not loaded yet is opened again, because libjpeg's scaling gives other pixels."""
    if not isinstance(image, JpegImageFile) or _divisor(image) == 1:
        return image
    if not (image.tile and image.fp) or image.tell() or image.decoderconfig:
        return image  # the caller has loaded it, or chosen another frame or scale
    image.fp.seek(0)
    reopened = _open(image.fp.read(), "the image")
    _scale_jpeg(reopened)
    return reopened


def _rgb_samples(image: Image.Image) -> Samples:
    """Reduced in strips, because each step of a conversion copies what it is given."""
    image.load()
    divisor = _divisor(image)
    width, height = image.size
    samples = np.empty((math.ceil(height / divisor), math.ceil(width / divisor), 3), np.uint8)
    to_rgb = as_viewed.to_rgb_for(image)
    for top, stored in as_viewed.strips(image, divisor):
        strip = to_rgb(stored).reduce(divisor)
        samples[top // divisor : top // divisor + strip.height] = np.asarray(strip)
    return _with_square_pixels(samples, as_viewed.pixel_shape(image))


def _with_square_pixels(samples: Samples, shape: float) -> Samples:
    """By stretching the coarser direction or, if that is too large, by shrinking the finer."""
    if shape == 1:
        return samples
    height, width, _ = samples.shape
    stretch = max(shape, 1 / shape)
    scale = 1 if width * height * stretch <= MAX_DECODED_PIXELS // 4 else 1 / stretch
    size = (max(1, round(side * max(1, by) * scale)) for side, by in ((width, 1 / shape), (height, shape)))
    return np.asarray(Image.fromarray(samples).resize((next(size), next(size))))


def _upright(samples: Samples, turn: Image.Transpose | None) -> Image.Image:
    """Turned in strips, because two of Pillow's images take 8 bytes a pixel, and one beside `samples` 7."""
    height, width, _ = samples.shape
    picture = Image.new("RGB", (height, width) if turn in _SIDEWAYS else (width, height), color=None)
    for top in range(0, height, _TURNED_ROWS):
        strip = Image.fromarray(samples[top : top + _TURNED_ROWS])
        place = height - top - strip.height if turn in _LAST_ROW_FIRST else top
        corner = (place, 0) if turn in _SIDEWAYS else (0, place)
        picture.paste(strip if turn is None else strip.transpose(turn), corner)
    return picture


def _turn(image: Image.Image) -> Image.Transpose | None:
    """Not ImageOps.exif_transpose, which writes the other tags back and fails on a camera's odd ones."""
    try:
        return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except MemoryError:
        raise
    except Exception:  # a viewer shows such a photo as it is stored
        return None


def _open(data: bytes, origin: object) -> ImageFile.ImageFile:
    """Not Image.open, whose limit on pixels is a global setting and refuses a 200 MP photo."""
    Image.init()
    for opener, accepts in (Image.OPEN[name] for name in _FORMATS if name in Image.OPEN):
        if (
            accepts
            and accepts(data[:16]) is True
            and (data[8:12] not in _HEIF_BRANDS or b"avif" in data[8:32])
        ):
            return opener(io.BytesIO(data), "")
    if data[4:8] == b"ftyp" and data[8:12] in _HEIF_BRANDS:
        try:
            from pillow_heif import HeifImageFile
        except ImportError:
            raise ImageError(f'{origin} is HEIC, which needs an extra: pip install ".[heic]"') from None
        return HeifImageFile(io.BytesIO(data))  # type: ignore[no-untyped-call]
    if data.startswith(b"version https://git-lfs"):
        raise ImageError(f"{origin} is a Git LFS pointer, not an image; run git lfs pull")
    raise ImageError(f"{origin} is not an image in a known format ({', '.join(_FORMATS)}, HEIC)")


def _require_limits(image: Image.Image, origin: object) -> None:
    """From the header alone."""
    size, pixels = f"{origin} is {image.width}×{image.height}", image.width * image.height
    limit = MAX_JPEG_PIXELS if image.format in _JPEGS else MAX_PIXELS
    if max(image.size) > MAX_ASPECT_RATIO * min(image.size):
        raise ImageError(f"{size}, thinner than {MAX_ASPECT_RATIO}:1; crop it")
    if pixels > limit:
        raise ImageError(f"{size}, too many pixels (the limit is {limit // 10**6} megapixels); scale it down")


def _require_room(cost_bytes: int, room: Room | None, origin: object) -> None:
    if room and cost_bytes > (room_bytes := room()):
        raise ImageError(
            f"{origin} takes {math.ceil(cost_bytes / 10**6)} MB to decode, and there is room for "
            f"{max(0, room_bytes) // 10**6} MB; scale it down, or save it as a baseline JPEG with no metadata"
        )


def open_images(given: GivenImages) -> list[Image.Image]:
    """Each is upright and in RGB, as a benchmark's would be."""
    if given is None:
        return []
    several = isinstance(given, Sequence) and not isinstance(given, str | bytes | bytearray | memoryview)
    return [_open_image(each) for each in (given if several else [given])]  # type: ignore[union-attr]


def _open_image(given: object) -> Image.Image:
    if isinstance(given, str | os.PathLike):
        return decode_image(read_image_file(Path(given).expanduser()), given)
    if isinstance(given, bytes | bytearray | memoryview):
        return decode_image(bytes(given), "the data given")
    if not isinstance(given, Image.Image):
        raise ImageError(f"an image is a path, a file's bytes or a PIL image, not {type(given).__name__}")
    return upright_copy(given)
