"""What a local model asks of its vision encoder, and a bundle's, which takes one tile at a time."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np
from PIL import Image

from edge_heron.events import Event, Progress
from edge_heron.runtime.arrays import Floats
from edge_heron.runtime.chat import Group
from edge_heron.runtime.families.frontend import Frontend, prefix_segments
from edge_heron.runtime.images import free_if_single_use
from edge_heron.runtime.llama.decoder import Decoder
from edge_heron.runtime.stopwatch import Stopwatch
from edge_heron.runtime.vision.embeddings import Encoded

if TYPE_CHECKING:
    from edge_heron.runtime.vision.encoder import Encoder

ENCODING = "Encoding the image"
IMAGE_TOKEN = -1


@dataclass(frozen=True)
class Layout:
    """Of a prefix, as far as its images' sizes tell."""

    ids: Sequence[int] = ()
    """With `IMAGE_TOKEN` for each of an image's."""
    at_once: int = 0
    """The most tokens that attend to each other both ways, and so must be read in one call."""

    @property
    def cells(self) -> int:
        return len(self.ids)


class Vision(Protocol):
    def layout(self, group: Group) -> Layout: ...

    def encode(self, image: Image.Image) -> Generator[Event, None, Encoded]: ...

    def write(self, decoder: Decoder, group: Group, embeddings: Sequence[Floats]) -> Iterator[int]:
        """Prefill the group's prefix, with each image's embeddings. Yields how many cells are done."""

    def close(self) -> None: ...


class TiledVision:
    def __init__(
        self, frontend: Frontend, open_encoder: Callable[[], Generator[Event, None, "Encoder"]]
    ) -> None:
        self._frontend = frontend
        self._open_encoder = open_encoder
        self._encoder: Encoder | None = None

    def layout(self, group: Group) -> Layout:
        images = list(map(self._frontend.blank_tiles, group.sizes))
        ids: list[int] = []
        for before, tiles in zip(group.prefix, images, strict=True):
            first, *others = tiles.marks
            tile_tokens = (tiles.prefix_tokens - sum(map(len, tiles.marks))) // len(others)
            ids += [*before, *first]
            for mark in others:
                ids += [*[IMAGE_TOKEN] * tile_tokens, *mark]
        return Layout(ids)

    def encode(self, image: Image.Image) -> Generator[Event, None, Encoded]:
        """The embeddings have the shape [tiles, tokens, hidden]."""
        tiles = self._frontend.tiles(image).pixels
        free_if_single_use(image)
        yield Progress(ENCODING, 0, len(tiles), minor=True)
        self._encoder = encoder = self._encoder or (yield from self._open_encoder())
        watch = Stopwatch()
        embeddings = []
        for tile in watch.steps(map(encoder.encode, tiles)):
            embeddings.append(tile)
            yield Progress(ENCODING, len(embeddings), len(tiles), minor=True)
        return Encoded(np.stack(embeddings), watch.ms, encoder.backend)

    def write(self, decoder: Decoder, group: Group, embeddings: Sequence[Floats]) -> Iterator[int]:
        images = list(map(self._frontend.blank_tiles, group.sizes))
        segments = prefix_segments(group.prefix, images, embeddings)
        if isinstance(lead := segments[0], list):
            yield from decoder.read_lead(lead)
            del segments[0]
        yield from decoder.extend_prefix(segments)

    def close(self) -> None:
        """It opens the encoder again when it next needs it."""
        if self._encoder:
            self._encoder.close()
        self._encoder = None
