"""Small copies of a run's images, for showing beside its answers. The cache holds only their names."""

from pathlib import Path

from PIL import Image

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.files.images import ImageError
from edge_heron.files.paths import data_dir
from edge_heron.records.runs import Run
from edge_heron.store.database import Store
from edge_heron.store.questions import image_folder


def images_of(store: Store, run: Run, folder: Path | None = None) -> Benchmark:
    """Where they were when the run was made or, on another machine, where a download would have put them."""
    pulled = data_dir() / "benchmarks" / run.benchmark_name / "images"
    places = [place for place in (folder, image_folder(store, run.benchmark)) if place]
    return Benchmark(run.benchmark_name, next(filter(Path.is_dir, places), pulled), ())


def thumbnail(benchmark: Benchmark, image: str, side: int) -> Image.Image | None:
    try:
        return benchmark.open_image(image, within=side)
    except ImageError:
        return None
