"""What conversion and verification ask of a model family."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch
from PIL import Image

from edge_heron.events import Listener
from edge_heron.runtime.arrays import Floats
from edge_heron_convert.checkpoint import Checkpoint, Shape
from edge_heron_convert.gguf_file import DecoderPlan
from edge_heron_convert.source import Source
from edge_heron_models.families import ModelSpec


@dataclass(frozen=True)
class Case:
    """An image, and the token sequences to read behind it."""

    image_size: tuple[int, int]
    embeddings: Floats
    """[tiles, tokens, hidden]"""
    prompts: list[list[int]]
    answers: list[list[int]]


class Reference(Protocol):
    """The source model in float32. It shares no arithmetic with the converter or the runtime."""

    def prefix_ids(self, image_size: tuple[int, int]) -> list[int]:
        """The tokens before such an image and among its tiles."""

    def prompt_ids(self, question: str) -> list[int]: ...

    def embed(self, image: Image.Image) -> Floats:
        """[tiles, tokens, hidden]"""

    def logits(self, cases: Sequence[Case], on_event: Listener) -> Iterator[Floats]:
        """For each answer of each case in turn, the logits that predict its tokens: [tokens, vocabulary]."""


class Family(Protocol):
    """Built from a source's small files alone, so that it can refuse before the weights are downloaded."""

    spec: ModelSpec
    tokenizer: Path
    layers: int
    cell_bytes: int
    """The keys and values of one token, in f16."""
    least_image_tokens: int
    unused_tensors: re.Pattern[str]

    def vision_shapes(self) -> dict[str, Shape]: ...

    def decoder_shapes(self, layers: int) -> dict[str, Shape]: ...

    def vision_module(self, checkpoint: Checkpoint) -> torch.nn.Module:
        """A module from `pixel_values` to image embeddings, with transformers' vision config as `config`."""

    def decoder_plan(self, checkpoint: Checkpoint, layers: int) -> DecoderPlan:
        """The GGUF of the decoder's first `layers` layers."""

    def reference(self, checkpoint: Checkpoint, layers: int, tiling: bool = True) -> Reference: ...


OpenFamily = Callable[[Source, dict[str, Any]], Family]
"""Each family's `family.py` has one, called `open_family`. It is given the source's config.json."""


@dataclass
class Packed:
    hidden: torch.Tensor
    """[tokens, hidden]: the prefix, then each prompt with its answer."""
    positions: torch.Tensor
    mask: torch.Tensor
    """[tokens, tokens]: causal, and no question sees another."""
    answer_rows: list[slice]
    """For each question, the rows that predict its answer's tokens."""


def pack(prefix: torch.Tensor, case: Case, token_embeddings: torch.Tensor) -> Packed:
    parts, answer_rows = [prefix], []
    positions, owners = list(range(len(prefix))), [-1] * len(prefix)
    for owner, (prompt, answer) in enumerate(zip(case.prompts, case.answers, strict=True)):
        ids = prompt + answer[:-1]
        parts.append(token_embeddings[ids])
        positions += range(len(prefix), len(prefix) + len(ids))
        owners += [owner] * len(ids)
        answer_rows.append(slice(len(owners) - len(answer), len(owners)))
    owner_of = torch.tensor(owners)
    mask = ((owner_of[None] == -1) | (owner_of[None] == owner_of[:, None])).tril()
    return Packed(torch.cat(parts), torch.tensor(positions), mask, answer_rows)
