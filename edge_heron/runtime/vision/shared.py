"""Embeddings on disk, so that the quantizations of a sweep encode each image once between them."""

import hashlib
import shutil
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge_heron.runtime.arrays import Floats

_SPARE_DISK_BYTES = 2_000_000_000


@dataclass
class SharedEmbeddings:
    folder: Path
    saved_s: float = 0.0
    """The time that this process would have spent on encoding what it found here."""
    cold_start: bool = False
    """While set, one tile of what is found is encoded again, so that the encoder loads and runs."""

    def find(self, encoder: str, pixels: Floats) -> tuple[Floats, float, str] | None:
        """The embeddings, the milliseconds that they took, and the back end. `encoder` is its checksum."""
        with suppress(OSError, EOFError, zipfile.BadZipFile), np.load(self._path(encoder, pixels)) as saved:
            found = saved["embeddings"], float(saved["ms"]), str(saved["backend"])
            self.saved_s += found[1] / 1000
            return found
        return None

    def add(self, encoder: str, pixels: Floats, embeddings: Floats, ms: float, backend: str) -> None:
        """Where there is no room, the next model encodes the image again."""
        with suppress(OSError):
            if shutil.disk_usage(self.folder).free > _SPARE_DISK_BYTES:
                np.savez(self._path(encoder, pixels), embeddings=embeddings, ms=ms, backend=backend)

    def _path(self, encoder: str, pixels: Floats) -> Path:
        return (
            self.folder
            / f"{encoder[:16]}-{hashlib.sha256(np.ascontiguousarray(pixels).data).hexdigest()}.npz"
        )
