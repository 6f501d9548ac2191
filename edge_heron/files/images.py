"""Finding and reading an image file, without decoding it."""

import os
import stat
import unicodedata
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from edge_heron_models.errors import EdgeHeronError

MAX_IMAGE_BYTES = 200_000_000
IMAGE_SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".png",
    ".webp",
    ".gif",
    ".bmp",
    ".tif",
    ".tiff",
    ".heic",
    ".heif",
    ".avif",
)


class ImageError(EdgeHeronError):
    """This image cannot be used; others may be."""


def image_files(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.glob("*")
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")
    )


def locate(folder: Path, name: str) -> Path:
    """A table and its files may differ where macOS decomposes ブ, or where Windows ignores case."""
    place = folder
    for part in Path(name).parts:
        if not os.path.lexists(place / part):
            with suppress(OSError):  # reading the image will say what is wrong
                alike = _listing(place.absolute(), place.stat().st_mtime_ns).get(
                    _composed(part).casefold(), []
                )
                alike = [entry for entry in alike if _composed(entry) == _composed(part)] or alike
                part = alike[0] if len(alike) == 1 else part
        place /= part
    return place


@lru_cache(256)
def _listing(folder: Path, changed_ns: int) -> dict[str, list[str]]:
    """By folded name. A folder is listed again only once it has changed."""
    entries: dict[str, list[str]] = {}
    for entry in folder.iterdir():
        entries.setdefault(_composed(entry.name).casefold(), []).append(entry.name)
    return entries


def read_image_file(path: Path, within: Path | None = None) -> bytes:
    """With `within`, no link may lead out of that folder: a served model would be sent what it points at."""
    try:
        if within is not None and not _inside(path, within):
            raise ImageError(
                f"the image {path} is a link that leaves the benchmark's folder; copy the file in"
            )
        status = path.stat()
        if within is not None and not stat.S_ISREG(status.st_mode):
            raise ImageError(f"the image {path} is not a file")
        with path.open("rb") as file:
            data = (
                b"" if status.st_size > MAX_IMAGE_BYTES else file.read(status.st_size or MAX_IMAGE_BYTES + 1)
            )
    except OSError as error:
        raise ImageError(f"cannot read the image {path}: {error.strerror}") from None
    if max(status.st_size, len(data)) > MAX_IMAGE_BYTES:
        raise ImageError(f"the image {path} is larger than {MAX_IMAGE_BYTES // 10**6} MB; scale it down")
    return data


def _inside(path: Path, folder: Path) -> bool:
    real, root = (Path(os.path.realpath(place)) for place in (path, folder))
    # In the hub's cache, every file of a snapshot is a link into its repository's blobs.
    blobs = [parent.parent / "blobs" for parent in root.parents if parent.name == "snapshots"]
    return any(real.is_relative_to(place) for place in (root, *blobs))


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)
