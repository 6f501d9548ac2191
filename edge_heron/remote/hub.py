"""Downloads from the Hugging Face hub, with progress and with errors that name the cause."""

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub import constants

from edge_heron.events import Listener, Progress
from edge_heron_models.errors import EdgeHeronError, OfflineError, one_line

_TIMEOUT_S = 20
# By name, because huggingface_hub moved from requests to httpx at 1.0 and neither need be installed.
_NETWORK_ERRORS = {"ConnectionError", "Timeout", "ChunkedEncodingError", "TransportError"}


def is_hub_name(text: str) -> bool:
    """Shaped like `owner/name`, and not a mistyped path below a folder that exists."""
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", text, re.ASCII)) and not Path(text).parent.exists()


@dataclass(frozen=True)
class Repository:
    """One revision of a model or a data set on the hub or, with no network, what was downloaded of it."""

    name: str
    revision: str
    licence: str | None
    sizes: dict[str, int | None]
    """By file name. Mirrors may leave sizes out."""
    kind: str = "model"

    @property
    def storage(self) -> Path:
        return _storage(self.name, self.kind)

    def missing_bytes(self, files: Sequence[str]) -> int:
        total = 0
        for file in files:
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


def open_repository(name: str, revision: str | None = None) -> Repository:
    try:
        with _explained(name):
            info = hub.HfApi().model_info(name, revision=revision, files_metadata=True, timeout=_TIMEOUT_S)
    except OfflineError:
        if downloaded := downloaded_repository(name):
            return downloaded
        raise
    return _described(name, info, "model")


def open_dataset(name: str, revision: str | None) -> Repository:
    with _explained(f"the data set {name}"):
        info = hub.HfApi().dataset_info(name, revision=revision, files_metadata=True, timeout=_TIMEOUT_S)
    return _described(name, info, "dataset")


def _described(name: str, info: "hub.ModelInfo | hub.DatasetInfo", kind: str) -> Repository:
    licence = info.card_data.license if info.card_data else None
    sizes = {file.rfilename: file.size for file in info.siblings or ()}
    licence = ", ".join(licence) if isinstance(licence, list) else licence
    return Repository(name, info.sha or "main", str(licence) if licence else None, sizes, kind)


def downloaded_repository(name: str) -> Repository | None:
    """The files of the newest revision on this machine, found with no network."""
    snapshots = (_storage(name) / "snapshots").glob("*")
    if (newest := max(snapshots, key=lambda path: path.stat().st_mtime, default=None)) is None:
        return None
    files = (path for path in newest.rglob("*") if path.is_file())
    return Repository(name, newest.name, None, {path.relative_to(newest).as_posix(): None for path in files})


def download_file(name: str, file: str, revision: str | None = None, kind: str = "model") -> Path:
    from huggingface_hub.utils.tqdm import disable_progress_bars  # slow to load, and most starts are offline

    disable_progress_bars()
    with _explained(f"{file} of {name}"), _over_plain_http():
        return Path(hub.hf_hub_download(name, file, repo_type=kind, revision=revision))


@contextmanager
def _over_plain_http() -> Iterator[None]:
    """A download over Xet cannot resume. The setting is put back for an application that has its own."""
    before, constants.HF_HUB_DISABLE_XET = constants.HF_HUB_DISABLE_XET, True
    try:
        yield
    finally:
        constants.HF_HUB_DISABLE_XET = before


def _storage(name: str, kind: str = "model") -> Path:
    return Path(constants.HF_HUB_CACHE) / f"{kind}s--{name.replace('/', '--')}"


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
