"""Stopping Python code that takes too much memory, where its input does not show how much it will take.

Metadata can take hundreds of megabytes: a PNG's comments may be compressed, a JPEG may have millions
of segments, and many EXIF tags may point at the same data. Pillow parses all these in Python.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from edge_heron.device.memory import resident_bytes

_CHECK_EVERY_S = 0.002


class CeilingReached(BaseException):
    """Not an `Exception`, which a parser would take for damage and pass over."""


@contextmanager
def memory_ceiling(most_resident_bytes: int) -> Iterator[None]:
    """Raises `CeilingReached` in this thread, between two calls, once the process holds more than this."""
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
