"""What the UI remembers between starts. Not in the cache, or a copy of that would bring consent along."""

from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from edge_heron.files.disk import write_whole
from edge_heron.files.paths import data_dir

_MOST_PATHS = 8


class Preferences(BaseModel):
    models: list[str] = []
    """The user's own, the latest first."""
    benchmarks: list[str] = []
    sync: dict[str, bool] = {}
    """The reply for each cache and judge."""
    theme: str | None = None


def load_preferences() -> Preferences:
    with suppress(OSError, ValueError):
        return Preferences.model_validate_json((data_dir() / "ui.json").read_bytes())
    return Preferences()


def remember(**changes: object) -> None:
    """On a read-only disk, the UI works and forgets."""
    with suppress(OSError, ValueError):
        data_dir().mkdir(parents=True, exist_ok=True)
        changed = load_preferences().model_copy(update=changes)
        write_whole(data_dir() / "ui.json", changed.model_dump_json(indent=2))


def remember_path(kind: str, name: str) -> None:
    with suppress(OSError, ValueError, RuntimeError):
        path = Path(name).expanduser()
        if path.exists() and not path.resolve().is_relative_to(data_dir().resolve()):
            known = [str(path.resolve()), *getattr(load_preferences(), kind)]
            remember(**{kind: list(dict.fromkeys(known))[:_MOST_PATHS]})
