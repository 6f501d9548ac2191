"""Where a user's benchmark is, and whether its tables have changed."""

from collections.abc import Mapping
from pathlib import Path

from edge_heron.benchmarks.finding import TABLE_SUFFIXES, matching_shards, parquet_files
from edge_heron.benchmarks.layouts import RULES
from edge_heron.files.images import image_files
from edge_heron.files.schemas import SCHEMA_FILE
from edge_heron.files.stamps import tables_stamp
from edge_heron.records.runs import BenchmarkSource
from edge_heron_models.hashing import content_key

_READING_VERSION = 1
"""Raise it when an unchanged table comes to be read differently, so that stored runs follow."""


def source_of(
    path: Path,
    images: Path | None,
    encoding: str | None,
    scorer: str | None,
    columns: Mapping[str, str] | None,
    sample: int | None,
) -> BenchmarkSource | None:
    """None where `path` leads to nothing. Take it before the tables are read, so that no edit is missed."""
    # A table that is a link keeps its own name, which says how to read it and where its images are.
    path = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
    if (stamp := source_stamp(path)) is None:
        return None
    folder = str(images.resolve()) if images else None
    return BenchmarkSource(str(path), stamp, encoding, scorer, dict(columns or {}), sample, folder)


def source_stamp(path: Path) -> str | None:
    """Of all the files that reading the benchmark may look at. None where it is not on this machine."""
    if not (tables := _tables(path)):
        return None
    folder = path if path.is_dir() else path.parent
    files = [
        file
        for file in {*tables, folder / RULES, folder / SCHEMA_FILE}
        if file.is_file() and not file.name.startswith((".", "~"))
    ]
    # A table's images are read from whichever of these two places has more of them.
    return content_key(
        _READING_VERSION,
        tables_stamp(files),
        [len(image_files(place)) for place in (folder, folder / "images")],
    )


def _tables(path: Path) -> set[Path]:
    if path.is_dir():
        return {
            *(file for file in path.iterdir() if file.suffix.lower() in TABLE_SUFFIXES),
            *parquet_files(path),
        }
    tables = {path} if path.exists() else set(matching_shards(path))
    if tables and path.suffix == ".jsonl":  # Heron-Bench's layout keeps the references in another file
        tables.update(path.parent.glob("*.jsonl"))
    return tables


def is_gone(source: BenchmarkSource) -> bool:
    """It has been moved or deleted, or is on another machine."""
    return not _tables(Path(source.path))


def is_one_place(one: BenchmarkSource, other: BenchmarkSource) -> bool:
    """A folder and a table in it are one place. The scorer and the encoding do not change what is asked."""
    ours, theirs = Path(one.path), Path(other.path)
    return (ours in (theirs, theirs.parent) or theirs == ours.parent) and (
        (one.images, one.columns or {}, one.sample) == (other.images, other.columns or {}, other.sample)
    )
