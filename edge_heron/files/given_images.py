"""The forms in which a program may hand over an image."""

import os
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from edge_heron.files.image_decoding import decode_image, upright_copy
from edge_heron.files.images import ImageError, read_image_file

GivenImage = str | os.PathLike[str] | bytes | bytearray | memoryview | Image.Image
GivenImages = GivenImage | Sequence[GivenImage] | None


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
