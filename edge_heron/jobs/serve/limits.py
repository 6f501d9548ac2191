"""How much a request may hold. Together these keep it within 300 MB: see `python -m perf.serving memory`."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from edge_heron.device.memory import resident_bytes

MAX_BODY_BYTES = 32_000_000
MAX_BYTES_BESIDE_IMAGES = 2_000_000
MAX_JSON_VALUES = 50_000
MAX_MESSAGES = 256
MAX_PARTS = 1024
MAX_TEXT_BYTES = 200_000  # a tokenizer takes hundreds of bytes for each
MAX_IMAGES = 16
MAX_PIXELS_IN_ALL = 37_000_000  # once decoded: three photos of 12 megapixels
IMAGE_ROOM_BYTES = 288_000_000
"""For the images' files, those that are decoded, and the work of decoding the next."""
LEAST_IMAGE_ROOM_BYTES = 140_000_000  # a JPEG of 64 megapixels in the largest file
METADATA_BYTES = 4_000_000
"""What the images' metadata may take beyond their room."""
_CHECK_EVERY_S = 0.002


class CeilingReached(BaseException):
    """Not an `Exception`, which a parser would take for damage and pass over."""


@contextmanager
def memory_ceiling(most_resident_bytes: int) -> Iterator[None]:
    """Raises `CeilingReached` in this thread, between two calls, once the process holds more than this.

    A file does not show what its metadata will take: a PNG's comments may be compressed, a JPEG may have
    millions of segments, and many EXIF tags may point at the same data. Pillow parses all these in Python.
    """
    next_check = 0.0

    def check(*_: object) -> None:
        nonlocal next_check
        if time.monotonic() >= next_check:
            if resident_bytes() > most_resident_bytes:
                raise CeilingReached
            next_check = time.monotonic() + _CHECK_EVERY_S

    previous = sys.getprofile()
    try:
        sys.setprofile(check)
        yield
    finally:
        sys.setprofile(previous)
