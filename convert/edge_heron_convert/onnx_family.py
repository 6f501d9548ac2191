"""What the families share whose tensors edge-heron maps itself, and whose encoder it exports to ONNX."""

import math
import re
import shutil
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

from edge_heron.events import Listener
from edge_heron_convert.checkpoint import Checkpoint, Shape
from edge_heron_convert.family import Family
from edge_heron_convert.gguf_file import DecoderPlan, write_gguf
from edge_heron_convert.onnx_file import export_encoder, reduce_precision
from edge_heron_convert.source import Source
from edge_heron_models.families import OnnxSpec
from edge_heron_models.manifest import ENCODER_FILE

_CONVERTER_BYTES = 500_000_000
_BYTES_PER_WEIGHT_CONVERTED = 0.68
"""These two give the 5.5 GB that the 7B shape was measured to take."""


class OnnxFamily(Family):
    tokenizer: Path
    unused_tensors: re.Pattern[str]

    def __init__(self, spec: OnnxSpec, layers: int) -> None:
        self._spec = spec
        self.vocabulary = spec.vocabulary
        self.layers = layers
        self.encoder_weights = count_weights(self.vision_shapes())
        self.decoder_weights = count_weights(self.decoder_shapes(layers))

    @property
    def spec(self) -> OnnxSpec:
        return self._spec

    @abstractmethod
    def vision_shapes(self) -> dict[str, Shape]: ...

    @abstractmethod
    def decoder_shapes(self, layers: int) -> dict[str, Shape]: ...

    @abstractmethod
    def vision_module(self, checkpoint: Checkpoint) -> torch.nn.Module:
        """A module from `pixel_values` to image embeddings, with transformers' vision config as `config`."""

    @abstractmethod
    def decoder_plan(self, checkpoint: Checkpoint, layers: int) -> DecoderPlan:
        """The GGUF of the decoder's first `layers` layers."""

    def conversion_bytes(self) -> int:
        weights = self.encoder_weights + self.decoder_weights
        return round(_CONVERTER_BYTES + weights * _BYTES_PER_WEIGHT_CONVERTED)

    def working_bytes(self, source: Source) -> int:
        return 4 * self.encoder_weights + self.tokenizer.stat().st_size

    def require_converter(self, on_event: Listener) -> None:
        """It is part of edge-heron."""

    def require_tensors(self, checkpoint: Checkpoint) -> None:
        checkpoint.require(self.vision_shapes() | self.decoder_shapes(self.layers), self.unused_tensors)

    def write_encoder(self, checkpoint: Checkpoint, folder: Path, precision: str, on_event: Listener) -> None:
        shutil.copyfile(self.tokenizer, folder / self.spec.tokenizer_file)
        export_encoder(lambda: self.vision_module(checkpoint), folder / ENCODER_FILE, on_event)

    def reduce_encoder(
        self, checkpoint: Checkpoint, folder: Path, precision: str, on_event: Listener
    ) -> None:
        reduce_precision(folder / ENCODER_FILE, precision, on_event)

    def write_decoder(self, checkpoint: Checkpoint, path: Path, layers: int, on_event: Listener) -> None:
        task = "Writing the decoder" if layers == self.layers else f"Writing {layers} layers of the decoder"
        write_gguf(self.decoder_plan(checkpoint, layers), path, on_event, task)


def count_weights(shapes: dict[str, Shape]) -> int:
    return sum(map(math.prod, shapes.values()))


@dataclass
class Packed:
    """An image's questions as one sequence, so that a reference reads the image once."""

    hidden: torch.Tensor
    """[tokens, hidden]: the prefix, then each prompt with its answer."""
    positions: torch.Tensor
    mask: torch.Tensor
    """[tokens, tokens]: causal, and no question sees another."""
    answer_rows: list[slice]
    """For each question, the rows that predict its answer's tokens."""


def pack(
    prefix: torch.Tensor,
    prompts: list[list[int]],
    answers: list[list[int]],
    look_up: Callable[[torch.Tensor], torch.Tensor],
) -> Packed:
    parts, answer_rows = [prefix], []
    positions, owners = list(range(len(prefix))), [-1] * len(prefix)
    for owner, (prompt, answer) in enumerate(zip(prompts, answers, strict=True)):
        ids = prompt + answer[:-1]
        parts.append(look_up(torch.tensor(ids)))
        positions += range(len(prefix), len(prefix) + len(ids))
        owners += [owner] * len(ids)
        answer_rows.append(slice(len(owners) - len(answer), len(owners)))
    owner_of = torch.tensor(owners)
    mask = ((owner_of[None] == -1) | (owner_of[None] == owner_of[:, None])).tril()
    return Packed(torch.cat(parts), torch.tensor(positions), mask, answer_rows)
