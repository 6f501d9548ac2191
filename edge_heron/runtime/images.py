"""Telling images apart, and standing in for one that has been encoded ahead of its turn."""

import hashlib

from PIL import Image

_STRIP_ROWS = 128
Identity = tuple[tuple[int, int], str]


def identify(image: Image.Image) -> Identity:
    """Hashes in strips: `tobytes` would hold two more copies of a photo, 200 MB at 35 megapixels."""
    if isinstance(image, StandIn):
        return image.identity
    digest = hashlib.sha256()
    for top in range(0, image.height, _STRIP_ROWS):
        digest.update(image.crop((0, top, image.width, min(top + _STRIP_ROWS, image.height))).tobytes())
    return image.size, digest.hexdigest()


class StandIn(Image.Image):
    """Takes an image's place in a conversation, with no pixels: decoding that photo again takes 240 MB."""

    def __init__(self, image: Image.Image) -> None:
        super().__init__()
        self.identity = identify(image)
