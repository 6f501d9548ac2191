"""Reading a folder in Heron-Bench's layout. See docs/benchmarks.md."""

from pathlib import Path, PureWindowsPath

from edge_heron.benchmarks.benchmark import Benchmark, Question, Rubric
from edge_heron.jsonl import Row, id_order, read_by_id, read_rows
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.jsonfile import parse, read_object
from edge_heron_models.spec import Record

QUESTIONS, REFERENCES, CONTEXTS, RULES = (
    "questions_ja.jsonl",
    "answers_gpt4.jsonl",
    "context_ja.jsonl",
    "rule.json",
)


class _Rule(Record):
    role: str
    prompt: str


def read_folder(folder: Path, name: str) -> Benchmark:
    """Images are not opened here: importing, judging and reporting need none."""
    if not (folder / QUESTIONS).is_file():
        raise EdgeHeronError(f"{folder} is not a benchmark: {QUESTIONS} is missing")
    if not (folder / RULES).is_file():
        raise EdgeHeronError(
            f"{folder / RULES} is missing; `edge-heron pull heron-bench` prints a folder that has one"
        )
    rows, references = read_by_id(folder / QUESTIONS), read_by_id(folder / REFERENCES)
    rules, captions = read_object(folder / RULES), _captions(folder, list(rows.values()))
    for key, row in references.items():
        if key not in rows:
            raise row.error(f"question_id {key} is not in {QUESTIONS}")
    questions = []
    for key in sorted(rows, key=id_order):
        row = rows[key]
        if key not in references:
            raise EdgeHeronError(f"{folder / REFERENCES} has no reference answer for question_id {key}")
        image, category = _image_name(row), row.text("category")
        if category not in rules or category == "average":
            raise row.error(f"the category {category!r} has no rubric in {RULES}")
        rule = parse(_Rule, rules[category], f"{folder / RULES}, {category}")
        questions.append(
            Question(
                id=key,
                image=image,
                text=row.text("text"),
                category=category,
                subcategory=row.optional_text("image_category") or None,
                context=row.optional_text("context") or captions.get(image) or row.text("context"),
                reference=references[key].text("text"),
                reference_id=str(references[key].values.get("answer_id") or ""),
                rubric=Rubric(rule.role, rule.prompt),
            )
        )
    return Benchmark(name, folder / "images", tuple(questions))


def _captions(folder: Path, questions: list[Row]) -> dict[str, str]:
    if all(row.values.get("context") for row in questions) or not (folder / CONTEXTS).is_file():
        return {}
    return {row.text("image"): row.text("caption") for row in read_rows(folder / CONTEXTS)}


def _image_name(row: Row) -> str:
    name = row.text("image")
    path = PureWindowsPath(name)  # knows both separators, and drives
    if path.anchor or ".." in path.parts or "\0" in name:
        raise row.error(f"the image {name!r} lies outside the benchmark's images folder")
    return path.as_posix()
