"""Reading questions from one table, with a row for each. See docs/benchmarks.md."""

import os
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from edge_heron.benchmarks import references
from edge_heron.benchmarks.benchmark import GENERAL_RUBRIC, Benchmark, image_name
from edge_heron.benchmarks.columns import Columns, find_columns, required_columns
from edge_heron.benchmarks.field_cells import reference_of
from edge_heron.benchmarks.layouts import RULES
from edge_heron.benchmarks.rules import Rules
from edge_heron.events import Notice
from edge_heron.files.images import locate
from edge_heron.files.parquet import PARQUET
from edge_heron.files.row import Problems, TableRow, as_list, column_name, excerpt, listed
from edge_heron.files.schemas import SCHEMA_FILE
from edge_heron.files.tables import TableReader, row_id
from edge_heron.records.questions import DRAFTED, FIELDS, JUDGE, SCORERS, Question, QuestionId
from edge_heron.text.quantities import counted
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key

DEFAULT_CATEGORY = "general"


@dataclass(frozen=True)
class TableOptions:
    """How to read a table, where it does not say so itself."""

    scorer: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    """By role."""
    prompt: str | None = None
    """With places for {question} and {options}."""
    schema: str | None = None
    unlabelled: bool = False
    """Whether a row may lack its reference."""


def read_own(files: Sequence[Path], name: str, reader: TableReader, reading: TableOptions) -> Benchmark:
    """A table whose rows name image files."""
    table, folder = files[0], files[0].parent
    rows = [row for file in files for row in reader.rows(file, required_columns(reading.columns))]
    present = dict.fromkeys(column for row in rows for column in row.columns)
    if not present:  # a check has noted what is wrong with every row
        return Benchmark(name, folder, ())
    columns = find_columns(table, present, reading.columns, data_set=False, schema=reading.schema)
    mention_ignored(table, columns, reader)
    # A check lists rows with no reference. Where no column holds references, a row may be meant to have one
    # in a column that was ignored, or to be judged from a context.
    has_references = bool(columns.fields or {"reference", "answer_index"} & columns.by_role.keys())
    is_bare = not (columns.ignored or "context" in columns.by_role)
    reading = replace(reading, unlabelled=not reader.problems.keep_going and (has_references or is_bare))
    questions = read_questions(rows, columns, reading, reader.problems, rules_beside(table))
    if waiting := sum(question.is_unlabelled for question in questions):
        reader.on_event(
            Notice(
                f"{table}: no reference yet in {waiting} of {counted(len(questions), 'row')}. A row is not "
                "scored until it has one",
                "unlabelled",
            )
        )
    names = {image for question in questions for image in question.images}
    return Benchmark(name, images_folder(folder, names), questions, root=folder)


def images_folder(folder: Path, names: Collection[str]) -> Path:
    """The table's own folder, or `images` in it: whichever has more of them."""
    places = [folder / "images", folder] if (folder / "images").is_dir() else [folder]
    return max(places, key=lambda place: sum(os.path.lexists(locate(place, image)) for image in names))


def rules_beside(table: Path) -> Rules | None:
    return Rules(table.with_name(RULES)) if table.with_name(RULES).is_file() else None


def mention_ignored(table: Path, columns: Columns, reader: TableReader) -> None:
    if columns.fields_lacking and columns.ignored:
        with reader.problems.noting():
            raise EdgeHeronError(
                f'{table}: the field "{columns.fields_lacking[0]}" has no column, and the column '
                f'"{columns.ignored[0]}" no field; give them one name, or remove either'
            )
    for name in columns.ignored:
        with reader.problems.noting():
            columns.refuse_misspelling(table, name)
    if columns.ignored:
        reader.on_event(
            Notice(f"{table}: ignored the columns {listed(columns.ignored)}; `columns` gives one a role")
        )


def read_questions(
    rows: Iterable[TableRow],
    columns: Columns,
    reading: TableOptions,
    problems: Problems,
    rules: Rules | None = None,
) -> tuple[Question, ...]:
    """`rows` is walked more than once."""
    reader = _Reader(rows, columns, reading, problems, rules)
    questions, seen = [], dict[QuestionId, tuple[Path, str]]()
    for row in rows:
        problems.rows += 1
        if question := reader.question(row):
            with problems.noting():
                if first := seen.get(question.id):
                    what = f"the id {excerpt(question.id)}" if reader.has_ids else "this question"
                    file = "" if first[0] == row.path else f" of {first[0]}"
                    raise row.error(f"{what} is already on {first[1]}{file}")
                seen[question.id] = row.path, row.position
                questions.append(question)
    problems.rows -= len(questions)
    return tuple(questions)


class _Reader:
    def __init__(
        self,
        rows: Iterable[TableRow],
        columns: Columns,
        reading: TableOptions,
        problems: Problems,
        rules: Rules | None,
    ) -> None:
        self._columns, self._reading, self._problems, self._rules = columns, reading, problems, rules
        self.has_ids = "id" in columns.by_role and any(
            self._cell(row, "id") not in (None, "") for row in rows
        )
        self._rows = rows
        self._contexts: dict[str, set[str]] = {}
        for row in rows if "context" in columns.by_role else ():
            if isinstance(context := self._cell(row, "context"), str) and context.strip():
                self._contexts.setdefault(self._subject(row), set()).add(context.strip())

    def question(self, row: TableRow) -> Question | None:
        """None where a fault was noted. Each cell is looked at, so that a check lists them all."""
        before, cells, images = self._problems.count, dict[str, str](), tuple[str, ...]()
        with self._problems.noting():
            images = self._images(row)
        for role in ("question", "hint", "context", "category", "subcategory", "drafted_by"):
            with self._problems.noting():
                cells[role] = self._text(row, role)
        with self._problems.noting():
            key = row_id(row, self._columns.by_role["id"]) if self.has_ids else None
        with self._problems.noting():
            try:
                scorer, options, reference = self._scoring(row, cells.get("context") != "")
            except references.UnscorableError as error:
                raise row.error(str(error)) from None
        if self._problems.count > before:
            return None
        in_columns = self._options(row)
        if key is None:  # from the content, so that sorting or adding rows changes no id
            digest = content_key(images[0], cells["question"], *images[1:], *in_columns)
            key = f"{PurePosixPath(images[0]).stem}-{digest[:6]}"
        category = cells["category"] or DEFAULT_CATEGORY
        rubric = self._rules and (self._rules.rubric(category) or self._rules.rubric("default"))
        asked = "\n".join(filter(None, (cells["hint"], cells["question"])))
        if in_columns or not options:  # or they are in the question already
            asked = references.whole_question(asked, options, scorer, self._reading.prompt)
        return Question(
            id=key,
            image=images[0],
            text=asked,
            category=category,
            subcategory=cells["subcategory"] or None,
            context=cells["context"],
            reference=reference,
            reference_id=DRAFTED + cells["drafted_by"] if reference and cells["drafted_by"] else "",
            rubric=rubric or GENERAL_RUBRIC,
            scorer=scorer,
            options=options if scorer == "choice" else (),
            more_images=images[1:],
        )

    def _cell(self, row: TableRow, role: str) -> Any:
        return row.columns.get(self._columns.by_role.get(role, ""))

    def _subject(self, row: TableRow) -> str:
        cells = (str(row.columns.get(column) or "").strip() for column in self._columns.images)
        return unicodedata.normalize("NFC", "\n".join(cells))

    def _images(self, row: TableRow) -> tuple[str, ...]:
        names = []
        for column in self._columns.images:
            several = as_list(cell := row.columns.get(column))
            for item in [cell] if several is None else several:
                name = item.get("path") if isinstance(item, dict) else item
                if not isinstance(name, str) and not references.is_blank(name):
                    raise row.error(f'"{column}" must name an image file, not {excerpt(name)}')
                if not references.is_blank(name):
                    names.append(image_name(row, str(name)))
        if not names:
            raise row.error(f'"{self._columns.images[0]}" is empty')
        return tuple(names)

    def _text(self, row: TableRow, role: str) -> str:
        column = self._columns.by_role.get(role)
        text = row.plain(column)
        # A context may be written once for an image, as in a merged cell.
        if role == "context" and not text and len(known := self._contexts.get(self._subject(row), ())) == 1:
            return min(known)
        if role == "category" and text == "average":
            raise row.error('"average" is the mean of the categories, and cannot name one')
        if role == "question" and not text:
            raise row.error(f'"{column}" is {"empty" if column in row.columns else "missing"}')
        return text

    def _options(self, row: TableRow) -> tuple[str, ...]:
        options = references.read_options([row.columns.get(letter) for letter in self._columns.letters])
        return options or references.read_options(self._cell(row, "options"))

    @cached_property
    def _numbers_mean(self) -> Literal["text", "position", None]:
        """Of answers to multiple choice that are stored as numbers. The whole column decides."""
        are_texts = are_positions = agree = True
        counts_from_zero = False
        for row in self._rows:
            with suppress(references.UnscorableError):
                if type(number := self._cell(row, "reference")) is int and (options := self._options(row)):
                    are_texts &= str(number) in options
                    are_positions &= 0 <= number < len(options)
                    agree &= options[number : number + 1] == (str(number),)
                    counts_from_zero |= number == 0 or row.path.suffix.lower() == PARQUET
        if are_texts:
            return "text" if agree or not are_positions else None
        return "position" if counts_from_zero else None

    def _scoring(self, row: TableRow, has_context: bool) -> tuple[str, tuple[str, ...], str]:
        """The row's scorer, options and reference."""
        options = self._options(row)
        named = column_name(row.plain(self._columns.by_role.get("scorer"))).replace("_", "-")
        if named and named not in SCORERS:
            raise row.error(f"the scorer {excerpt(named)!r} is not one of {', '.join(SCORERS)}")
        cell, index = self._cell(row, "reference"), self._cell(row, "answer_index")
        scorer = named or self._reading.scorer or ("choice" if options else None)
        if self._columns.fields and self._reading.schema and scorer in (None, FIELDS):
            cells = {name: row.columns.get(column) for name, column in self._columns.fields.items()}
            if self._reading.unlabelled and all(map(references.is_blank, cells.values())):
                return FIELDS, (), ""
            cell = reference_of(cells, self._reading.schema)
        scorer = scorer or (FIELDS if references.is_json_object(cell) else JUDGE if has_context else None)
        if options and type(cell) is int and self._numbers_mean != "text":
            if self._numbers_mean is None:
                raise row.error(
                    f"the answer {cell} may be an option's text or its position; give letters or, if it "
                    "counts from 0, name its column with `columns` answer_index=NAME"
                )
            index = cell
        if not options and scorer in (None, "choice"):
            options = references.options_inside(row.plain(self._columns.by_role["question"]), cell)
            scorer = "choice" if options else scorer
        if options and not references.is_blank(index):
            letter = references.letter_at(index, options)
            cell = letter if scorer == "choice" else options[references.LETTERS.index(letter)]
        if self._reading.unlabelled and scorer != JUDGE and references.is_blank(cell):
            return scorer or (FIELDS if self._reading.schema else "match"), options, ""
        if scorer is None and references.is_blank(cell):
            raise row.error(
                'it needs an "answer" to be scored against, or a "context" for a judge; '
                f"columns of fields need a {SCHEMA_FILE} beside the table that names them"
            )
        if scorer == JUDGE and not has_context:
            raise row.error('"context" is empty, and it is all that a judge sees of the image')
        scorer = scorer or "match"
        return scorer, options, references.read_reference(cell, scorer, options)
