"""A table's column for each field: from the cells as people fill them in, to a JSON reference."""

import datetime
import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from edge_heron.benchmarks.references import UnscorableError, is_blank, refuse_damage
from edge_heron.files.row import as_list, as_text, column_name, excerpt
from edge_heron.files.schemas import SCHEMA_FILE, misfit, read_schema
from edge_heron.records.schemas import choices_of, fields_of, types_of
from edge_heron.text.amounts import as_amount
from edge_heron.text.folding import YES_OR_NO, as_hiragana, plain
from edge_heron.text.json_objects import parse_json
from edge_heron.text.language import tr
from edge_heron.text.moments import as_moment

_NOT_THERE = ("-", "‐", "ー", "―", "null")
_NO_NUMBER_OR_DATE = ("なし", "無し", "none", "n/a")


def schema_beside(table: Path) -> str | None:
    path = table.with_name(SCHEMA_FILE)
    return read_schema(path) if path.is_file() else None


def field_columns(schema: str | None, present: Collection[str]) -> dict[str, str]:
    """The column of each field that has one."""
    root = json.loads(schema or "{}")
    return {name: column_name(name) for name in fields_of(root, root) if column_name(name) in present}


def reference_of(cells: Mapping[str, Any], schema: str) -> dict[str, Any]:
    """`cells` are by field. An empty one is null, but a row of them is only not filled in yet."""
    if all(map(is_blank, cells.values())):
        raise UnscorableError(f"{', '.join(cells)}: not filled in; write - for what is not in the picture")
    root = json.loads(schema)
    fields = fields_of(root, root)
    reference = {}
    for name, cell in cells.items():
        refuse_damage(cell, f'"{name}":')
        types = types_of(fields[name], root)
        value = reference[name] = _value(name, cell, types, choices_of(fields[name], root))
        if value is None and name not in root.get("required", ()):
            continue
        if value is None and "array" in types and "null" not in types:
            value = []
        for accepted in value.split("|") if isinstance(value, str) else [value]:
            if fault := misfit(schema, {name: accepted}, at=name):
                cause = (
                    "is empty, and the schema does not allow null"
                    if value is None
                    else f"cannot be right: {fault}"
                )
                raise UnscorableError(f'"{name}" {cause}; correct the cell or {SCHEMA_FILE}')
    return reference


def _value(name: str, cell: Any, types: list[str], choices: list[object]) -> Any:
    if (text := as_text(cell)) is None:  # JSON has given it a type
        return cell
    folded = plain(text).lower()
    if not text.strip() or folded in _NOT_THERE:
        return None
    for choice in choices:
        if as_hiragana(plain(str(choice)).lower()) == as_hiragana(folded):
            return choice
    kinds = [kind for kind in types if kind != "null"] or ["string"]
    for kind in sorted(kinds, key=lambda kind: kind == "string"):
        with suppress(ValueError):
            return _as_type(kind, text.strip(), folded)
    if folded in _NO_NUMBER_OR_DATE:
        return None
    wanted = {
        "integer": tr("a whole number"),
        "number": tr("a number"),
        "boolean": tr("yes or no"),
        "array": tr("a list"),
        "date": tr("a date with its year first, such as 2026-01-05"),
    }.get("date" if "date" in kinds else kinds[0], tr("a JSON object"))
    raise UnscorableError(
        tr('"{field}" is {text}, and should be {kind}', field=name, text=repr(excerpt(text)), kind=wanted)
    )


def _as_type(kind: str, text: str, folded: str) -> Any:
    """Raises ValueError for a cell that is not of that type."""
    if kind == "string":
        return text.replace("｜", "|")
    if kind == "boolean" and folded in (*YES_OR_NO, "0", "1"):
        return YES_OR_NO.get(folded, folded == "1")
    if (
        kind in ("integer", "number")
        and not re.search(r"\de[+-]?\d", folded)
        and (amount := as_amount(folded))
    ):
        if amount.value == int(amount.value):
            return int(amount.value)
        if kind == "number":
            return float(amount.value)
    is_unordered = re.match(r"\d\d?/\d\d?/\d{4}", folded)  # which may be day first or month first
    if kind == "date" and not is_unordered and (date := as_moment(text)) and date.kind == "date":
        return datetime.date(date.detail or 0, *date.value).isoformat()
    if kind == "array":
        if (items := as_list(text)) is not None:
            return items
        return parse_json(text) if text.startswith("[") else [item.strip() for item in text.splitlines()]
    if kind == "object":
        return parse_json(text)
    raise ValueError(text)
