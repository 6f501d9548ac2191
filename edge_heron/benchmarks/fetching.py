"""Keeping a data set's unpacked copy the same as the hub's. Its size and licence come before a download."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from edge_heron.benchmarks.embedded import Destination, Unpacked, find_unpacked, unpack
from edge_heron.benchmarks.finding import one_split
from edge_heron.benchmarks.hub_datasets import HubDataset
from edge_heron.events import Confirm, Listener, Notice
from edge_heron.files.disk import require_space
from edge_heron.files.parquet import PARQUET, require_pyarrow
from edge_heron.files.row import listed
from edge_heron.remote import hub
from edge_heron.text.quantities import size_text
from edge_heron_models.errors import EdgeHeronError

_UNKNOWN = "not stated; see its page on the hub"


@dataclass(frozen=True)
class _Selection:
    rows: list[str]
    images: Sequence[str] = ()
    """The files that hold only images."""
    licence: str | None = None
    credit: str | None = None


def fetch_named(name: str, entry: HubDataset, to: Destination, confirm: Confirm | None) -> Unpacked:
    def select(repository: hub.Repository) -> _Selection:
        images = _matching(repository, entry.image_files) if entry.image_files else []
        return _Selection(_matching(repository, entry.files), images, entry.licence, entry.credit)

    held = find_unpacked(to.folder, to.stamp)
    if not held and entry.files.endswith(PARQUET):
        require_pyarrow(name)
    return _current(entry.repository, entry.revision, select, held, to, confirm)


def fetch_table(
    name: str, revision: str | None, path: str, to: Destination, confirm: Confirm | None
) -> Unpacked:
    """`path` is a file, a pattern or a folder, and is empty for the whole data set."""

    def select(repository: hub.Repository) -> _Selection:
        return _Selection(_table_files(repository, revision, path, to.reader.on_event))

    return _current(name, revision, select, find_unpacked(to.folder, to.stamp), to, confirm)


def _current(
    name: str,
    revision: str | None,
    select: Callable[[hub.Repository], _Selection],
    held: Unpacked | None,
    to: Destination,
    confirm: Confirm | None,
) -> Unpacked:
    """The copy that is `held`, unless the hub's files differ from those that it was made of."""
    on_event = to.reader.on_event
    if held and hub.is_commit(revision):
        return held
    try:
        repository = hub.open_repository(name, revision, "dataset", has_copy=held is not None)
    except EdgeHeronError as error:
        if held is None:
            raise
        on_event(hub.revision_in_use(name, held.revision, error))
        return held
    if held and held.revision == repository.revision:
        return held
    selected = select(repository)
    contents = repository.content_key([*selected.rows, *selected.images])
    if held and held.contents == contents:
        return held
    snapshot = _download(repository, selected, to, confirm)
    files = {snapshot / file: f"{name}/{file}" for file in selected.rows}
    images = [snapshot / file for file in selected.images]
    return unpack(files, to, images, revision=repository.revision, contents=contents)


def _table_files(
    repository: hub.Repository, revision: str | None, path: str, on_event: Listener
) -> list[str]:
    name = repository.name
    if path in repository.sizes or "*" in path:
        files = _matching(repository, path)
    else:
        below = f"{path}/" if path else ""
        shards = [file.removeprefix(below) for file in _matching(repository, f"{below}*{PARQUET}")]
        place = f"hf://datasets/{name}{f'@{revision}' if revision else ''}/{path}".rstrip("/")
        files = [below + file for file in one_split(shards, place, on_event)]
    if other := next((file for file in files if not file.endswith((PARQUET, ".tsv"))), None):
        raise EdgeHeronError(
            f"{other} of {name} is neither Parquet nor TSV; download it, and give the folder"
        )
    return files


def _matching(repository: hub.Repository, pattern: str) -> list[str]:
    if files := sorted(file for file in repository.sizes if file == pattern or fnmatchcase(file, pattern)):
        return files
    raise EdgeHeronError(
        f"the data set {repository.name} has no {pattern}; it has {listed(sorted(repository.sizes), 8)}"
    )


def _download(
    repository: hub.Repository, selected: _Selection, to: Destination, confirm: Confirm | None
) -> Path:
    on_event = to.reader.on_event
    files = [*selected.rows, *selected.images]
    if any(file.endswith(PARQUET) for file in files):
        require_pyarrow(repository.name)
    if selected.credit:
        on_event(Notice(selected.credit))
    if size := repository.missing_bytes(files):
        licence = selected.licence or repository.licence or _UNKNOWN
        on_event(Notice(f"{repository.name} is {size_text(size)} to download. Licence: {licence}", "licence"))
        require_space({repository.storage: size, to.folder: size})
        if confirm:
            confirm(f"Download {size_text(size)} of {repository.name}?")
    return repository.download(files, on_event)
