"""Downloading a data set's files from the hub, once their size and licence have been shown."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from edge_heron.benchmarks.finding import one_split
from edge_heron.benchmarks.hub_datasets import HubDataset
from edge_heron.events import Confirm, Listener, Notice
from edge_heron.files.disk import require_space
from edge_heron.files.parquet import PARQUET, require_pyarrow
from edge_heron.files.row import listed
from edge_heron.remote import hub
from edge_heron.text.sizes import size_text
from edge_heron_models.errors import EdgeHeronError

_UNKNOWN = "not stated; see its page on the hub"
Files = dict[Path, str]
"""Each downloaded file, with its name on the hub."""


def fetch_named(
    name: str, entry: HubDataset, folder: Path, on_event: Listener, confirm: Confirm | None
) -> tuple[Files, list[Path]]:
    """Its rows' files, and those that hold only images."""
    if entry.files.endswith(PARQUET):
        require_pyarrow(name)
    repository = hub.open_dataset(entry.repository, entry.revision)
    rows = _matching(repository, entry.files)
    images = _matching(repository, entry.image_files) if entry.image_files else []
    on_event(Notice(entry.credit))
    licence = entry.licence or repository.licence or _UNKNOWN
    files = _download(repository, rows + images, licence, folder, on_event, confirm)
    return dict(list(files.items())[: len(rows)]), list(files)[len(rows) :]


def fetch_table(
    name: str, revision: str | None, path: str, folder: Path, on_event: Listener, confirm: Confirm | None
) -> Files:
    """`path` is a file, a pattern or a folder, and is empty for the whole data set."""
    repository = hub.open_dataset(name, revision)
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
    if any(file.endswith(PARQUET) for file in files):
        require_pyarrow(name)
    licence = repository.licence or _UNKNOWN
    return _download(repository, files, licence, folder, on_event, confirm)


def _matching(repository: hub.Repository, pattern: str) -> list[str]:
    if files := sorted(file for file in repository.sizes if file == pattern or fnmatchcase(file, pattern)):
        return files
    raise EdgeHeronError(
        f"the data set {repository.name} has no {pattern}; it has {listed(sorted(repository.sizes), 8)}"
    )


def _download(
    repository: hub.Repository,
    files: Sequence[str],
    licence: str,
    folder: Path,
    on_event: Listener,
    confirm: Confirm | None,
) -> Files:
    if size := repository.missing_bytes(files):
        on_event(Notice(f"{repository.name} is {size_text(size)} to download. Licence: {licence}", "licence"))
        require_space({repository.storage: size, folder: size})
        if confirm:
            confirm(f"Download {size_text(size)} of {repository.name}?")
    snapshot = repository.download(files, on_event)
    return {snapshot / file: f"{repository.name}/{file}" for file in files}
