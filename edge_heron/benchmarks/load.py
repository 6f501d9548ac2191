"""Finding a benchmark by name or by folder."""

from pathlib import Path, PurePosixPath

from edge_heron.benchmarks import sample
from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.benchmarks.catalogue import CATALOGUE, PublishedBenchmark
from edge_heron.benchmarks.folder import read_folder
from edge_heron.events import Listener, ignore
from edge_heron.paths import data_dir
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import file_sha256


def load_benchmark(name: str | Path, on_event: Listener = ignore, images: bool = True) -> Benchmark:
    """A known name downloads what it lacks, and wins over a folder so called: write `./NAME` for that."""
    if name == sample.NAME:
        return sample.load_sample(data_dir() / "benchmarks" / sample.NAME, images)
    if isinstance(name, str) and name in CATALOGUE:
        return _load_published(name, CATALOGUE[name], on_event, images)
    folder = Path(name).expanduser()
    if not folder.is_dir():
        raise EdgeHeronError(
            f"{name} is neither a folder nor a known benchmark ({', '.join([*CATALOGUE, sample.NAME])})"
        )
    return read_folder(folder, folder.resolve().name)


def _load_published(name: str, published: PublishedBenchmark, on_event: Listener, images: bool) -> Benchmark:
    folder = data_dir() / "benchmarks" / name
    files = {folder / PurePosixPath(path).name: checksum for path, checksum in published.files.items()}
    if not all(path.is_file() and file_sha256(path) == checksum for path, checksum in files.items()):
        from edge_heron.benchmarks.pull import download_text  # loads the HTTP clients

        download_text(published, folder, on_event)
    benchmark = read_folder(folder, name)
    if images and not all(benchmark.image_path(question.image).is_file() for question in benchmark.questions):
        from edge_heron.benchmarks.pull import download_images

        download_images(published, folder, on_event)
    return benchmark
