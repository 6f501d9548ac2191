"""Reading a JSON Schema, and making of it the grammar that answers are held to."""

import functools
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from edge_heron.records.decoding import SettingError
from edge_heron.records.schemas import NO_SCHEMA, Schema
from edge_heron_models.errors import EdgeHeronError, one_line

SCHEMA_FILE = "schema.json"
MAX_SCHEMA_BYTES = 100_000
_SHAPING = {"type", "properties", "enum", "const", "anyOf", "oneOf", "allOf", "$ref"}
_COMBINING = {"anyOf", "oneOf", "$ref"}
_OPENING = {"additionalProperties", "patternProperties", "minProperties"}
# One line, spaced as models have mostly seen it. Free whitespace would let a small model loop on it.
_LAYOUT = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


def read_schema(given: object) -> str | None:
    """As `Decoding` holds it, from a file's path, JSON text, a dictionary or a pydantic class.

    One that cannot be enforced is refused.
    """
    if given is None:
        return None
    if given == NO_SCHEMA:
        return NO_SCHEMA
    if isinstance(given, str) and given.lstrip().startswith("{"):
        try:
            return enforceable(json.loads(given))
        except (ValueError, RecursionError) as error:
            raise SettingError("schema", f"is not valid JSON: {one_line(error)}") from None
    if isinstance(given, str | os.PathLike):
        from edge_heron_models.jsonfile import read_object  # loads pydantic, which --help must not

        path = Path(given).expanduser()
        if path.is_file() and path.stat().st_size > 10 * MAX_SCHEMA_BYTES:  # it may be indented
            raise EdgeHeronError(f"{path} is too large: a schema has at most {MAX_SCHEMA_BYTES:,} bytes")
        try:
            return enforceable(read_object(path))
        except SettingError as error:
            raise EdgeHeronError(f"the schema {path} {error.args[1]}") from None
    return enforceable(getattr(given, "model_json_schema", lambda: given)())


def with_schema_read(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: read_schema(value) if name == "schema" else value for name, value in settings.items()}


def enforceable(schema: object) -> str:
    """As compact JSON. The order of its fields stays, since the model writes them in that order."""
    if not isinstance(schema, dict) or not schema.keys() & _SHAPING:
        raise SettingError("schema", 'is not a JSON Schema: it needs a "type" or "properties" at its top')
    try:
        text = json.dumps(schema, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        if len(text.encode()) > MAX_SCHEMA_BYTES:
            raise SettingError("schema", f"is larger than {MAX_SCHEMA_BYTES:,} bytes")
        grammar_of(text)
    except (TypeError, ValueError, RecursionError) as error:
        raise SettingError("schema", f"is not valid JSON: {one_line(error)}") from None
    return text


@functools.lru_cache(maxsize=16)
def grammar_of(text: str) -> str:
    from llguidance import LLMatcher

    schema = json.loads(text)
    _require_well_formed(schema)
    for each in [schema] if '"allOf"' in text else [_closed(schema), schema]:
        whole = ({"type": "object"} if "properties" in each else {}) | each | {"x-guidance": _LAYOUT}
        # With no forcing, the model spells the keys in the tokens that it knows them by.
        grammar = '%llguidance {"no_forcing": true}\nstart: /[ \\n]{1,2}/? value\nvalue: %json '
        grammar += json.dumps(whole)
        if not (fault := LLMatcher.validate_grammar(grammar)):
            return grammar
    cause = fault.partition("\n   1 |")[0].rpartition("JSON schema: ")[2].partition(". Enable")[0]
    raise SettingError("schema", f"cannot be enforced ({one_line(cause, 200)}); remove or rewrite that part")


def misfit(text: str, value: object, at: str | None = None) -> str | None:
    """Why `value` does not follow the schema or, with `at`, why that field of it does not."""
    for error in _validator(text).iter_errors(value):
        if at is None or list(error.path)[:1] == [at]:
            place = ".".join(map(str, error.path))
            return one_line(f"{place}: {error.message}" if place and not at else error.message, 200)
    return None


@functools.lru_cache(maxsize=16)
def _validator(text: str) -> Any:
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    schema = json.loads(text)
    # With an empty registry, no reference is ever fetched.
    return validators.validator_for(schema, Draft202012Validator)(schema, registry=Registry())


def _require_well_formed(schema: Schema) -> None:
    from jsonschema import Draft202012Validator, SchemaError, validators

    try:
        validators.validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        place = "/".join(map(str, error.path))
        raise SettingError("schema", f"is wrong at {place}: {one_line(error.message, 200)}") from None


def _closed(node: Any) -> Any:
    """A model may write only the fields that an object lists, unless the schema itself allows more."""
    if not isinstance(node, dict) or ("properties" in node and node.keys() & _COMBINING):
        return node
    closed = dict(node)
    for key, value in node.items():
        if key in ("properties", "$defs", "definitions") and isinstance(value, dict):
            closed[key] = {name: _closed(each) for name, each in value.items()}
        elif key in ("anyOf", "prefixItems") and isinstance(value, list):
            closed[key] = list(map(_closed, value))
        elif key == "items":
            closed[key] = _closed(value)
    if node.get("properties") and not node.keys() & _OPENING:
        closed["additionalProperties"] = False
    return closed
