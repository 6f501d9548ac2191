"""Telling images apart, and doing without their pixels once they have been encoded."""

import hashlib
from collections.abc import Iterator

from PIL import Image

_STRIP_PIXELS = 2**18
_SINGLE_USE = "edge-heron: single use"
Identity = tuple[tuple[int, int], str]


def pixel_strips(image: Image.Image) -> Iterator[bytes]:
    """`tobytes` would hold two more copies of a photo, 200 MB at 35 megapixels."""
    rows = max(1, _STRIP_PIXELS // max(1, image.width))
    for top in range(0, image.height, rows):
        yield image.crop((0, top, image.width, min(top + rows, image.height))).tobytes()


def identify(image: Image.Image) -> Identity:
    if isinstance(image, StandIn):
        return image.identity
    digest = hashlib.sha256()
    for strip in pixel_strips(image):
        digest.update(strip)
    return image.size, digest.hexdigest()


def mark_single_use(image: Image.Image) -> None:
    """The caller will not use it again, so an engine may free its pixels before the KV cache grows."""
    image.info[_SINGLE_USE] = True


def free_if_single_use(image: Image.Image) -> None:
    if image.info.get(_SINGLE_USE):
        image.close()


class StandIn(Image.Image):
    """Takes an image's place in a conversation, with no pixels: decoding that photo again takes 240 MB."""

    def __init__(self, image: Image.Image) -> None:
        super().__init__()
        self.identity = identify(image)
