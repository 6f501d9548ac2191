"""Reading a data set as it is published, from local files or from the hub."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

from edge_heron.benchmarks import references
from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.benchmarks.columns import Columns, find_columns
from edge_heron.benchmarks.embedded import (
    UNPACKED,
    Destination,
    Unpacked,
    find_unpacked,
    holds_images,
    unpack,
)
from edge_heron.benchmarks.hub_datasets import HubDataset
from edge_heron.benchmarks.own import TableOptions, mention_ignored, read_questions, rules_beside
from edge_heron.events import Confirm, Notice
from edge_heron.files.paths import data_dir
from edge_heron.files.row import Problems, TableRow, as_list
from edge_heron.files.stamps import tables_stamp
from edge_heron.files.tables import TableReader
from edge_heron.records.questions import Question, QuestionId, question_id, rotations
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key

HUB_PREFIX = "hf://datasets/"
_ADDRESS = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@([\w.-]+))?(?:/(.*))?")
_POSITION = "row number"  # no column can be so called, since their spaces become underscores


def read_local(
    files: Sequence[Path], name: str, reader: TableReader, reading: TableOptions
) -> Benchmark | None:
    """None for a table that only names its images."""
    folder = _own_folder([str(path.resolve()) for path in files], reading)
    stamp = _stamp(tables_stamp(files), reading)
    if not (rows := find_unpacked(folder, stamp)):
        if not holds_images(files[0], reading.columns):
            return None
        to = Destination(folder, stamp, reading.columns, reader)
        rows = unpack({path: str(path) for path in files}, to)
    rows.files = list(files)  # as they were named this time
    return _as_it_says(rows, name, reader, reading, local=True)


def read_from_hub(
    address: str, reader: TableReader, reading: TableOptions, confirm: Confirm | None
) -> Benchmark:
    """`address` is hf://datasets/OWNER/NAME, with an optional @REVISION and folder, file or pattern."""
    if not (parts := _ADDRESS.fullmatch(address.removeprefix(HUB_PREFIX))):
        raise EdgeHeronError(f"{address} names no data set; write {HUB_PREFIX}OWNER/NAME")
    repository, revision, path = parts[1], parts[2], (parts[3] or "").strip("/")
    from edge_heron.benchmarks.fetching import fetch_table  # loads the hub's client

    folder = _own_folder([repository, revision, path], reading)
    to = Destination(folder, _stamp("", reading), reading.columns, reader)
    rows = fetch_table(repository, revision, path, to, confirm)
    words = re.findall(r"[\w.-]*\w", path.removesuffix(".parquet").removesuffix(".tsv"))
    return _as_it_says(rows, "-".join([repository.split("/")[1], *words]), reader, reading, local=False)


def read_named(
    name: str, entry: HubDataset, reader: TableReader, reading: TableOptions, confirm: Confirm | None
) -> Benchmark:
    from edge_heron.benchmarks.fetching import fetch_named  # loads the hub's client

    chosen = {**entry.columns, **reading.columns}
    folder = data_dir() / "benchmarks" / name
    stamp = content_key(entry.repository, entry.revision, entry.files, chosen["image"])
    rows = fetch_named(name, entry, Destination(folder, stamp, chosen, reader, has_protocol=True), confirm)
    chosen = {
        role: column for role, column in entry.optional_columns.items() if column in rows.columns
    } | chosen
    found = find_columns(Path(entry.repository), rows.columns, chosen, data_set=True)
    # Only the protocol's columns count: a hint or a background text would change what is asked.
    roles = {"id": _POSITION, "category": "category"} | chosen
    if "category" not in chosen and not entry.category_is_folder:
        del roles["category"]

    def prepare(row: TableRow) -> TableRow | None:
        if entry.scorer == "choice" and _has_no_options(row.columns.get(chosen["options"])):
            return None  # JMMMU's few open questions
        if column := roles.get("category"):
            value = row.plain(column) if "category" in chosen else row.path.parent.name
            row.columns[column] = entry.categories.get(value, value)
        return row

    protocol = TableOptions(reading.scorer or entry.scorer, chosen, entry.prompt)
    columns = Columns(roles, found.images, (), (), {})
    read = partial(read_questions, _PublishedRows(rows, prepare), columns, protocol)
    questions = _all_but_a_few(name, read, reader, f"{name} is not as its authors describe it: ")
    left_out = _left_out(rows, columns, questions)
    return Benchmark(name, rows.images, questions, max_new_tokens=entry.max_new_tokens, left_out=left_out)


def _all_but_a_few(
    name: str, read: Callable[[Problems], tuple[Question, ...]], reader: TableReader, refusal: str = ""
) -> tuple[Question, ...]:
    """The user cannot fix a published row, so up to a tenth that cannot be scored do not stop the rest."""
    problems = Problems(keep_going=True)
    questions = read(problems)
    if 10 * problems.rows > len(questions) or not questions:
        raise EdgeHeronError(refusal + (problems.found[0] if problems.found else "it has no options"))
    if problems.found:
        rows = f"{problems.rows} of its {problems.rows + len(questions)} rows"
        reader.on_event(Notice(f"Warning: {name} is scored without {rows}: {problems.found[0]}"))
    return questions


def _left_out(rows: Unpacked, columns: Columns, questions: Sequence[Question]) -> frozenset[QuestionId]:
    every = set()
    for row in _PublishedRows(rows):
        with suppress(ValueError):
            every.add(question_id(row.columns.get(columns.by_role["id"])))
    return frozenset(every - {question.id for question in questions})


def _has_no_options(cell: object) -> bool:
    return references.is_blank(cell) or as_list(cell) == []


def _as_it_says(
    rows: Unpacked, name: str, reader: TableReader, reading: TableOptions, local: bool
) -> Benchmark:
    table = rows.files[0]
    columns = find_columns(table, rows.columns, reading.columns, data_set=True, schema=reading.schema)
    mention_ignored(table, columns, reader)
    columns = replace(columns, by_role={"id": _POSITION, **columns.by_role})
    rules = rules_beside(table) if local else None
    read = partial(read_questions, _PublishedRows(rows), columns, reading, rules=rules)
    is_check = reader.problems.keep_going
    questions = read(reader.problems) if is_check else _all_but_a_few(name, read, reader)
    # Each question's rotated copies follow it, so that the first so many questions can be scored.
    ordered = tuple(chain.from_iterable(rotations(questions).values()))
    return Benchmark(name, rows.images, ordered, left_out=_left_out(rows, columns, questions))


def _stamp(source: str, reading: TableOptions) -> str:
    """Class labels are unpacked as names unless they are read as positions, so that is part of it."""
    return content_key(source, "answer_index" in reading.columns)


def _own_folder(source: object, reading: TableOptions) -> Path:
    return data_dir() / "benchmarks" / UNPACKED / content_key(source, reading.columns.get("image"))[:16]


@dataclass(frozen=True)
class _PublishedRows:
    """With each one's position from 0, which is its id where it has no other, as in lmms-eval."""

    rows: Unpacked
    prepare: Callable[[TableRow], TableRow | None] = lambda row: row

    def __iter__(self) -> Iterator[TableRow]:
        for position, row in enumerate(self.rows):
            row.columns[_POSITION] = position
            if prepared := self.prepare(row):
                yield prepared
