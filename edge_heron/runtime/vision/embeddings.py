"""Image embeddings for a bundle: made when needed, or made early and kept on disk."""

import hashlib
import tempfile
from collections.abc import Callable, Generator
from dataclasses import replace
from typing import IO

import numpy as np

from edge_heron.device.memory import release_memory
from edge_heron.events import Event, Progress, run_to_end
from edge_heron.files.paths import data_dir
from edge_heron.runtime.arrays import Floats
from edge_heron.runtime.families.frontend import Tiles
from edge_heron.runtime.stopwatch import Stopwatch
from edge_heron.runtime.vision.encoder import Encoder
from edge_heron.runtime.vision.shared import SharedEmbeddings
from edge_heron_models.bundle import Bundle
from edge_heron_models.manifest import ENCODER_FILE


class Embedder:
    def __init__(
        self,
        bundle: Bundle,
        open_encoder: Callable[[], Generator[Event, None, Encoder]],
        shared: SharedEmbeddings | None = None,
    ) -> None:
        self._checksum, self._open, self._shared = (
            bundle.manifest.files[ENCODER_FILE].sha256,
            open_encoder,
            shared,
        )
        self._encoder: Encoder | None = None
        self._file: IO[bytes] | None = None
        self._kept: dict[bytes, tuple[int, float]] = {}
        self.backend = "unknown"

    def free_encoder(self) -> None:
        if self._encoder:
            self._encoder = None
            release_memory()

    def close(self) -> None:
        self.free_encoder()
        if self._file:
            self._file.close()
        self._file, self._kept = None, {}

    def has(self, tiles: Tiles) -> bool:
        return bool(self._kept) and _key(tiles) in self._kept

    def embed(self, tiles: Tiles) -> Generator[Event, None, tuple[Floats, float]]:
        """Returns [tiles, tokens, hidden], and the milliseconds that encoding took."""
        if self._file and self.has(tiles):
            offset, ms = self._kept[_key(tiles)]
            self._file.seek(offset)
            return np.load(self._file), ms
        if self._shared and (found := self._shared.find(self._checksum, tiles.pixels)):
            embeddings, ms, self.backend = found
            if self._shared.cold_start:
                self._encoder = self._encoder or (yield from self._open())
                self._encoder.encode(tiles.pixels[0])
                self._shared.saved_s -= ms / 1000 / len(tiles.pixels)
            return embeddings, ms
        task, watch, encoded = "Encoding the image", Stopwatch(), list[Floats]()
        for tile in tiles.pixels:
            yield Progress(task, len(encoded), len(tiles.pixels), minor=True)
            self._encoder = self._encoder or (yield from self._open())
            with watch.running():
                encoded.append(self._encoder.encode(tile))
            self.backend = self._encoder.backend
        yield Progress(task, len(encoded), len(encoded), minor=True)
        if self._shared:
            self._shared.add(self._checksum, tiles.pixels, np.stack(encoded), watch.ms, self.backend)
        return np.stack(encoded), watch.ms

    def embeddings(self, tiles: Tiles) -> Floats:
        """With no events."""
        return run_to_end(self.embed(tiles))[0]

    def keep(self, tiles: Tiles) -> Generator[Event, None, Tiles]:
        """Returns the tiles without their pixels, which `embed` then no longer needs."""
        if not self.has(tiles):
            self._write(_key(tiles), *(yield from self.embed(tiles)))
        return replace(tiles, pixels=np.empty(0, np.float32), kept_as=_key(tiles))

    def _write(self, key: bytes, embeddings: Floats, ms: float) -> None:
        if self._file is None:
            # Nameless, so that a kill leaves nothing behind; not in /tmp, which may itself be memory.
            data_dir().mkdir(parents=True, exist_ok=True)
            self._file = tempfile.TemporaryFile(dir=data_dir())  # noqa: SIM115
        self._kept[key] = (self._file.seek(0, 2), ms)
        np.save(self._file, embeddings)


def _key(tiles: Tiles) -> bytes:
    return tiles.kept_as or hashlib.sha256(np.ascontiguousarray(tiles.pixels).data).digest()
