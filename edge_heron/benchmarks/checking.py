"""Listing everything that is wrong with a benchmark, at once."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.benchmarks.columns import named_roles
from edge_heron.benchmarks.load import read_benchmark
from edge_heron.benchmarks.own import TableOptions
from edge_heron.events import Confirm, Listener, Progress, ignore
from edge_heron.files.tables import TableReader


@dataclass(frozen=True)
class Findings:
    benchmark: Benchmark | None
    """As far as it could be read."""
    problems: list[str]


def check_benchmark(
    name: str | Path,
    images: Path | None = None,
    encoding: str | None = None,
    on_event: Listener = ignore,
    *,
    scorer: str | None = None,
    columns: Mapping[str, str] | None = None,
    confirm: Confirm | None = None,
) -> Findings:
    reader = TableReader(on_event, encoding, keep_going=True)
    reading = TableOptions(scorer, named_roles(columns))
    problems = reader.problems
    benchmark = None
    with problems.noting():
        benchmark = read_benchmark(name, reader, images or True, reading, confirm)
    if benchmark:
        names = dict.fromkeys(image for question in benchmark.questions for image in question.images)
        for done, image in enumerate(names, 1):
            with problems.noting():
                benchmark.open_image(image)
            on_event(Progress("Opening images", done, len(names), minor=True))
    return Findings(benchmark, problems.found)
