"""The part of the runtime that differs between model families: pixels, prompt and vocabulary."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Protocol

import numpy as np
from PIL import Image

from edge_heron.runtime.arrays import Floats, Segment
from edge_heron.runtime.chat import ChatFormat
from edge_heron_models.families import FAMILIES, OnnxSpec
from edge_heron_models.spec import BaseSpec

BeforeImages = tuple[tuple[int, ...], ...]
"""A family's form of a prompt's prefix: the tokens before each of its images."""


@dataclass(frozen=True)
class Tiles:
    prefix_tokens: int
    """How much of the context the image takes."""
    marks: Sequence[list[int]] = ([], [])
    """The tokens before each tile, and those after the last."""
    pixels: Floats = field(default_factory=lambda: np.empty(0, np.float32))
    """[tiles, 3, size, size]"""


class Frontend(ChatFormat, Protocol):
    least_image_tokens: int
    revision: int = 0
    """As `Engine.revision`."""

    def tiles(self, image: Image.Image) -> Tiles: ...

    def blank_tiles(self, size: tuple[int, int]) -> Tiles:
        """Those of such an image, without the megabytes that their pixels take."""

    def prompt(self, question: str) -> str:
        """The text that follows the image, for a question that comes alone."""

    def token_bytes(self, token: int, first: bool) -> bytes:
        """The UTF-8 that a token adds to an answer, possibly part of a character."""

    def prompt_ids(self, question: str) -> list[int]:
        return self.question_prompt(question).ids


def open_frontend(
    spec: OnnxSpec, folder: Path, tiling: bool = True, max_image_tokens: int | None = None
) -> Frontend:
    """Each family's module names its class `FRONTEND`."""
    module = import_module(f"edge_heron.runtime.families.{FAMILIES[spec.family].module}")
    frontend: Frontend = module.FRONTEND(spec, folder, tiling, max_image_tokens)
    return frontend


def prefix_segments(
    prefix: BeforeImages, images: Sequence[Tiles], embeddings: Sequence[Floats]
) -> list[Segment]:
    """Each image's embeddings have the shape [tiles, tokens, hidden]."""
    segments: list[Segment] = []
    for before, tiles, encoded in zip(prefix, images, embeddings, strict=True):
        segments.append([*before, *tiles.marks[0]])
        for tile, after in zip(encoded, tiles.marks[1:], strict=True):
            segments += [tile, after]
    return [segment for segment in segments if len(segment)]


def prefix_size(prefix: BeforeImages, images: Sequence[Tiles]) -> int:
    return sum(map(len, prefix)) + sum(tiles.prefix_tokens for tiles in images)


def normalize(image: Image.Image, spec: BaseSpec) -> Floats:
    """RGB [height, width, 3] -> [3, height, width], rounding where transformers does."""
    scaled = (np.asarray(image) * (1 / 255)).astype(np.float32)
    mean, std = (np.array(values, np.float32) for values in (spec.image_mean, spec.image_std))
    return np.ascontiguousarray(((scaled - mean) / std).transpose(2, 0, 1))
