"""Finding a benchmark by name, by folder or by its table."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from edge_heron.benchmarks import datasets
from edge_heron.benchmarks import sample as built_in
from edge_heron.benchmarks.benchmark import GENERAL_RUBRIC, Benchmark, subset
from edge_heron.benchmarks.catalogue import CATALOGUE, PublishedBenchmark
from edge_heron.benchmarks.columns import named_roles
from edge_heron.benchmarks.drawn import catalogue as drawn
from edge_heron.benchmarks.drawn.load import load_drawn
from edge_heron.benchmarks.drawn.tags import load_tags
from edge_heron.benchmarks.field_cells import schema_beside
from edge_heron.benchmarks.finding import find_table, matching_shards
from edge_heron.benchmarks.folder import layout_of, read_folder
from edge_heron.benchmarks.hub_datasets import HubDataset
from edge_heron.benchmarks.layouts import RULES, layout_named
from edge_heron.benchmarks.own import TableOptions, read_own
from edge_heron.benchmarks.references import UnscorableError, read_reference
from edge_heron.benchmarks.sources import source_of
from edge_heron.events import Confirm, Listener, Notice, Progress, ignore
from edge_heron.files.paths import data_dir
from edge_heron.files.tables import TableReader
from edge_heron.records.questions import FIELDS, JUDGE, SCORERS
from edge_heron.text.names import folders_beside, suggestion
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import file_sha256

_BUILT_IN = {built_in.NAME: built_in.load_sample, drawn.NAME: load_drawn, drawn.TAGS: load_tags}
KNOWN_NAMES = (*CATALOGUE, *_BUILT_IN)


def load_benchmark(
    name: str | Path,
    on_event: Listener = ignore,
    images: bool | Path = True,
    encoding: str | None = None,
    *,
    scorer: str | None = None,
    columns: Mapping[str, str] | None = None,
    sample: int | None = None,
    confirm: Confirm | None = None,
) -> Benchmark:
    """A known name downloads what it lacks, and wins over a folder so called: write `./NAME` for that.

    `images` says whether they are needed, or is the folder to take them from. `scorer` is for the rows that
    name none, `columns` maps roles to a table's own names, and `sample` draws that many questions.
    """
    if sample is not None and sample < 1:
        raise EdgeHeronError("`sample` must be at least 1")
    reading = TableOptions(scorer, named_roles(columns))
    source = None
    if not (isinstance(name, str) and (name in KNOWN_NAMES or name.startswith(datasets.HUB_PREFIX))):
        folder = images if isinstance(images, Path) else None
        source = source_of(Path(name).expanduser(), folder, encoding, scorer, columns, sample)
    benchmark = read_benchmark(name, TableReader(on_event, encoding), images, reading, confirm)
    benchmark = replace(benchmark, source=source)
    return benchmark if sample is None else subset(benchmark, sample)


def read_benchmark(
    name: str | Path, reader: TableReader, images: bool | Path, reading: TableOptions, confirm: Confirm | None
) -> Benchmark:
    if reading.scorer not in (None, *SCORERS):
        raise EdgeHeronError(f"`scorer` must be one of {', '.join(SCORERS)}")
    if isinstance(images, Path):
        if not images.is_dir():
            raise EdgeHeronError(f"`images` takes a folder, and {images} is none")
        return replace(read_benchmark(name, reader, False, reading, confirm), images=images, root=None)
    if isinstance(name, str) and name in KNOWN_NAMES:
        _mention_hidden_folder(name, reader.on_event)
        if name in _BUILT_IN:
            return _rescored(_BUILT_IN[name](data_dir() / "benchmarks" / name, images), reading)
        if isinstance(entry := CATALOGUE[name], HubDataset):
            return datasets.read_named(name, entry, reader, reading, confirm)
        return _rescored(_load_published(name, entry, reader.on_event, images), reading)
    if isinstance(name, str) and name.startswith(datasets.HUB_PREFIX):
        return datasets.read_from_hub(name, reader, reading, confirm)
    path = Path(name).expanduser()
    if path.exists():
        return _read_path(path, reader, reading)
    if shards := matching_shards(path):
        label = "-".join(re.findall(r"[\w.-]*\w", f"{path.resolve().parent.name} {path.stem}"))
        return _read_table(shards, label or shards[0].stem, reader, reading)
    near = suggestion(str(name), [*folders_beside(str(name)), *KNOWN_NAMES])
    raise EdgeHeronError(
        f"{name} is neither a folder nor a known benchmark ({', '.join(KNOWN_NAMES)}); "
        + (near or f"for a data set on the hub, write {datasets.HUB_PREFIX}OWNER/NAME")
    )


def _read_path(path: Path, reader: TableReader, reading: TableOptions) -> Benchmark:
    folder = path if path.is_dir() else path.parent
    label, layout = folder.resolve().name, layout_of(folder)
    if layout and path in (folder, folder / layout.questions):
        label = layout.name if label == layout.language else label
        benchmark = _rescored(read_folder(folder, label, layout, reader), reading)
        if benchmark.missing_rules:
            reader.on_event(
                Notice(f"{folder} has no {RULES}; only sync needs that rubric, and will ask for it")
            )
        return benchmark
    files = find_table(folder, reader.on_event) if path.is_dir() else [path]
    return _read_table(
        files, label if path.is_dir() or path.stem == "questions" else path.stem, reader, reading
    )


def _read_table(files: list[Path], name: str, reader: TableReader, reading: TableOptions) -> Benchmark:
    reading = replace(reading, schema=schema_beside(files[0]))
    benchmark = datasets.read_local(files, name, reader, reading) or read_own(files, name, reader, reading)
    has_fields = any(question.scorer == FIELDS for question in benchmark.questions)
    return replace(benchmark, schema=reading.schema if has_fields else None)


def _rescored(benchmark: Benchmark, reading: TableOptions) -> Benchmark:
    """For a benchmark that is not one table, whose judged questions may take another scorer."""
    if reading.columns:
        raise EdgeHeronError(f"{benchmark.name} has a fixed layout; `columns` is for a table or a data set")
    if (scorer := reading.scorer) is None or scorer == JUDGE:
        return benchmark
    try:
        return benchmark.with_questions(
            replace(q, scorer=scorer, reference=read_reference(q.reference, scorer), rubric=GENERAL_RUBRIC)
            if q.scorer == JUDGE
            else q
            for q in benchmark.questions
        )
    except UnscorableError as error:
        raise EdgeHeronError(f"{benchmark.name}: {error}") from None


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
