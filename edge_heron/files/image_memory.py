"""The memory that decoding an image takes, from its header. `python -m perf.serving memory` checks it."""

import math
import re
import struct

from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

PIXEL_BYTES = 4  # Pillow pads RGB
DECODING_PIXEL_BYTES = PIXEL_BYTES + 3
"""A decoded image beside its samples, as it is turned upright or handed to a model."""
_JPEG_MARKER = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])")  # those that a length follows
_START_OF_SCAN = b"\xda"


def decoding_bytes(image: Image.Image, data: bytes, divisor: int) -> int:
    """The most that is held at once, apart from `data`, when each side is divided by `divisor`."""
    pixels = image.width * image.height
    reduced = pixels // divisor**2
    if isinstance(image, JpegImageFile):
        return max(DECODING_PIXEL_BYTES * reduced, PIXEL_BYTES * reduced + _coefficient_bytes(image, data))
    as_stored = PIXEL_BYTES * pixels + 3 * reduced
    if image.format in ("PNG", "GIF", "BMP"):
        return max(as_stored, opening_bytes(data))
    # The libraries of the other formats have their own copies of the file and of the pixels.
    return max(as_stored, _library_bytes_per_pixel(image) * pixels) + 2 * len(data)


def opening_bytes(data: bytes) -> int:
    """Pillow makes an animated PNG's canvases while it reads the header."""
    if not data.startswith(b"\x89PNG") or data.find(b"acTL", 24, data.find(b"IDAT")) < 0:
        return 0
    return 3 * PIXEL_BYTES * int(math.prod(struct.unpack_from(">II", data, 16)))


def _library_bytes_per_pixel(image: Image.Image) -> int:
    if image.format == "TIFF":
        return 12  # one strip may be the whole picture, at 16 bits a sample
    if image.format == "WEBP":
        return 16
    if image.format == "AVIF":
        return 18 if image.has_transparency_data else 14
    plain_heic = image.info.get("bit_depth") == 8 and not image.has_transparency_data
    return 11 if plain_heic else 22


def _coefficient_bytes(image: JpegImageFile, data: bytes) -> int:
    """A JPEG in several scans is held whole, at two bytes a sample, however small it is decoded."""
    if not image.info.get("progressive") and _channels_in_first_scan(data) == len(image.layer):
        return 0
    samples = [across * down for _, across, down, _ in image.layer]
    return 2 * image.width * image.height * sum(samples) // max(samples)


def _channels_in_first_scan(data: bytes) -> int:
    place = 0
    while marker := _JPEG_MARKER.search(data, place):
        if marker[1] == _START_OF_SCAN:
            return data[marker.end() + 2]
        place = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2], "big")
    return 0
