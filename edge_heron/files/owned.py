"""Which files in a folder edge-heron wrote, so that it deletes and replaces no others."""

import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from edge_heron.events import Listener, Notice, ignore
from edge_heron.files.disk import flush_folder, staging_beside, write_whole
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import file_sha256
from edge_heron_models.jsonfile import read_object

RECORD = ".edge-heron-files"
ANY_CONTENT = ""
Written = Mapping[str, str]
"""The SHA-256 of each file, or as much of its start as is known, by its path in the folder."""
Recognizer = Callable[[Path], Written]
"""Finds the files that are provably edge-heron's in a folder that an earlier release left with no record."""


def recognize_none(folder: Path) -> Written:
    return {}


def written_in(folder: Path, recognize: Recognizer) -> Written:
    try:
        return {name: str(checksum) for name, checksum in read_object(folder / RECORD).items()}
    except EdgeHeronError:
        return recognize(folder)


def present(folder: Path, written: Written) -> dict[Path, str]:
    """The files that are there. A link is the user's, and so is what lies behind one."""
    inside = folder.resolve()
    found = {}
    for name, checksum in written.items():
        path = inside / name
        if path.is_file() and path.resolve() == path and path.is_relative_to(inside):
            found[folder / name] = checksum
    return found


def recorded_files(folder: Path, recognize: Recognizer = recognize_none) -> dict[Path, str]:
    """Those of its record that are there, and then the record itself."""
    return present(folder, {**written_in(folder, recognize), RECORD: ANY_CONTENT})


def is_unchanged(path: Path, checksum: str) -> bool:
    return checksum == ANY_CONTENT or file_sha256(path).startswith(checksum)


def delete(paths: Iterable[Path], top: Path) -> None:
    """The folders that this leaves empty go too, up to and including `top`."""
    folders = set[Path]()
    for path in paths:
        path.unlink(missing_ok=True)
        folders.update(parent for parent in path.parents if parent.is_relative_to(top))
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            folder.rmdir()


@contextmanager
def writing_into(
    folder: Path,
    recognize: Recognizer = recognize_none,
    on_event: Listener = ignore,
    *,
    replace_all: bool = False,
) -> Iterator[Path]:
    """Yield an empty folder whose files move into `folder`, and into its record, if the block succeeds.

    With `replace_all`, edge-heron's other files there are deleted. Nobody else's file is lost: one that
    holds a name which is needed gets another name.
    """
    with staging_beside(folder) as staging:
        yield staging
        flush_folder(staging)
        new = {
            path.relative_to(staging).as_posix(): file_sha256(path)
            for path in staging.rglob("*")
            if path.is_file()
        }
        record = {}
        for path, written in present(folder, written_in(folder, recognize)).items():
            name = path.relative_to(folder).as_posix()
            checksum = file_sha256(path)
            if not checksum.startswith(written):
                continue
            if new.get(name, None if replace_all else checksum) == checksum:
                record[name] = checksum
            else:
                path.unlink()
        missing = [
            name for name in new if name not in record and _make_way(folder / name, new[name], on_event)
        ]
        folder.mkdir(exist_ok=True)
        # The record goes first, so that an interruption leaves no file that seems to be the user's.
        write_whole(folder / RECORD, json.dumps(record | {name: new[name] for name in missing}))
        # Deepest first, so that a table is never there without its images.
        for name in sorted(missing, key=lambda name: -name.count("/")):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(staging / name, folder / name)


def _make_way(path: Path, checksum: str, on_event: Listener) -> bool:
    """False where the user's own file has the very content that is wanted."""
    if path.is_file() and file_sha256(path) == checksum:
        return False
    if os.path.lexists(path):
        names = (path.with_name(f"{path.name}.yours-{number}") for number in count(1))
        aside = path.rename(next(name for name in names if not os.path.lexists(name)))
        on_event(Notice(f"{path} was not as edge-heron wrote it; your version is kept as {aside.name}"))
    return True
