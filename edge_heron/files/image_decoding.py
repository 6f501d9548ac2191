"""Turning an image file into the RGB picture that a person would see."""

import io
import warnings

import numpy as np
from PIL import ExifTags, Image, ImageFile

from edge_heron.files.images import ImageError
from edge_heron_models.errors import one_line

MAX_ASPECT_RATIO = 100  # resizing a sliver by its shorter side would take gigabytes
MAX_PIXELS = 64_000_000
MAX_JPEG_PIXELS = 4 * MAX_PIXELS  # a JPEG can be decoded at half its size, which is how a phone's 200 MP fit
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


def is_reduced(data: bytes) -> bool:
    return False  # TEMPORARY until the serve branch is merged


def decode_image(data: bytes, origin: object, within: int | None = None) -> Image.Image:
    """Decode by content, upright, with transparency over white. Errors name `origin`.

    `within` asks for a copy to look at, of at most that many pixels a side, which is much quicker for a JPEG.
    """
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # odd EXIF
            image = _open(data, origin)
            _require_limits(image, origin)
            if within:
                image.draft(None, (within, within))
            elif image.width * image.height > MAX_PIXELS:
                image.draft(None, (image.width // 2, image.height // 2))
            picture = _upright(image)
            if within:
                picture.thumbnail((within, within))
            return picture
    except ImageError:
        raise
    except Exception as error:  # Pillow's parsers raise whatever the damage happens to cause
        raise ImageError(f"{origin} is a damaged image: {one_line(error)}") from None


def upright_copy(image: Image.Image) -> Image.Image:
    """What `decode_image` would make of the file that a caller has opened. `image` is left as it is."""
    if not all(image.size):
        raise ImageError(f"the image is {image.width}×{image.height}, and so has no pixels")
    _require_limits(image, "the image")
    try:
        return _upright(image).copy()
    except Exception as error:
        raise ImageError(f"the image cannot be read: {one_line(error)}") from None


def _upright(image: Image.Image) -> Image.Image:
    image.load()
    if (turn := _turn(image)) is None:
        return _to_rgb(image)
    turned = _to_rgb(image.transpose(turn))
    turned.info = {}  # or its EXIF would have it turned again
    return turned


def _turn(image: Image.Image) -> Image.Transpose | None:
    """Not ImageOps.exif_transpose, which writes the other tags back and fails on a camera's odd ones."""
    try:
        return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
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
    limit = MAX_JPEG_PIXELS if image.format in ("JPEG", "MPO") else MAX_PIXELS
    if max(image.size) > MAX_ASPECT_RATIO * min(image.size):
        raise ImageError(f"{size}, thinner than {MAX_ASPECT_RATIO}:1; crop it")
    if pixels > limit:
        raise ImageError(f"{size}, too many pixels (the limit is {limit // 10**6} megapixels); scale it down")


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit grey, which convert() would clip to white
        image = Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
