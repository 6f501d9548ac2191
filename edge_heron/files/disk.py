"""Writing large folders safely: room is checked first, and the result appears whole or not at all."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from edge_heron.text.quantities import size_text
from edge_heron_models.errors import EdgeHeronError


def require_space(needs: Mapping[Path, int]) -> None:
    """Refuse unless each folder's disk has room. Needs that fall on one disk are added up."""
    disks: dict[int, tuple[Path, int]] = {}
    for folder, size in needs.items():
        existing = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
        device = existing.stat().st_dev
        first, total = disks.get(device, (existing, 0))
        disks[device] = (first, total + size)
    for folder, size in disks.values():
        free = shutil.disk_usage(folder).free
        if free < size:
            raise EdgeHeronError(
                f"not enough disk space at {folder}: {size_text(size)} needed, {size_text(free)} free; "
                "free some or choose another disk"
            )


@contextmanager
def staging_beside(target: Path) -> Iterator[Path]:
    """Yield an empty folder on `target`'s disk, which is deleted afterwards. One writer at a time."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    staging = _beside(target, "partial")
    lock = _beside(target, "lock")
    try:
        held = FileLock(lock).acquire(timeout=0)
    except Timeout:
        raise EdgeHeronError(f"another edge-heron is writing {target}; wait for it to finish") from None
    with held:
        # With the lock held, these can only be left over from a process that was killed.
        previous = _beside(target, "old")
        if previous.exists() and not target.exists():
            previous.rename(target)
        for leftover in (staging, previous):
            shutil.rmtree(leftover, ignore_errors=True)
        staging.mkdir()
        try:
            yield staging
        except OSError as error:
            if error.errno is not None and error.filename is None:  # a failed write names no file
                error.filename = str(target)
            raise
        finally:
            shutil.rmtree(staging, ignore_errors=True)
            with suppress(OSError):  # Windows will not remove an open file
                lock.unlink()


@contextmanager
def staged_folder(target: Path, replace: bool = False) -> Iterator[Path]:
    """Yield an empty folder that becomes `target` if the block succeeds.

    A caller that passes `replace` has made sure that all in `target` is edge-heron's own.
    """
    target = target.resolve()
    previous = _beside(target, "old")
    with staging_beside(target) as staging:
        yield staging
        flush_folder(staging)
        if target.exists():
            if not replace and (not target.is_dir() or any(target.iterdir())):
                raise EdgeHeronError(f"something else was put at {target} meanwhile; run this again")
            target.rename(previous)
        staging.rename(target)
        _flush_directory(target.parent)
        shutil.rmtree(previous, ignore_errors=True)


def _beside(target: Path, ending: str) -> Path:
    """It is deleted without a record, so its name is one that nobody else would choose."""
    return target.with_name(f".{target.name}.edge-heron-{ending}")


def write_whole(path: Path, text: str | bytes) -> None:
    """The old file stands until the new one is complete."""
    partial = _beside(path, "partial")
    try:
        with partial.open("wb") as file:
            file.write(text if isinstance(text, bytes) else text.encode())
            file.flush()
            os.fsync(file.fileno())
        with suppress(OSError):  # there may be no old file, or a disk that keeps no permissions
            shutil.copymode(path, partial)
        partial.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        with suppress(OSError):
            partial.unlink()


def flush_folder(folder: Path) -> None:
    """Without this, a power cut could leave the new name on files with no contents."""
    for path in folder.iterdir():
        if path.is_dir():
            flush_folder(path)
        else:
            with path.open("r+b") as file:
                os.fsync(file.fileno())
    _flush_directory(folder)


def _flush_directory(folder: Path) -> None:
    with suppress(OSError):  # Windows and some file systems cannot sync a directory
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
