"""What the UI remembers between starts. Not in the cache, or a copy of that would bring consent along."""

from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from edge_heron.files.disk import write_whole
from edge_heron.files.paths import data_dir
from edge_heron_tui.tasks import Task

_MOST_PATHS = 8


class Preferences(BaseModel):
    models: list[str] = []
    """The user's own, the latest first."""
    benchmarks: list[str] = []
    sync: dict[str, bool] = {}
    """The reply for each cache and judge."""
    judges: dict[str, tuple[str | None, str | None]] = {}
    """The server and the model that were last chosen as each cache's judge."""
    unfinished: dict[str, Task] = {}
    """What was last started on each cache, until it ends well."""
    theme: str | None = None


def cache_key(db: Path) -> str:
    return db.resolve().as_uri()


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


def remember_task(db: Path, task: Task | None) -> None:
    others = {key: each for key, each in load_preferences().unfinished.items() if key != cache_key(db)}
    remember(unfinished=others | ({cache_key(db): task} if task else {}))
