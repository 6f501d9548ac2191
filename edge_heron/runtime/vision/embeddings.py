"""Image embeddings on disk, under a key that covers the encoder, its settings and the image."""

import shutil
import tempfile
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from edge_heron.files.paths import data_dir
from edge_heron.runtime.arrays import Floats

_SPARE_DISK_BYTES = 2_000_000_000


class Encoded(NamedTuple):
    embeddings: Floats
    ms: float
    backend: str


class KeptEmbeddings:
    """Made early, so that the encoder can be freed before the decoder loads."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._entries: dict[str, tuple[int, float, str]] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._entries

    def find(self, key: str) -> Encoded | None:
        if self._file is None or key not in self._entries:
            return None
        offset, ms, backend = self._entries[key]
        self._file.seek(offset)
        return Encoded(np.load(self._file), ms, backend)

    def add(self, key: str, encoded: Encoded) -> None:
        if self._file is None:
            # Nameless, so that a kill leaves nothing behind; not in /tmp, which may itself be memory.
            data_dir().mkdir(parents=True, exist_ok=True)
            self._file = tempfile.TemporaryFile(dir=data_dir())  # noqa: SIM115
        self._entries[key] = (self._file.seek(0, 2), encoded.ms, encoded.backend)
        np.save(self._file, encoded.embeddings)

    def clear(self) -> None:
        if self._file:
            self._file.close()
        self._file = None
        self._entries.clear()


@dataclass
class SharedEmbeddings:
    """For the processes of a sweep, whose quantizations then encode each image once between them."""

    folder: Path
    saved_s: float = 0.0
    """The time that this process would have spent on encoding what it found here."""

    def find(self, key: str) -> Encoded | None:
        with suppress(OSError, EOFError, zipfile.BadZipFile), np.load(self.folder / f"{key}.npz") as saved:
            found = Encoded(saved["embeddings"], float(saved["ms"]), str(saved["backend"]))
            self.saved_s += found.ms / 1000
            return found
        return None

    def add(self, key: str, encoded: Encoded) -> None:
        """Where there is no room, the next model encodes the image again."""
        with suppress(OSError):
            if shutil.disk_usage(self.folder).free > _SPARE_DISK_BYTES:
                np.savez(self.folder / f"{key}.npz", **encoded._asdict())
