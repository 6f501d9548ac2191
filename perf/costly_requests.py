"""The requests that cost `serve` the most memory: each kind at its limit, and some beyond."""

import base64
import io
import json
import math
import random
import struct
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

import pillow_heif
from PIL import ExifTags, Image, PngImagePlugin

from edge_heron.jobs.serve import limits

_FILE_BYTES = 23_900_000  # in base64, nearly all that a body may have


def picture(kind: str, mode: str, megapixels: float, file_bytes: int = 0, **options: Any) -> bytes:
    """Stored on its side, so that it must be turned. Zeros after its end bring it to `file_bytes`."""
    side = math.isqrt(round(megapixels * 10**6))
    data = io.BytesIO()
    if kind == "HEIC":
        sample_bytes = 2 if mode.endswith(";16") else 1
        pixels = b"\x70" * (side * side * len(mode.partition(";")[0]) * sample_bytes)
        heif = pillow_heif.from_bytes(mode, (side, side), pixels)
        heif.save(data, chroma=444, enc_params={"preset": "ultrafast"})
        return data.getvalue()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image = Image.new(mode, (side, side), 0x70)
    if options.get("save_all"):
        options["append_images"] = [Image.new(mode, image.size, 0x20)]
    image.save(data, kind, exif=exif, **options)
    return data.getvalue().ljust(file_bytes, b"\0")


def asking(*files: bytes, text: str = "?", empty_parts: int = 0, **fields: Any) -> bytes:
    urls = ["data:image/png;base64," + base64.b64encode(file).decode() for file in files or [_small()]]
    content: list[Any] = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    content += [{"type": "text", "text": ""}] * empty_parts + [{"type": "text", "text": text}]
    body = {"max_tokens": 4, "messages": [{"role": "user", "content": content}]} | fields
    return json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode()


def _small() -> bytes:
    return picture("PNG", "RGB", 0.01)


def _one(*arguments: Any, **options: Any) -> Callable[[], bytes]:
    return lambda: asking(picture(*arguments, **options))


def _several(*megapixels: float, **fields: Any) -> bytes:
    file_bytes = (_FILE_BYTES - limits.MAX_TEXT_BYTES) // len(megapixels)
    return asking(*(picture("JPEG", "RGB", size, file_bytes) for size in megapixels), **fields)


def _strip() -> bytes:
    data = io.BytesIO()
    Image.new("RGB", (60_000, 600)).save(data, "JPEG")
    return asking(data.getvalue())


def _longest_text(letters: str) -> str:
    count = (limits.MAX_TEXT_BYTES - 10) // len(letters[0].encode())
    return "".join(random.Random(0).choices(letters, k=count))


def _turns() -> bytes:
    body = json.loads(asking())
    pair = [{"role": role, "content": "?"} for role in ("assistant", "user")]
    body["messages"] += pair * ((limits.MAX_MESSAGES - 1) // 2)
    return json.dumps(body).encode()


def _parts(part: object, count: int) -> bytes:
    return asking(messages=[{"role": "user", "content": [part] * count}])


def _repeating_tags(count: int, value_bytes: int) -> bytes:
    """A TIFF header, as EXIF also has, whose tags all point at the same value."""
    table = b"".join(struct.pack("<HHII", 50_000 + tag, 7, value_bytes, 8) for tag in range(count))
    head = b"II*\0" + struct.pack("<I", 8 + value_bytes)
    return head + bytes(value_bytes) + struct.pack("<H", count) + table + bytes(4)


def _with_segments(count: int) -> bytes:
    photo = picture("JPEG", "RGB", 64, progressive=True)
    return asking(photo[:2] + b"\xff\xe9\0\4ab" * count + photo[2:])


def _with_comments(megapixels: float, count: int, last: bool = False) -> bytes:
    """Each takes 4 MB once it is read. They come before the pixels, or `last`."""
    comments = io.BytesIO()
    text = zlib.compress(("🦩" + "a" * 1_000_000).encode())
    for number in range(count):
        PngImagePlugin.putchunk(comments, b"iTXt", b"%d\0\1\0\0\0" % number, text)
    photo = picture("PNG", "RGBA", megapixels)
    place = photo.index(b"IEND" if last else b"IDAT") - 4
    return asking(photo[:place] + comments.getvalue() + photo[place:])


def largest_body() -> bytes:
    return asking(picture("JPEG", "RGB", 64, _FILE_BYTES))


_LARGEST = 36  # that is decoded whole
_MOST_PIXELS = (0.45, 0.45, _LARGEST)
_ENDLESS: dict[str, Any] = {"max_tokens": 10**9, "stop": list("aeiou .。の")}
_LONG_URL = "data:;base64,"
REQUESTS: dict[str, Callable[[], bytes]] = {
    "JPEG, 64 MP in 24 MB": largest_body,
    "JPEG, 36 MP in 24 MB": _one("JPEG", "RGB", _LARGEST, _FILE_BYTES),
    "JPEG, 143 MP in 24 MB": _one("JPEG", "L", 143, _FILE_BYTES),
    "JPEG, 255 MP": _one("JPEG", "L", 255, _FILE_BYTES),
    "JPEG, progressive, 64 MP": _one("JPEG", "RGB", 64, _FILE_BYTES, progressive=True),
    "JPEG, progressive CMYK, 22 MP": _one("JPEG", "CMYK", 22, _FILE_BYTES, progressive=True),
    "PNG, transparent, 64 MP": _one("PNG", "RGBA", 64, 3_000_000, compress_level=1),
    "PNG, transparent, 50 MP in 24 MB": _one("PNG", "RGBA", 50, _FILE_BYTES, compress_level=1),
    "PNG, transparent, 36 MP in 24 MB": _one("PNG", "RGBA", _LARGEST, _FILE_BYTES, compress_level=1),
    "PNG, 16-bit, 64 MP": _one("PNG", "I;16", 64, compress_level=1),
    "PNG, palette, 64 MP": _one("PNG", "P", 64, transparency=0x70, compress_level=1),
    "PNG, animated, 23 MP": _one("PNG", "RGBA", 23, save_all=True, disposal=1, compress_level=1),
    "GIF, 64 MP": _one("GIF", "P", 64, transparency=0x70),
    "BMP, 40 MP": _one("BMP", "1", 40),
    "TIFF, one CMYK strip, 23 MP": _one("TIFF", "CMYK", 23, compression="tiff_deflate", strip_size=2**30),
    "WebP, transparent, 17.8 MP": _one("WEBP", "RGBA", 17.8, method=0),
    "WebP, 12 MP in 24 MB": _one("WEBP", "RGBA", 12, _FILE_BYTES, lossless=True, method=0),
    "AVIF, 20 MP": _one("AVIF", "RGB", 20, speed=10, subsampling="4:4:4"),
    "AVIF, transparent, 15.9 MP": _one("AVIF", "RGBA", 15.9, speed=10, subsampling="4:4:4"),
    "HEIC, 26 MP": _one("HEIC", "RGB", 26),
    "HEIC, transparent and deep, 13 MP": _one("HEIC", "RGBA;16", 13),
    "metadata: 100 tags of 23 MB": lambda: asking(_repeating_tags(100, 23_000_000)),
    "metadata: 3.7 million JPEG segments": partial(_with_segments, 3_700_000),
    "metadata: a million JPEG segments": partial(_with_segments, 1_000_000),
    "metadata: 63 comments before 64 MP": partial(_with_comments, 64, 63),
    "metadata: 63 comments after 64 MP": partial(_with_comments, 64, 63, last=True),
    "metadata: 30 comments after 36 MP": partial(_with_comments, _LARGEST, 30, last=True),
    "16 images, 37 MP in all": partial(_several, *[2.3] * limits.MAX_IMAGES),
    "3 images, 37 MP in all": partial(_several, *_MOST_PIXELS),
    "3 images, the last a progressive JPEG": lambda: asking(
        picture("JPEG", "RGB", 3.4),
        picture("JPEG", "RGB", 15),
        picture("JPEG", "RGB", 18.5, 15_000_000, progressive=True, subsampling=0),
    ),
    "JPEG, 100 times as wide as high": _strip,
    "4 images, too many pixels": partial(_several, 12.3, 12.3, 12.3, 19),
    "most text, in ASCII": lambda: asking(text=_longest_text("a1 .\n")),
    "most text, in emoji": lambda: asking(text=_longest_text("🦩🪿🫎")),
    "most text, on the largest images": lambda: _several(*_MOST_PIXELS, text=_longest_text("a1 .\n")),
    "most messages": _turns,
    "most parts": lambda: asking(empty_parts=limits.MAX_PARTS - 2),
    "most stop strings": lambda: asking(stop=["🦩" * 256] * 16),
    "no limit on the answer": lambda: asking(**_ENDLESS),
    "no limit on the answer, on the largest images": partial(_several, *_MOST_PIXELS, **_ENDLESS),
    # Their tiles fill SmolVLM's context.
    "no limit on the answer, on 7 images": partial(_several, *[5.28] * 7, **_ENDLESS),
    "a million parts": lambda: asking(empty_parts=1_000_000),
    "49,000 wrong parts": partial(_parts, 0, 49_000),
    "a part's type of 31 MB": lambda: _parts({"type": _LONG_URL + "A" * 31_000_000}, 1),
    "base64 with 10 million spaces": lambda: _parts(
        {"type": "image_url", "image_url": _LONG_URL + "AA " * 10_000_000}, 1
    ),
    "ignored: 31 MB of text": lambda: asking(note=_LONG_URL + "A\n" * 10_300_000),
    "ignored: 31 MB of wide text": lambda: asking(note=_LONG_URL + "A" * 31_000_000 + "🦩"),
    "ignored: most values": lambda: asking(note=[{"a": []}] * 16_000),
    "ignored: 10 million values": lambda: asking(note=[[]] * 10_000_000),
    "ignored: nested 40,000 deep": lambda: asking(note="here").replace(
        b'"here"', b"[" * 40_000 + b"]" * 40_000
    ),
}
