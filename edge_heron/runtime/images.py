"""Turning an image file into the RGB picture that a person would see."""

import io
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from edge_heron_models.errors import EdgeHeronError, one_line

MAX_ASPECT_RATIO = 100  # resizing a sliver by its shorter side would take gigabytes
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF")  # leaves out EPS, which starts Ghostscript


def read_image_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise EdgeHeronError(f"cannot read the image {path}: {error.strerror}") from None


def decode_image(data: bytes, origin: object) -> Image.Image:
    """Decode by content, upright, with transparency over white. Errors name `origin`."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # odd EXIF, and large sizes short of Pillow's hard limit
            image: Image.Image = Image.open(io.BytesIO(data), formats=_FORMATS)
            if max(image.size) > MAX_ASPECT_RATIO * min(image.size):
                raise EdgeHeronError(
                    f"{origin} is {image.width}×{image.height}, thinner than {MAX_ASPECT_RATIO}:1; crop it"
                )
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            return _to_rgb(image)
    except UnidentifiedImageError:
        if data.startswith(b"version https://git-lfs"):
            raise EdgeHeronError(f"{origin} is a Git LFS pointer, not an image; run git lfs pull") from None
        raise EdgeHeronError(f"{origin} is not an image in a known format ({', '.join(_FORMATS)})") from None
    except Image.DecompressionBombError:
        raise EdgeHeronError(f"{origin} has too many pixels to decode safely; scale it down") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise EdgeHeronError(f"{origin} is a damaged image: {one_line(error)}") from None


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit grey, which convert() would clip to white
        image = Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
