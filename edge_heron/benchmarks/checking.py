"""Listing everything that is wrong with a benchmark, at once."""

from dataclasses import dataclass
from pathlib import Path

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.benchmarks.load import read_benchmark
from edge_heron.events import Listener, Progress, ignore
from edge_heron.files.tables import TableReader
from edge_heron.records.questions import by_image


@dataclass(frozen=True)
class Findings:
    benchmark: Benchmark | None
    """As far as it could be read."""
    problems: list[str]


def check_benchmark(
    name: str | Path, images: Path | None = None, encoding: str | None = None, on_event: Listener = ignore
) -> Findings:
    reader = TableReader(on_event, encoding, keep_going=True)
    problems, benchmark = reader.problems, None
    with problems.noting():
        benchmark = read_benchmark(name, reader, on_event, images or True)
    if benchmark:
        names = list(by_image(benchmark.questions))
        for done, image in enumerate(names, 1):
            with problems.noting():
                benchmark.open_image(image)
            on_event(Progress("Opening images", done, len(names), minor=True))
    return Findings(benchmark, problems.found)
