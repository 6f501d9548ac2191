"""Downloads from the Hugging Face hub, with progress and with errors that name the cause."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub import constants

from edge_heron.events import Listener, Notice, Progress
from edge_heron.remote import downloads
from edge_heron_models.errors import EdgeHeronError, OfflineError, one_line
from edge_heron_models.hashing import content_key

_TIMEOUT_S = 20
_TIMEOUT_WITH_COPY_S = 5
"""A dead link must not hold up for long a command that can do without the hub."""
# By name, because huggingface_hub moved from requests to httpx at 1.0 and neither need be installed.
_NETWORK_ERRORS = {"ConnectionError", "Timeout", "ChunkedEncodingError", "TransportError"}


def is_hub_name(text: str) -> bool:
    """Shaped like `owner/name`, and not a mistyped path below a folder that exists."""
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", text, re.ASCII)) and not Path(text).parent.exists()


def split_revision(text: str) -> tuple[str, str | None]:
    """NAME@REVISION asks for a commit, a branch or a tag."""
    found = re.fullmatch(r"(.+)@(\w[\w.-]*)", text, re.ASCII)
    return (found[1], found[2]) if found else (text, None)


def is_commit(revision: str | None) -> bool:
    """Unlike a branch or a tag, a commit never changes."""
    return bool(revision and re.fullmatch(r"[0-9a-f]{40}", revision))


@dataclass(frozen=True)
class Repository:
    """One revision of a model or a data set on the hub or, with no network, what was downloaded of it."""

    name: str
    revision: str
    licence: str | None
    sizes: dict[str, int | None]
    """By file name. Mirrors may leave sizes out."""
    kind: str = "model"
    checksums: dict[str, str] = field(default_factory=dict)
    """By file name, where the hub gives them. They also name the blobs in its cache."""

    @property
    def storage(self) -> Path:
        return downloads.storage_of(self.name, self.kind)

    def content_key(self, files: Iterable[str]) -> str:
        """The same at two revisions only if these files are."""
        return content_key({file: self.checksums.get(file, self.revision) for file in files})

    def missing_bytes(self, files: Sequence[str]) -> int:
        total = 0
        for file in files:
            if file in self.checksums and (self.storage / "blobs" / self.checksums[file]).is_file():
                continue  # unchanged since an earlier revision
            held = hub.try_to_load_from_cache(self.name, file, revision=self.revision, repo_type=self.kind)
            if not isinstance(held, str):
                with _explained(f"{file} of {self.name}"):
                    url = hub.hf_hub_url(self.name, file, revision=self.revision, repo_type=self.kind)
                    total += self.sizes.get(file) or hub.get_hf_file_metadata(url).size or 0
        return total

    def download(self, files: Sequence[str], on_event: Listener) -> Path:
        """Fetch what is missing, resuming partial files, and return the folder that holds them."""
        total, task = self.missing_bytes(files), f"Downloading {self.name}"
        before = _stored_bytes(self.storage, partial=False)
        failures: list[Exception] = []

        def fetch() -> None:
            try:
                for file in files:
                    download_file(self.name, file, self.revision, self.kind)
            except Exception as error:
                failures.append(error)

        # The hub's client has no progress callback that works across its versions, so watch its files grow.
        worker = threading.Thread(target=fetch, daemon=True)
        worker.start()
        worker.join(0.5)
        while worker.is_alive():
            done = _stored_bytes(self.storage, partial=True) - before
            if total:
                on_event(Progress(task, max(0, min(done, total - 1)), total, "bytes"))
            worker.join(0.5)
        if failures:
            raise failures[0]
        if total:
            on_event(Progress(task, total, total, "bytes"))
        return self.storage / "snapshots" / self.revision


def open_repository(
    name: str, revision: str | None = None, kind: str = "model", *, has_copy: bool = False
) -> Repository:
    """As the hub has it now."""
    api = hub.HfApi()
    ask = api.model_info if kind == "model" else api.dataset_info
    timeout = _TIMEOUT_WITH_COPY_S if has_copy else _TIMEOUT_S
    with _explained(name if kind == "model" else f"the data set {name}"):
        info = ask(name, revision=revision, files_metadata=True, timeout=timeout)
    licence = info.card_data.license if info.card_data else None
    licence = ", ".join(licence) if isinstance(licence, list) else licence
    files = info.siblings or []
    sizes = {file.rfilename: file.size for file in files}
    checksums = {
        file.rfilename: checksum
        for file in files
        if (checksum := file.lfs.sha256 if file.lfs else file.blob_id)
    }
    return Repository(name, info.sha or "main", str(licence) if licence else None, sizes, kind, checksums)


def open_or_downloaded(
    name: str, revision: str | None, is_enough: Callable[[Repository], bool], on_event: Listener
) -> Repository:
    """As the hub has it now or, if the hub cannot say, the newest download that `is_enough`."""
    held = next(filter(is_enough, downloaded_revisions(name, revision)), None)
    try:
        return open_repository(name, revision, has_copy=held is not None)
    except EdgeHeronError as error:
        if held is None:
            raise
        if revision is None:
            on_event(revision_in_use(name, held.revision, error))
        return held


def revision_in_use(name: str, revision: str | None, error: EdgeHeronError) -> Notice:
    """For a copy that could not be compared with the hub's."""
    copy = f"revision {revision[:7]} of {name}" if revision else f"a copy of {name} with no recorded revision"
    cause = "the hub cannot be reached" if isinstance(error, OfflineError) else str(error).partition(";")[0]
    return Notice(f"Using {copy} without checking for a newer one: {cause}")


def downloaded_revisions(name: str, revision: str | None = None) -> Iterator[Repository]:
    """The files of each revision on this machine, the last downloaded first. It needs no network."""
    snapshots = (downloads.storage_of(name) / "snapshots").glob(revision or "*")
    for snapshot in sorted(snapshots, key=lambda path: path.stat().st_mtime_ns, reverse=True):
        files = (path.relative_to(snapshot).as_posix() for path in snapshot.rglob("*") if path.is_file())
        yield Repository(name, snapshot.name, None, dict.fromkeys(files))


def download_file(name: str, file: str, revision: str | None = None, kind: str = "model") -> Path:
    from huggingface_hub.utils.tqdm import disable_progress_bars  # slow to load, and most starts are offline

    disable_progress_bars()
    with (
        downloads.recording(downloads.storage_of(name, kind), file, revision or "main"),
        _explained(f"{file} of {name}"),
        _over_plain_http(),
    ):
        return Path(hub.hf_hub_download(name, file, repo_type=kind, revision=revision))


@contextmanager
def _over_plain_http() -> Iterator[None]:
    """A download over Xet cannot resume. The setting is put back for an application that has its own."""
    before, constants.HF_HUB_DISABLE_XET = constants.HF_HUB_DISABLE_XET, True
    try:
        yield
    finally:
        constants.HF_HUB_DISABLE_XET = before


def _stored_bytes(storage: Path, partial: bool) -> int:
    total = 0
    for blob in (storage / "blobs").glob("*"):
        if partial or blob.suffix != ".incomplete":
            with suppress(FileNotFoundError):  # renamed as it completed
                total += blob.stat().st_size
    return total


@contextmanager
def _explained(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        from huggingface_hub import errors

        status = getattr(getattr(error, "response", None), "status_code", None)
        status = status or getattr(getattr(error.__cause__, "response", None), "status_code", None)
        if isinstance(error, errors.GatedRepoError):
            raise EdgeHeronError(
                f"{what} is gated; accept its terms on the hub, then run: hf auth login"
            ) from None
        if status in (401, 403, 404):
            raise EdgeHeronError(
                f"the hub does not serve {what} (HTTP {status}); check the name, "
                "log in with `hf auth login` if it is private, or give a local folder"
            ) from None
        if status:
            raise EdgeHeronError(f"the hub answered HTTP {status} for {what}; try again later") from None
        if isinstance(error, errors.LocalEntryNotFoundError) or any(
            base.__name__ in _NETWORK_ERRORS for base in type(error).__mro__
        ):
            raise OfflineError(f"cannot reach the hub for {what}; run this again once online") from None
        if isinstance(error, OSError) and error.errno is not None:
            raise  # about this machine's disk, not the hub
        raise EdgeHeronError(f"cannot download {what}: {one_line(error)}") from None
