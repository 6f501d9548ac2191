"""Matching what a user typed to the names that there are."""

import os
from collections.abc import Collection
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

from edge_heron_models.errors import EdgeHeronError

_MOST_LISTED = 1000


def full_name(part: str, names: Collection[str]) -> str | None:
    """None where no name holds it. A whole name always means itself."""
    if part in names:
        return part
    found = [name for name in names if part.strip() and part.casefold() in name.casefold()]
    if len(found) > 1:
        raise EdgeHeronError(f"{part!r} could mean {listed(found)}; give more of the name")
    return found[0] if found else None


def suggestion(typed: str, names: Collection[str]) -> str | None:
    """A question that offers the names near to it, for where only a whole name will do."""
    holding = [name for name in names if typed.strip() and typed.casefold() in name.casefold()]
    near = dict.fromkeys([*holding, *get_close_matches(typed, names)])
    return f"did you mean {listed(near)}?" if near else None


def folders_beside(typed: str) -> list[str]:
    """Where a path that does not exist might have been meant to lead, written as it was."""
    parent = Path(typed).parent
    try:
        with os.scandir(parent) as entries:
            return [str(parent / each.name) for each in islice(entries, _MOST_LISTED) if each.is_dir()]
    except (OSError, ValueError):
        return []


def listed(names: Collection[str]) -> str:
    return ", ".join([*list(names)[:8], *["…"] * (len(names) > 8)])
