"""Starting a benchmark of one's own."""

import csv
import json
import re
import unicodedata
from pathlib import Path

from edge_heron.benchmarks.sample import load_sample
from edge_heron.benchmarks.sample_pictures import draw
from edge_heron.files.images import IMAGE_SUFFIXES, image_files
from edge_heron.files.row import column_name, excerpt
from edge_heron.files.schemas import SCHEMA_FILE
from edge_heron.records.schemas import Schema
from edge_heron_models.errors import EdgeHeronError

TABLE = "questions.csv"
_FIELD_TYPES: dict[str, Schema] = {
    "text": {"type": ["string", "null"]},
    "integer": {"type": ["integer", "null"]},
    "number": {"type": ["number", "null"]},
    "boolean": {"type": ["boolean", "null"]},
    "date": {"type": ["string", "null"], "format": "date"},
}
_TYPE_ALIASES = {
    "": "text",
    "string": "text",
    "str": "text",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
}


def scaffold(folder: Path, question: str = "", fields: str | None = None) -> int:
    """Write a table with a row for each image in `folder`, or with examples; return the images' number.

    With `fields`, such as item:text,price:integer, it has a column for each, and their schema beside it.
    """
    schema = None if fields is None else _schema_of(fields)
    for name in (TABLE, SCHEMA_FILE) if schema else (TABLE,):
        if (folder / name).exists():
            raise EdgeHeronError(f"{folder / name} already exists; edge-heron check {folder} looks it over")
    if question.lstrip().startswith(tuple("=+-@")):
        raise EdgeHeronError("a spreadsheet would take that question for a formula; start it with a word")
    found = photos_in(folder)
    if not found and (question or schema or any((folder / "images").glob("*"))):
        if not folder.is_dir():
            raise EdgeHeronError(f"there is no folder {folder}; make it, and put your photos in it")
        place = folder / "images" if (folder / "images").is_dir() else folder
        raise EdgeHeronError(f"{place} holds no image files ({', '.join(IMAGE_SUFFIXES)})")
    to_fill = list(schema["properties"]) if schema else ["reference", "category", "context"]
    rows = [[str(n), image_cell(name), question, *[""] * len(to_fill)] for n, name in enumerate(found, 1)]
    rows = rows or _examples(folder)
    with (folder / TABLE).open("x", encoding="utf-8-sig", newline="") as file:  # Excel needs the BOM
        csv.writer(file).writerows([["id", "image", "question", *to_fill], *rows])
    if schema:
        with (folder / SCHEMA_FILE).open("x", encoding="utf-8") as file:
            file.write(json.dumps(schema, ensure_ascii=False, indent=2) + "\n")
    return len(found)


def photos_in(folder: Path) -> list[str]:
    places = (folder, folder / "images")
    return sorted(path.relative_to(folder).as_posix() for place in places for path in image_files(place))


def image_cell(name: str) -> str:
    """A spreadsheet would read a name such as =1.jpg as a formula."""
    return name if name[0].isalnum() else f"./{name}"


def _examples(folder: Path) -> list[list[str]]:
    """Drawn here, with no record: from now on the pictures are the user's."""
    examples = load_sample(folder, images=False).questions[::3]
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for question in examples:
        draw(question.image).save(folder / "images" / question.image)
    rows = [
        [str(n), f"images/{q.image}", q.text, q.reference, q.category, q.context]
        for n, q in enumerate(examples, 1)
    ]
    rows[-1][3:] = ["赤|red", "short", ""]  # the traffic light's colour, which needs no judge
    return rows


def _schema_of(fields: str) -> Schema:
    """Every field may be null, since a photo may not show it."""
    properties: dict[str, Schema] = {}
    for field in re.split("[,、]", unicodedata.normalize("NFKC", fields)):
        name, _, kind = (part.strip() for part in field.partition(":"))
        kind = _TYPE_ALIASES.get(kind.lower(), kind.lower())
        if not re.match(r"\w", name) or kind not in _FIELD_TYPES:
            raise EdgeHeronError(
                f"{excerpt(field)!r} is not NAME:TYPE, with one of the types {', '.join(_FIELD_TYPES)}"
            )
        if column_name(name) in (
            "id",
            "image",
            "question",
            "reference",
            "drafted_by",
            *map(column_name, properties),
        ):
            raise EdgeHeronError(f'the table has a column "{name}" already; give that field another name')
        properties[name] = _FIELD_TYPES[kind]
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
