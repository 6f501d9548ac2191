"""The files that a sweep keeps beside its bundles."""

import re
from pathlib import Path
from typing import Any

from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.jsonfile import read_object

DRIFT_NOTES = "edge-heron-drift.json"
_EARLIER_DRIFT_NOTES = "drift.json"
"""Earlier releases used this name, which a user's own file may have too. It is only ever read."""


def read_drift_notes(folder: Path) -> dict[str, Any]:
    return _figures(folder / _EARLIER_DRIFT_NOTES) | _figures(folder / DRIFT_NOTES)


def importance_file(folder: Path, key: str) -> Path:
    return folder / f"importance-{key[:12]}.npz"


def note_files(folder: Path) -> list[Path]:
    drift = [path for path in (folder / DRIFT_NOTES, folder / _EARLIER_DRIFT_NOTES) if _figures(path)]
    return [*drift, *folder.glob(f"importance-{'[0-9a-f]' * 12}.npz")]


def _figures(path: Path) -> dict[str, Any]:
    """Empty unless the file holds drift notes: three numbers under each of its keys, which are hashes."""
    try:
        notes = read_object(path)
    except EdgeHeronError:
        return {}
    are_notes = all(
        re.fullmatch("[0-9a-f]{64}", key) and isinstance(figures, list) and len(figures) == 3
        for key, figures in notes.items()
    )
    return notes if are_notes else {}
