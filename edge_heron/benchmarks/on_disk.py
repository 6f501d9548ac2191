"""edge-heron's own files in the benchmark folders of the data directory."""

from functools import partial
from pathlib import Path, PurePosixPath

from edge_heron.benchmarks import sample
from edge_heron.benchmarks.catalogue import CATALOGUE, PublishedBenchmark
from edge_heron.benchmarks.drawn import catalogue as drawn
from edge_heron.benchmarks.embedded import UNPACKED, recognize_unpacked
from edge_heron.files.owned import Recognizer, Written, is_unchanged, present, recognize_none, recorded_files
from edge_heron.files.paths import data_dir
from edge_heron.remote.downloads import storage_of
from edge_heron_models.hashing import file_sha256


def folder_names() -> list[str]:
    """A folder of any other name is the user's, even if it is a copy of one of these."""
    return sorted([*CATALOGUE, sample.NAME, drawn.NAME, drawn.TAGS, UNPACKED])


def benchmark_files(name: str) -> dict[Path, str]:
    """With the checksums that they had when they were written."""
    folder = data_dir() / "benchmarks" / name
    files: dict[Path, str] = {}
    for place in sorted(folder.glob("[0-9a-f]" * 16)) if name == UNPACKED else [folder]:
        if place == folder or not place.is_symlink():
            files |= recorded_files(place, _recognizer(name))
    return files


def recognize_published(published: PublishedBenchmark, folder: Path) -> Written:
    """Its text has published checksums. An image can only be compared with the copy in the hub's cache."""
    written = {PurePosixPath(path).name: checksum for path, checksum in published.files.items()}
    if published.image_dataset:
        for path in storage_of(published.image_dataset, "dataset").glob("snapshots/*/images/*"):
            if path.is_file() and (folder / "images" / path.name).is_file():
                written[f"images/{path.name}"] = file_sha256(path)
    return {
        path.relative_to(folder).as_posix(): checksum
        for path, checksum in present(folder, written).items()
        if is_unchanged(path, checksum)
    }


def _recognizer(name: str) -> Recognizer:
    if name in (sample.NAME, drawn.NAME, drawn.TAGS):
        return recognize_none
    entry = CATALOGUE.get(name)
    return (
        partial(recognize_published, entry) if isinstance(entry, PublishedBenchmark) else recognize_unpacked
    )
