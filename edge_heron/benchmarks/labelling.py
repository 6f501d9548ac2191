"""Writing references into a benchmark's table, one entry at a time."""

import filecmp
import itertools
import json
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from edge_heron.benchmarks.benchmark import Benchmark, image_name
from edge_heron.benchmarks.columns import Columns, find_columns, required_columns
from edge_heron.benchmarks.field_cells import reference_of, schema_beside
from edge_heron.benchmarks.finding import NoTableError, find_table
from edge_heron.benchmarks.load import load_benchmark
from edge_heron.benchmarks.own import images_folder
from edge_heron.benchmarks.references import UnscorableError, read_reference
from edge_heron.benchmarks.scaffold import TABLE, image_cell, photos_in
from edge_heron.events import ignore
from edge_heron.files.editable_table import EditableTable
from edge_heron.files.images import locate
from edge_heron.files.row import TableRow
from edge_heron.files.tables import DELIMITED_SUFFIXES
from edge_heron.text.json_objects import whole_object
from edge_heron.text.language import tr
from edge_heron_models.errors import EdgeHeronError

REFERENCE, NOT_THERE = "reference", "-"
_DRAFTED_BY = "drafted_by"


class ChangedError(EdgeHeronError):
    """Another program has changed the row since it was read."""


@dataclass(frozen=True)
class Entry:
    image: str
    question: str
    repeat: int
    """How many earlier rows ask the same. With the two above, it finds the row after a sort."""
    values: Mapping[str, str]
    """By field, or under `REFERENCE`."""

    @property
    def key(self) -> tuple[str, str, int]:
        return self.image, self.question, self.repeat

    @property
    def is_labelled(self) -> bool:
        return any(self.values.values())


def has_only_photos(place: Path) -> bool:
    if not (place.is_dir() and photos_in(place)):
        return False
    try:
        find_table(place, ignore)
    except EdgeHeronError as error:
        return isinstance(error, NoTableError)
    return False


def awaits_labels(place: Path, encoding: str | None) -> bool:
    """Whether it has no table, or a row with no reference that no judge would write one for."""
    with suppress(EdgeHeronError, OSError):
        if has_only_photos(place):
            return True
        labels = Labels(place, encoding)
        if not all(entry.question for entry in labels.entries):
            return True
        if not all(entry.is_labelled for entry in labels.entries):
            return any(q.is_unlabelled for q in load_benchmark(place, encoding=encoding).questions)
    return False


class Labels:
    def __init__(self, place: Path, encoding: str | None = None) -> None:
        """`place` is a table, or its folder."""
        self.path = find_table(place, ignore)[0] if place.is_dir() else place
        if self.path.suffix.lower() not in DELIMITED_SUFFIXES:
            raise EdgeHeronError(
                tr(
                    "Only a CSV or TSV table can be edited here without harm. Save {table} as questions.csv, "
                    "and move it out of the folder.",
                    table=self.path.name,
                )
            )
        self._encoding = encoding
        self._read()

    @property
    def fields(self) -> list[str]:
        return list(self._places)

    @property
    def has_fields(self) -> bool:
        return bool(self._columns.fields)

    @property
    def pictures(self) -> Benchmark:
        """With no questions: only where its images are."""
        folder = images_folder(self.path.parent, {entry.image for entry in self.entries})
        return Benchmark(self.path.stem, folder, (), root=self.path.parent)

    def draft(self, answer: str) -> dict[str, str]:
        """A model's answer, as cells."""
        if not self.has_fields:
            return {REFERENCE: " ".join(answer.split())} if answer.strip() else {}
        given = whole_object(answer)
        return {} if given is None else {name: _cell(given.get(name)) for name in self.fields}

    def save(self, entry: Entry, values: Mapping[str, str], drafted_by: str = "") -> None:
        """Only the cells that differ from `entry` are written. `drafted_by` names a draft that was kept."""
        table = self._read()
        same = (n for n, each in enumerate(self.entries) if each.key == entry.key)
        row = next(same, None)
        changed = {name: text for name, text in values.items() if text != entry.values.get(name)}
        now = {} if row is None else self.entries[row].values
        if row is None or any(
            now.get(name) not in (entry.values[name], text) for name, text in changed.items()
        ):
            raise ChangedError(
                tr(
                    "That row was changed in {table} meanwhile. It is now shown as it is there.",
                    table=self.path.name,
                )
            )
        if not changed:
            return
        self._require_scorable({**now, **changed})
        cells = {self._places[name]: text for name, text in changed.items()}
        if drafted_by or len(changed) == len(values):  # or part of an earlier draft still stands
            cells[_DRAFTED_BY] = drafted_by
        table.update(row, cells)
        self._write(table)

    def set_question(self, question: str) -> None:
        """For the rows that have none."""
        table = self._read()
        for row, entry in enumerate(self.entries):
            if not entry.question:
                table.update(row, {self._columns.by_role["question"]: question})
        self._write(table)

    def new_photos(self) -> list[str]:
        """Those that have no row, where one question is asked of all."""
        if len({entry.question for entry in self.entries}) != 1:
            return []
        folder = self.pictures.images
        known = {locate(folder, entry.image) for entry in self.entries}
        paths = (self.path.parent / name for name in photos_in(self.path.parent))
        return [
            p.relative_to(folder).as_posix() for p in paths if p not in known and p.is_relative_to(folder)
        ]

    def add(self, images: Sequence[str], question: str, reference: str = "", drafted_by: str = "") -> None:
        table = self._read()
        by_role = self._columns.by_role
        if reference:
            self._require_scorable({REFERENCE: reference})
        taken = {row.get(by_role.get("id", ""), "") for row in table.rows}
        ids = (str(n) for n in itertools.count(len(self.entries) + 1) if str(n) not in taken)
        asked = {entry.image for entry in self.entries if entry.question == question}
        for image in images:
            if image in asked:
                raise EdgeHeronError(
                    tr("{table} already has that question on {image}.", table=self.path.name, image=image)
                )
            cells = {
                by_role["image"]: image_cell(image),
                by_role["question"]: question,
                _DRAFTED_BY: drafted_by,
            }
            cells |= {self._places[REFERENCE]: reference} if reference else {}
            table.append(cells | ({by_role["id"]: next(ids)} if taken - {""} else {}))
        self._write(table)

    def _require_scorable(self, values: Mapping[str, str]) -> None:
        try:
            if any(values.values()) and self._schema and self.has_fields:
                reference_of(values, self._schema)
            elif any(values.values()):
                read_reference(values[REFERENCE], "fields" if self._schema else "match")
        except UnscorableError as error:
            raise EdgeHeronError(str(error)) from None

    def _write(self, table: EditableTable) -> None:
        table.save()
        self._read()

    def _read(self) -> EditableTable:
        table = EditableTable(self.path, required_columns({}), self._encoding)
        self._schema = schema_beside(self.path)
        self._columns: Columns = find_columns(self.path, table.columns, {}, False, self._schema)
        by_role = self._columns.by_role
        self._places = dict(self._columns.fields) or {REFERENCE: by_role.get(REFERENCE, REFERENCE)}
        seen = Counter[tuple[str, str]]()
        self.entries: list[Entry] = []
        for number, row in enumerate(table.rows, 1):
            key = (
                image_name(TableRow(self.path, number, row, "row"), row[by_role["image"]]),
                row[by_role["question"]],
            )
            self.entries.append(
                Entry(*key, seen[key], {name: row.get(at, "") for name, at in self._places.items()})
            )
            seen[key] += 1
        return table


def photos_without_rows(benchmark: Benchmark) -> list[str]:
    """Those in the folder of the user's own table that no question is about."""
    if benchmark.root is None:
        return []
    known = {benchmark.image_path(image) for question in benchmark.questions for image in question.images}
    return [name for name in photos_in(benchmark.root) if benchmark.root / name not in known]


def keep_as_test(folder: Path, photo: Path, question: str, reference: str, drafted_by: str) -> Path:
    """Copies the photo in, and adds its row to the folder's table, which is made if need be."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        table = find_table(folder, ignore)[0]
    except NoTableError:
        table = folder / TABLE
        table.write_text("image,question,reference\r\n", encoding="utf-8-sig", newline="")
    labels = Labels(table)
    if schema_beside(table):
        raise EdgeHeronError(
            tr("The answers in {folder} are JSON. Choose another folder for this question.", folder=folder)
        )
    home = labels.pictures.images
    names = (photo.name if n == 1 else f"{photo.stem}-{n}{photo.suffix}" for n in itertools.count(1))
    name = next(n for n in names if not (home / n).exists() or filecmp.cmp(photo, home / n, shallow=False))
    if not (home / name).exists():
        shutil.copyfile(photo, home / name)
    labels.add([name], question, reference, drafted_by)
    return table


def _cell(value: object) -> str:
    if value is None or value == "":
        return NOT_THERE
    return " ".join(value.split()) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
