"""Reading a file that holds one JSON object."""

import json
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from edge_heron_models.errors import EdgeHeronError, first_problem, one_line

M = TypeVar("M", bound=BaseModel)


def read_object(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes())  # given bytes, json detects a BOM and UTF-16
    except FileNotFoundError:
        raise EdgeHeronError(f"{path} is missing") from None
    except OSError as error:
        raise EdgeHeronError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise EdgeHeronError(f"{path} is not valid JSON: {one_line(error)}") from None
    if not isinstance(value, dict):
        raise EdgeHeronError(f"{path} must hold a JSON object")
    return value


def parse(shape: type[M], value: object, origin: object) -> M:
    """Check `value` against `shape`; an error starts with `origin`, the place it came from."""
    try:
        return shape.model_validate(value)
    except ValidationError as error:
        raise EdgeHeronError(f"{origin}: {first_problem(error)}") from None
