"""Where edge-heron keeps its own files."""

import os
import re
from itertools import count
from pathlib import Path

from platformdirs import user_data_path


def data_dir() -> Path:
    home = os.environ.get("EDGE_HERON_HOME")
    return Path(home).expanduser() if home else user_data_path("edge-heron", appauthor=False)


def default_cache() -> Path:
    chosen = os.environ.get("EDGE_HERON_DB")
    return Path(chosen).expanduser() if chosen else data_dir() / "cache.db"


def free_name(usual: Path) -> Path:
    """`usual`, or if that is taken, the first free one of NAME+2, NAME+3 and so on. No hub name has a +."""
    numbered = (usual if n == 1 else usual.with_name(f"{usual.name}+{n}") for n in count(1))
    return next(path for path in numbered if not os.path.lexists(path))


def taken_names(usual: Path) -> list[Path]:
    """The paths that `free_name` could have given, and that are there."""
    pattern = re.compile(rf"{re.escape(usual.name)}(\+\d+)?")
    return sorted(path for path in usual.parent.glob("*") if pattern.fullmatch(path.name))
