"""Where edge-heron keeps its own files."""

import os
from pathlib import Path

from platformdirs import user_data_path


def data_dir() -> Path:
    home = os.environ.get("EDGE_HERON_HOME")
    return Path(home).expanduser() if home else user_data_path("edge-heron", appauthor=False)


def default_cache() -> Path:
    chosen = os.environ.get("EDGE_HERON_DB")
    return Path(chosen).expanduser() if chosen else data_dir() / "cache.db"
