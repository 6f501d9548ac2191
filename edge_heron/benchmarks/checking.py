"""Listing everything that is wrong with a benchmark, at once."""

from dataclasses import dataclass
from pathlib import Path

from edge_heron.benchmarks.benchmark import Benchmark, by_image
from edge_heron.benchmarks.load import load_benchmark
from edge_heron.events import Listener, Progress, ignore
from edge_heron.files.row import Problems


@dataclass(frozen=True)
class Findings:
    benchmark: Benchmark | None
    """As far as it could be read."""
    problems: list[str]


def check_benchmark(name: str | Path, images: Path | None = None, on_event: Listener = ignore) -> Findings:
    problems, benchmark = Problems(keep_going=True), None
    with problems.noting():
        benchmark = load_benchmark(name, on_event, images or True, problems)
    if benchmark:
        names = list(by_image(benchmark.questions))
        for done, image in enumerate(names, 1):
            with problems.noting():
                benchmark.open_image(image)
            on_event(Progress("Opening images", done, len(names), minor=True))
    return Findings(benchmark, problems.found)
