"""The record of which files edge-heron itself put in the hub's cache, which other programs share."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from huggingface_hub import constants

from edge_heron.files.paths import data_dir
from edge_heron_models.hashing import content_key


def storage_of(name: str, kind: str = "model") -> Path:
    """A repository's folder in the hub's cache."""
    return Path(constants.HF_HUB_CACHE) / f"{kind}s--{name.replace('/', '--')}"


def recorded(kind: str) -> list[str]:
    """The names of the repositories that edge-heron has downloaded from."""
    records = sorted(_records().glob(f"{kind}s--*.jsonl"))
    return [path.stem.removeprefix(f"{kind}s--").replace("--", "/") for path in records]


@contextmanager
def recording(storage: Path, file: str, revision: str) -> Iterator[None]:
    """Record what the block's download of `file` adds: its link, the blob behind that, and a branch's ref."""
    before = {*_entries(storage, file, revision), *storage.glob("blobs/*")}
    yield
    added = _entries(storage, file, revision) - before
    if not added:
        return
    with suppress(OSError):  # the download is still good, and without a record it is never removed
        _records().mkdir(parents=True, exist_ok=True)
        # Lines are only ever added, so that several processes can download at once.
        with _record_of(storage).open("a", encoding="utf-8") as record:
            record.write("".join(f"\n{_line(storage, path)}" for path in added))


def _entries(storage: Path, file: str, revision: str) -> set[Path]:
    links = [snapshot / file for snapshot in storage.glob("snapshots/*")]
    blobs = [storage / "blobs" / link.resolve().name for link in links if link.is_symlink()]
    return set(filter(Path.exists, [*links, *blobs, storage / "refs" / revision]))


def own_files(storage: Path) -> list[Path]:
    """Those in the record, apart from any that another program's files have come to depend on."""
    try:
        lines = set(_record_of(storage).read_text(encoding="utf-8", errors="replace").splitlines())
    except OSError:
        return []
    files = [path for path in storage.rglob("*") if path.is_symlink() or path.is_file()]
    ours = {path for path in files if _line(storage, path) in lines}
    theirs = [path for path in files if path not in ours and path.is_relative_to(storage / "snapshots")]
    needed = {path.resolve() for path in theirs}
    if theirs:
        needed.update(path.resolve() for path in storage.glob("refs/*"))
    return sorted(path for path in ours if path.is_symlink() or path.resolve() not in needed)


def _line(storage: Path, path: Path) -> str:
    """The time tells our download from a later one of the same file by another program."""
    status = path.lstat()
    return json.dumps([path.relative_to(storage).as_posix(), status.st_size, status.st_mtime_ns])


def _record_of(storage: Path) -> Path:
    return _records() / f"{storage.name}.jsonl"


def _records() -> Path:
    return data_dir() / "downloads" / content_key(str(Path(constants.HF_HUB_CACHE).resolve()))[:12]
