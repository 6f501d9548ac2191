"""What a local model asks of its vision encoder, which is ONNX or an mmproj file."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from PIL import Image

from edge_heron.events import Event
from edge_heron.runtime.arrays import Floats
from edge_heron.runtime.chat import Group
from edge_heron.runtime.llama.decoder import Decoder

ENCODING = "Encoding the image"


@dataclass(frozen=True)
class Layout:
    """Of a prefix, as far as its images' sizes tell."""

    cells: int = 0
    text_ids: Sequence[int] = ()
    """Its tokens that are not an image's."""
    at_once: int = 0
    """The most tokens that attend to each other both ways, and so must be read in one call."""


class Encoded(NamedTuple):
    embeddings: Floats
    ms: float
    backend: str


class Vision(Protocol):
    def layout(self, group: Group) -> Layout: ...

    def encode(self, image: Image.Image) -> Generator[Event, None, Encoded]: ...

    def write(self, decoder: Decoder, group: Group, embeddings: Sequence[Floats]) -> Iterator[int]:
        """Prefill the group's prefix, with each image's embeddings. Yields how many cells are done."""

    def close(self) -> None: ...
