"""What a JSON Schema says of its fields, and how a model is told them."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

Schema = dict[str, Any]
NO_SCHEMA = "none"
"""As a run's `schema`: leave out the benchmark's own."""
JAPANESE = re.compile("[ぁ-ヿ一-鿿ｦ-ﾟ]")
_DEEPEST = 4  # a schema may refer to itself
_MOST_LINES = 200


@dataclass(frozen=True)
class _Words:
    with_fields: str
    without: str
    null: str
    joiner: str
    types: dict[str, str]


# These are part of the prompt, and so of each answer's cache key.
_ENGLISH = _Words(
    "Answer in JSON, with these fields:",
    "Answer in JSON.",
    "Write null for what is not in the picture.",
    " or ",
    {"string": "text", "boolean": "true or false", "array": "list", "date": "date as YYYY-MM-DD"},
)
_JAPANESE = _Words(
    "次の項目を持つJSONで答えてください。",
    "JSONで答えてください。",
    "画像にない項目はnullにしてください。",
    "または",
    {
        "string": "文字列",
        "integer": "整数",
        "number": "数値",
        "boolean": "trueかfalse",
        "array": "リスト",
        "object": "オブジェクト",
        "date": "YYYY-MM-DD形式の日付",
    },
)


def forms_of(node: object, root: Schema, depth: int = _DEEPEST) -> list[Schema]:
    """The schemas that `node` stands for, once its references are followed and its alternatives listed."""
    if not isinstance(node, dict) or depth < 0:
        return []
    inner = [*node.get("anyOf", ()), *node.get("oneOf", ()), *node.get("allOf", ())]
    if isinstance(reference := node.get("$ref"), str) and reference.startswith("#"):
        target: Any = root
        for step in reference.split("/")[1:]:
            if isinstance(target, list):
                target = dict(zip(map(str, range(len(target))), target, strict=True))
            target = target.get(step) if isinstance(target, dict) else None
        inner.append(target)
    found = {id(form): form for each in inner for form in forms_of(each, root, depth - 1)}
    return [node, *list(found.values())[:_MOST_LINES]]


def fields_of(node: object, root: Schema) -> dict[str, object]:
    return {name: each for form in forms_of(node, root) for name, each in form.get("properties", {}).items()}


def types_of(node: object, root: Schema) -> list[str]:
    """JSON's types, but `date` for a string of that format."""
    found = []
    for form in forms_of(node, root):
        named = form.get("type", [])
        for name in [named] if isinstance(named, str) else named:
            found.append("date" if name == "string" and form.get("format") == "date" else name)
    return list(dict.fromkeys(found))


def choices_of(node: object, root: Schema) -> list[object]:
    forms = forms_of(node, root)
    return [v for form in forms for v in form.get("enum", [form["const"]] if "const" in form else [])]


def instruction(schema: Schema, question: str) -> str:
    """In Japanese if the question has Japanese in it."""
    words = _JAPANESE if JAPANESE.search(question) else _ENGLISH
    lines = list(islice(_lines(schema, schema, words, 0), _MOST_LINES))
    about = _description(schema, schema)
    may_be_null = any("null" in types_of(field, schema) for field in fields_of(schema, schema).values())
    parts = [about, words.with_fields if lines else words.without, *lines, may_be_null and words.null]
    return "\n".join(part for part in parts if part)


def _lines(node: object, root: Schema, words: _Words, depth: int) -> Iterator[str]:
    items = [form["items"] for form in forms_of(node, root) if "items" in form]
    for name, field in (pair for each in (node, *items) for pair in fields_of(each, root).items()):
        choices = [json.dumps(value, ensure_ascii=False) for value in choices_of(field, root)]
        types = [kind for kind in types_of(field, root) if not choices or kind == "null"]
        kinds = words.joiner.join(dict.fromkeys([*choices, *(words.types.get(k, k) for k in types)]))
        about = _description(field, root)
        yield f"{'  ' * depth}- {name}" + (f" ({kinds})" if kinds else "") + (f": {about}" if about else "")
        if depth < _DEEPEST:
            yield from _lines(field, root, words, depth + 1)


def _description(node: object, root: Schema) -> str:
    return next((str(form["description"]) for form in forms_of(node, root) if form.get("description")), "")
