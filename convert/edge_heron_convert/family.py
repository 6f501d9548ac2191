"""What conversion and verification ask of a model family."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import torch
from PIL import Image

from edge_heron.events import Listener
from edge_heron.records.messages import Conversation
from edge_heron.runtime.arrays import Floats
from edge_heron_convert.checkpoint import Checkpoint
from edge_heron_convert.source import Source
from edge_heron_models.families import ModelSpec


@dataclass(frozen=True)
class Case:
    """An image, and the questions and answers to read behind it."""

    image_size: tuple[int, int]
    embeddings: Floats
    """As `Reference.embed` shapes them."""
    questions: list[str]
    answers: list[list[int]]


class Reference(Protocol):
    """The source model in float32. It shares no arithmetic with the converter or the runtime."""

    def token_ids(self, conversation: Conversation) -> list[int] | None:
        """With `IMAGE_TOKEN` for each of an image's. None where the source has no such prompt."""

    def embed(self, image: Image.Image) -> Floats:
        """[tiles, tokens, hidden]"""

    def logits(self, cases: Sequence[Case], on_event: Listener) -> Iterator[Floats]:
        """For each answer of each case in turn, the logits that predict its tokens: [tokens, vocabulary].

        They stop short at a token that the source cannot be given.
        """


class Family(Protocol):
    """Built from a source's small files alone, so that it can refuse before the weights are downloaded."""

    vocabulary: int
    layers: int
    cell_bytes: int
    """The keys and values of one token, in f16."""
    least_image_tokens: int
    encoder_weights: int
    decoder_weights: int

    @property
    def spec(self) -> ModelSpec: ...

    @property
    def checked_layers(self) -> int:
        """How many of the decoder's first layers are held to the source's before it is quantized."""
        return self.layers

    def conversion_bytes(self) -> int:
        """The memory that converting takes."""

    def working_bytes(self, source: Source) -> int:
        """The disk that converting takes, beside the encoder and the decoder."""

    def require_converter(self, on_event: Listener) -> None: ...

    def require_tensors(self, checkpoint: Checkpoint) -> None: ...

    def write_encoder(self, checkpoint: Checkpoint, folder: Path, precision: str, on_event: Listener) -> None:
        """At `precision` if that is the family's usual one or higher, and otherwise at the usual one."""

    def reduce_encoder(
        self, checkpoint: Checkpoint, folder: Path, precision: str, on_event: Listener
    ) -> None:
        """Bring what `write_encoder` wrote down to `precision`."""

    def write_decoder(self, checkpoint: Checkpoint, path: Path, layers: int, on_event: Listener) -> None:
        """Its first `layers` layers, in f16."""

    def empty_model(self) -> torch.nn.Module:
        """The source's modules, with no weights."""

    def reference(self, checkpoint: Checkpoint, layers: int, tiling: bool = True) -> Reference: ...


OpenFamily = Callable[[Source], Family]
"""Each family's `family.py` has one, called `open_family`."""
SCRATCH = "source"
"""A folder in an unfinished bundle that a family may fill. It goes once the unquantized files are written."""
