"""Reading a folder in the layout of Heron-Bench or LLaVA-Bench. See docs/benchmarks.md."""

from collections.abc import Collection, Sequence
from pathlib import Path

from edge_heron.benchmarks.benchmark import Benchmark, MissingRules, image_name
from edge_heron.benchmarks.layouts import JAPANESE_COLUMNS, LAYOUTS, RULES, Layout
from edge_heron.benchmarks.rules import blank_rubric, find_rules
from edge_heron.files.row import TableRow
from edge_heron.files.tables import TableReader
from edge_heron.records.questions import Question, QuestionId, id_order
from edge_heron_models.errors import EdgeHeronError


def layout_of(folder: Path) -> Layout | None:
    for layout in LAYOUTS:
        if (folder / layout.questions).is_file() and (folder / layout.references).is_file():
            return layout
    # With its references missing, it is still not a table of one's own; questions.jsonl may well be.
    return next((x for x in LAYOUTS if x.language == "ja" and (folder / x.questions).is_file()), None)


def read_folder(folder: Path, name: str, layout: Layout, reader: TableReader) -> Benchmark:
    """Images are not opened here: importing, judging and reporting need none."""
    rules, rows = find_rules(folder, layout), reader.by_id(folder / layout.questions)
    references = reader.by_id(folder / layout.references)
    asked, answered = (
        _column(table.values(), JAPANESE_COLUMNS, "text", layout) for table in (rows, references)
    )
    if asked != "text" and answered == "text":
        raise EdgeHeronError(
            f"{folder / layout.references} has no Japanese beside its English, as the questions do"
        )
    captions = (
        {} if all(row.columns.get("context") for row in rows.values()) else _captions(folder, layout, reader)
    )
    for key, row in references.items():
        with reader.problems.noting():
            if key not in rows:
                raise row.error(f"question_id {key} is not in {layout.questions}")

    def question(key: QuestionId, row: TableRow) -> Question:
        if key not in references:
            raise EdgeHeronError(
                f"{folder / layout.references} has no reference answer for question_id {key}"
            )
        image, category = image_name(row, row.text("image")), row.text("category")
        rubric = rules.rubric_in(layout, category) if rules else blank_rubric(layout)
        if rubric is None or category == "average":
            raise row.error(f"the category {category!r} has no rubric in {RULES}")
        return Question(
            id=key,
            image=image,
            text=row.text(asked),
            category=category,
            subcategory=row.optional_text("image_category") or None,
            context=row.optional_text("context") or captions.get(image) or row.text("context"),
            reference=references[key].text(answered),
            reference_id=str(references[key].columns.get("answer_id") or ""),
            rubric=rubric,
        )

    questions = []
    for key in sorted(rows, key=id_order):
        with reader.problems.noting():
            questions.append(question(key, rows[key]))
    places = [folder.resolve() / place if ".." in place else folder / place for place in layout.image_folders]
    return Benchmark(
        name,
        next(filter(Path.is_dir, places), places[0]),
        tuple(questions),
        language=layout.language,
        english={key: str(row.columns.get("text")) for key, row in rows.items()} if asked != "text" else {},
        baselines={
            model: folder / file for model, file in layout.baselines.items() if (folder / file).is_file()
        },
        missing_rules=None if rules else MissingRules(layout.name, folder),
    )


def _column(rows: Collection[TableRow], japanese: Sequence[str], plain: str, layout: Layout) -> str:
    """Chosen for the whole file, so that a row which lacks its Japanese is an error and not English."""
    present = (name for name in japanese if any(name in row.columns for row in rows))
    return next(present, plain) if layout.language == "ja" else plain


def _captions(folder: Path, layout: Layout, reader: TableReader) -> dict[str, str]:
    if not (folder / layout.contexts).is_file():
        return {}
    rows, captions = reader.rows(folder / layout.contexts, [["image"]]), dict[str, str]()
    column = _column(rows, ["caption_jp"], "caption", layout)
    for row in rows:
        with reader.problems.noting():
            caption = _captions_and_boxes(row) if "captions" in row.columns else row.text(column)
            if captions.setdefault(image := image_name(row, row.text("image")), caption) != caption:
                raise row.error(f"{image} already has another context")
    return captions


def _captions_and_boxes(row: TableRow) -> str:
    try:
        boxes = [f"{instance['category']}: {instance['bbox']}" for instance in row.columns["instances"]]
        return "\n".join(row.columns["captions"]) + "\n\n" + "\n".join(boxes)
    except (KeyError, TypeError):
        raise row.error(
            '"captions" must be a list of strings, and "instances" one of categories and boxes'
        ) from None
