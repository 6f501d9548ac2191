"""Tables that hold their images: Parquet, and VLMEvalKit's TSV with base64.

One is read once, as a stream, into a folder of image files and text rows. An image is named by its checksum,
so questions that share it are answered together, and a changed picture changes the benchmark's key.
"""

import base64
import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from edge_heron.benchmarks.columns import find_columns, required_columns
from edge_heron.events import Progress
from edge_heron.files.disk import require_space
from edge_heron.files.owned import ANY_CONTENT, Written, writing_into
from edge_heron.files.parquet import PARQUET, as_json
from edge_heron.files.row import TableRow, as_list
from edge_heron.files.tables import TableReader
from edge_heron_models.errors import EdgeHeronError

UNPACKED = "unpacked"
"""The benchmark folder that holds a folder for each table with no name in the catalogue."""
_ROWS, _INDEX = "rows.jsonl", "index.json"
_IMAGE_NAME = re.compile(r"[0-9a-f]{20}\.[a-z]+")
# PNG, JPEG, GIF, WebP, BMP and TIFF, as their first bytes are spelled in base64
_BASE64_IMAGE = re.compile(
    r"""[\["']*(data:image/|(iVBORw0KGgo|/9j/|R0lGOD|UklGR|Qk|SUkqA|TU0AK)[\w+/=]{50})"""
)
_SUFFIXES = {b"\x89PN": ".png", b"\xff\xd8\xff": ".jpg", b"GIF": ".gif", b"RIF": ".webp"}
_LONGEST_INDEX = 64  # in VLMEvalKit's TSV, a shorter cell is the index of the row that has the image


def holds_images(table: Path, columns: Mapping[str, str]) -> bool:
    """From its first rows. A fault is left for the reading itself to report."""
    if table.suffix.lower() not in (PARQUET, ".tsv", ".csv"):
        return False
    wanted = required_columns(columns)[0]
    with suppress(EdgeHeronError):
        rows = islice(TableReader(keep_going=True).stream(table, [wanted]), 20)
        if table.suffix.lower() == PARQUET:  # in any column, or a misnamed one would be loaded whole
            return any(_is_image(cell) for row in rows for cell in row.values.values())
        return any(_is_image(row.columns.get(name)) for row in rows for name in wanted)
    return False


def _is_image(cell: object) -> bool:
    if isinstance(cell, list):
        return any(map(_is_image, cell))
    if isinstance(cell, dict):
        return isinstance(cell.get("bytes"), bytes)
    return isinstance(cell, bytes) or (isinstance(cell, str) and bool(_BASE64_IMAGE.match(cell)))


@dataclass(frozen=True)
class Destination:
    """Where a data set is unpacked, and how."""

    folder: Path
    stamp: str
    columns: Mapping[str, str]
    reader: TableReader
    has_protocol: bool = False
    """A named data set's protocol reads class labels as numbers."""

    @property
    def label_names(self) -> bool:
        return not self.has_protocol and "answer_index" not in self.columns


class Unpacked:
    """Its rows name files in `images`, and are read from the disk each time that they are walked."""

    def __init__(self, folder: Path, index: Mapping[str, Any]) -> None:
        self._folder, self._index, self.images = folder, index, folder / "images"
        self.files = [Path(file) for file in index["files"]]
        self.columns: list[str] = index["columns"]
        self.revision: str | None = index.get("revision")
        self.contents: str | None = index.get("contents")

    def __iter__(self) -> Iterator[TableRow]:
        shared, image_columns = self._index["shared"], self._index["image_columns"]
        with (self._folder / _ROWS).open(encoding="utf-8", newline="\n") as lines:
            for file, number, unit, values in map(json.loads, lines):
                for column in filter(values.__contains__, image_columns):
                    values[column] = [image for name in values[column] for image in shared.get(name, [name])]
                yield TableRow(self.files[file], number, values, unit)


def find_unpacked(folder: Path, stamp: str) -> Unpacked | None:
    """None unless it was made from the same source, and nothing has been deleted from it or cut short."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        index = json.loads((folder / _INDEX).read_bytes())
        if (index["stamp"], index["extent"]) == (stamp, _extent(folder)):
            return Unpacked(folder, index)
    return None


def _extent(folder: Path) -> list[int]:
    return [(folder / _ROWS).stat().st_size, len(_images(folder))]


def _images(folder: Path) -> list[Path]:
    return [path for path in folder.glob("images/*") if _IMAGE_NAME.fullmatch(path.name)]


def recognize_unpacked(folder: Path) -> Written:
    """The index gives the size of the rows, and an image's name is the start of its checksum."""
    written = {}
    with suppress(OSError, ValueError, LookupError, TypeError):
        size = json.loads((folder / _INDEX).read_bytes())["extent"][0]
        written = {f"images/{path.name}": path.stem for path in _images(folder)}
        written[_INDEX] = ANY_CONTENT
        if (folder / _ROWS).stat().st_size == size:
            written[_ROWS] = ANY_CONTENT
    return written


def unpack(
    files: Mapping[Path, str],
    to: Destination,
    image_files: Sequence[Path] = (),
    *,
    revision: str | None = None,
    contents: str | None = None,
) -> Unpacked:
    """`files` has the name that messages give each. `image_files` hold the images that rows name by id.

    Files from the hub have a `revision`, and `contents` is a key that changes when they do.
    """
    reader = to.reader
    require_space({to.folder: sum(path.stat().st_size for path in (*files, *image_files))})
    with writing_into(to.folder, recognize_unpacked, reader.on_event, replace_all=True) as staging:
        writer, faults = _Writer(staging / "images"), reader.problems.count
        for path in image_files:
            writer.add_images(reader.stream(path, []))
        task = "Unpacking images"
        total = sum(path.stat().st_size for path in files)
        with (staging / _ROWS).open("w", encoding="utf-8", newline="\n") as out:
            for number, (path, label) in enumerate(files.items()):
                for row in reader.stream(path, required_columns(to.columns), to.label_names):
                    values = writer.add_row(row, Path(label), to.columns)
                    out.write(as_json([number, row.line, row.unit, values]) + "\n")
                    if row.line % 200 == 1:
                        reader.on_event(Progress(task, min(writer.written, total - 1), total, "bytes"))
        reader.on_event(Progress(task, total, total, "bytes"))
        if not writer.columns:
            raise EdgeHeronError(f"{next(iter(files.values()))} is empty")
        index = {
            # A check goes on past a bad row. What it unpacked must not stand in for the table afterwards.
            "stamp": to.stamp if reader.problems.count == faults else None,
            "extent": _extent(staging),
            "revision": revision,
            "contents": contents,
            "files": list(files.values()),
            "columns": list(writer.columns),
            "image_columns": list(writer.image_columns),
            "shared": {key: writer.by_index[key] for key in writer.referred if key in writer.by_index},
        }
        (staging / _INDEX).write_text(json.dumps(index), encoding="utf-8")
    return Unpacked(to.folder, index)


class _Writer:
    def __init__(self, images: Path) -> None:
        images.mkdir()
        self._images, self.written = images, 0
        self.columns: dict[str, None] = {}
        self.image_columns: dict[str, None] = {}
        self._label: Path | None = None
        self._own: tuple[str, ...] = ()
        self.by_index: dict[str, list[str]] = {}
        self.referred: set[str] = set()

    def add_images(self, rows: Iterable[TableRow]) -> None:
        for row in rows:
            if lacking := next((name for name in ("id", "image") if name not in row.columns), None):
                raise EdgeHeronError(f'{row.path} has no column "{lacking}"')
            self.by_index[row.plain("id")] = self._names(row.columns["image"])

    def add_row(self, row: TableRow, label: Path, chosen: Mapping[str, str]) -> dict[str, Any]:
        """Its cells, with a list of files in place of each image."""
        if label != self._label:  # each file is checked, since they need not have the same columns
            self._label, self._own = label, find_columns(label, row.columns, chosen, data_set=True).images
            self.columns |= dict.fromkeys(row.columns)
            self.image_columns |= dict.fromkeys(self._own)
        images = {column: self._names(row.columns[column]) for column in self._own}
        if "index" in row.columns:
            self.by_index.setdefault(str(row.columns["index"]), images[self._own[0]])
        return row.columns | images

    def _names(self, cell: object) -> list[str]:
        if (several := as_list(cell)) is not None:
            return [name for item in several for name in self._names(item)]
        if isinstance(cell, dict):
            cell = cell.get("bytes") or cell.get("path")
        if isinstance(cell, bytes):
            return [self._save(cell)]
        text = "" if cell is None else str(cell).strip()
        if len(text) > _LONGEST_INDEX or _BASE64_IMAGE.match(text):
            return [self._save(_decoded(text))]
        self.referred.add(text)
        return [text] if text else []

    def _save(self, data: bytes) -> str:
        name = hashlib.sha256(data).hexdigest()[:20] + _SUFFIXES.get(data[:3], ".img")
        if not (self._images / name).exists():
            (self._images / name).write_bytes(data)
        self.written += len(data)
        return name


def _decoded(text: str) -> bytes:
    try:
        return base64.b64decode(text.rpartition(",")[2] + "==")
    except ValueError:
        return text.encode()  # kept as it is, so that it fails its own questions like any broken image
