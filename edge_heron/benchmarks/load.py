"""Finding a benchmark by name, by folder or by its table."""

from dataclasses import replace
from pathlib import Path, PurePosixPath

from edge_heron.benchmarks import sample
from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.benchmarks.catalogue import CATALOGUE, PublishedBenchmark
from edge_heron.benchmarks.folder import layout_of, read_folder
from edge_heron.benchmarks.layouts import layout_named
from edge_heron.benchmarks.own import find_table, read_own
from edge_heron.benchmarks.rules import RULES
from edge_heron.events import Listener, Notice, ignore
from edge_heron.files.paths import data_dir
from edge_heron.files.tables import TableReader
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import file_sha256


def load_benchmark(
    name: str | Path,
    on_event: Listener = ignore,
    images: bool | Path = True,
    encoding: str | None = None,
) -> Benchmark:
    """A known name downloads what it lacks, and wins over a folder so called: write `./NAME` for that.

    `images` says whether they are needed, or is the folder to take them from.
    """
    return read_benchmark(name, TableReader(on_event, encoding), on_event, images)


def read_benchmark(
    name: str | Path, reader: TableReader, on_event: Listener, images: bool | Path
) -> Benchmark:
    if isinstance(images, Path):
        if not images.is_dir():
            raise EdgeHeronError(f"`images` takes a folder, and {images} is none")
        return replace(read_benchmark(name, reader, on_event, False), images=images, root=None)
    if isinstance(name, str) and name in (*CATALOGUE, sample.NAME):
        _mention_hidden_folder(name, on_event)
    if name == sample.NAME:
        return sample.load_sample(data_dir() / "benchmarks" / sample.NAME, images)
    if isinstance(name, str) and name in CATALOGUE:
        return _load_published(name, CATALOGUE[name], on_event, images)
    path = Path(name).expanduser()
    if not path.exists():
        raise EdgeHeronError(
            f"{name} is neither a folder nor a known benchmark ({', '.join([*CATALOGUE, sample.NAME])})"
        )
    folder = path if path.is_dir() else path.parent
    label, layout = folder.resolve().name, layout_of(folder)
    if layout and path in (folder, folder / layout.questions):
        benchmark = read_folder(folder, layout.name if label == layout.language else label, layout, reader)
        if benchmark.missing_rules:
            on_event(Notice(f"{folder} has no {RULES}; only sync needs that rubric, and will ask for it"))
        return benchmark
    table = find_table(folder) if path.is_dir() else path
    return read_own(table, label if path.is_dir() or path.stem == "questions" else path.stem, reader)


def _mention_hidden_folder(name: str, on_event: Listener) -> None:
    if Path(name).is_dir() and Path(name).resolve() != (data_dir() / "benchmarks" / name).resolve():
        on_event(
            Notice(f"{name} means edge-heron's benchmark of that name; for the folder here, write ./{name}")
        )


def _load_published(name: str, published: PublishedBenchmark, on_event: Listener, images: bool) -> Benchmark:
    folder = data_dir() / "benchmarks" / name
    files = {folder / PurePosixPath(path).name: checksum for path, checksum in published.files.items()}
    if not all(path.is_file() and file_sha256(path) == checksum for path, checksum in files.items()):
        from edge_heron.benchmarks.pull import download_text  # loads the HTTP clients

        download_text(published, folder, on_event)
    benchmark = read_folder(folder, name, layout_named(name), TableReader())
    if images and not all(benchmark.image_path(question.image).is_file() for question in benchmark.questions):
        from edge_heron.benchmarks.pull import download_images

        benchmark = replace(benchmark, images=folder / "images")
        download_images(published, benchmark, on_event)
    return benchmark
