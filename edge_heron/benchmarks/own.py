"""Reading a user's own benchmark: a folder of images with one table. See docs/benchmarks.md."""

import difflib
import os
import unicodedata
from pathlib import Path, PurePosixPath

from edge_heron.benchmarks.benchmark import GENERAL_RUBRIC, Benchmark, image_name
from edge_heron.benchmarks.layouts import HERON_BENCH, JAPANESE_COLUMNS
from edge_heron.benchmarks.rules import RULES, Rules
from edge_heron.files.images import locate
from edge_heron.files.row import Problems, TableRow
from edge_heron.files.tables import TableReader, row_id
from edge_heron.records.questions import Question, QuestionId, id_order
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key

DEFAULT_CATEGORY = "general"
_NAMES = {  # of those that a table has, the first counts
    "image": ("image", "images", "画像"),
    "question": ("question", "質問", *JAPANESE_COLUMNS, "text"),
    "context": ("context", "文脈", "説明", "caption_jp", "caption"),
    "id": ("id", "question_id"),
    "category": ("category", "カテゴリ", "カテゴリー"),
    "subcategory": ("subcategory", "image_category"),
    "reference": ("reference", "reference_answer", "正解", "模範解答", "answer"),
}
_REQUIRED = ("image", "question", "context")


def find_table(folder: Path) -> Path:
    if (folder / HERON_BENCH.references).is_file() and not any(folder.glob("questions.*")):
        raise EdgeHeronError(f"{folder} is not a benchmark: {HERON_BENCH.questions} is missing")
    files = sorted(
        path for path in folder.iterdir() if path.is_file() and not path.name.startswith((".", "~"))
    )
    tables = [path for path in files if path.suffix.lower() in (".csv", ".tsv", ".jsonl")]
    tables = tables or [
        path for path in files if path.suffix.lower() == ".txt" and "readme" not in path.name.lower()
    ]
    tables = [path for path in tables if path.stem.lower() == "questions"] or tables
    if len(tables) > 1:
        raise EdgeHeronError(
            f"{folder} holds {tables[0].name} and {tables[1].name}; give the table itself as the benchmark"
        )
    if tables:
        return tables[0]
    if (folder / "ja").is_dir():
        raise EdgeHeronError(
            f"{folder} holds a benchmark for each language; choose one, such as {folder / 'ja'}"
        )
    workbook = any(path.suffix.lower() in (".xlsx", ".xls", ".numbers", ".ods") for path in files)
    hint = "save the workbook as CSV UTF-8" if workbook else "edge-heron init makes one"
    raise EdgeHeronError(f"{folder} is not a benchmark: it has no CSV, TSV or JSON Lines table; {hint}")


def read_own(table: Path, name: str, tables: TableReader) -> Benchmark:
    folder, rows = table.parent, tables.rows(table, [_NAMES[role] for role in _REQUIRED])
    problems = tables.problems
    reader = _Reader(table, rows, problems)
    questions, lines = [], dict[QuestionId, int]()
    for row in rows:
        if question := reader.question(row):
            with problems.noting():
                if (first := lines.setdefault(question.id, row.line)) != row.line:
                    what = f"the id {question.id}" if reader.has_ids else "this question"
                    raise row.error(f"{what} is already on line {first}")
                questions.append(question)
    names = {question.image for question in questions}
    places = [folder / "images", folder] if (folder / "images").is_dir() else [folder]
    images = max(places, key=lambda place: sum(os.path.lexists(locate(place, image)) for image in names))
    return Benchmark(name, images, tuple(sorted(questions, key=lambda q: id_order(q.id))), root=folder)


class _Reader:
    def __init__(self, table: Path, rows: list[TableRow], problems: Problems) -> None:
        self._problems = problems
        present = {name for row in rows for name in row.columns}
        self._columns = {
            role: next((n for n in names if n in present), role) for role, names in _NAMES.items()
        }
        self._rules = Rules(table.with_name(RULES)) if table.with_name(RULES).is_file() else None
        self.has_ids = any(row.columns.get(self._columns["id"]) not in (None, "") for row in rows)
        self._contexts: dict[str, set[str]] = {}
        for row in rows:
            image, context = (row.columns.get(self._columns[role]) for role in ("image", "context"))
            if isinstance(context, str) and context.strip():
                self._contexts.setdefault(unicodedata.normalize("NFC", str(image)).strip(), set()).add(
                    context.strip()
                )
        absent = [role for role, column in self._columns.items() if column not in present]
        for unknown in sorted(present - {name for names in _NAMES.values() for name in names}):
            with problems.noting():  # a misspelt "reference" would have a model write them all anew
                if meant := difflib.get_close_matches(unknown, absent, 1, 0.85):
                    raise EdgeHeronError(f'{table}: the column "{unknown}" is not known; is it "{meant[0]}"?')

    def question(self, row: TableRow) -> Question | None:
        """None where a fault was noted. Each cell is looked at, so that a check lists them all."""
        cells: dict[str, str] = {}
        for role in ("image", "question", "context", "category", "subcategory", "reference"):
            with self._problems.noting():
                cells[role] = self._cell(row, role)
        with self._problems.noting():
            key = row_id(row, self._columns["id"]) if self.has_ids else None
            if len(cells) < len(_NAMES) - 1:
                return None
            if key is None:  # from the content, so that sorting or adding rows changes no id
                digest = content_key(cells["image"], cells["question"])
                key = f"{PurePosixPath(cells['image']).stem}-{digest[:6]}"
            category = cells["category"] or DEFAULT_CATEGORY
            rubric = self._rules and (self._rules.rubric(category) or self._rules.rubric("default"))
            return Question(
                id=key,
                image=cells["image"],
                text=cells["question"],
                category=category,
                subcategory=cells["subcategory"] or None,
                context=cells["context"],
                reference=cells["reference"],
                reference_id="",
                rubric=rubric or GENERAL_RUBRIC,
            )
        return None

    def _cell(self, row: TableRow, role: str) -> str:
        column = self._columns[role]
        if role == "image":
            return image_name(row, column)
        value = row.columns.get(column)
        is_number = isinstance(value, int) and not isinstance(value, bool)
        text = str(value) if is_number else (row.optional_text(column) or "").strip()
        if role == "context" and not text:  # written once for an image, as in a merged cell
            image = unicodedata.normalize("NFC", str(row.columns.get(self._columns["image"]))).strip()
            if len(known := self._contexts.get(image, set())) == 1:
                return min(known)
        if role == "category" and text == "average":
            raise row.error('"average" is the mean of the categories, and cannot name one')
        return text if text or role not in _REQUIRED else row.text(column)
