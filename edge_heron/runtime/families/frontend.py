"""The part of the runtime that differs between model families: pixels, prompt and vocabulary."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from PIL import Image

from edge_heron.runtime.arrays import Floats, Segment
from edge_heron_models.spec import BaseSpec


@dataclass(frozen=True)
class Tiles:
    pixels: Floats
    """[tiles, 3, size, size]"""
    prefix_tokens: int
    """How much of the context the image takes."""
    grid: tuple[int, int] = (0, 0)
    """The rows and columns of tiles that come before the whole image."""


class Frontend(Protocol):
    sentencepiece: bool

    def tiles(self, image: Image.Image) -> Tiles: ...

    def prefix(self, tiles: Tiles, embeddings: Floats) -> list[Segment]:
        """What all questions on an image share, given embeddings of shape [tiles, tokens, hidden]."""

    def prompt(self, question: str) -> str:
        """The text that follows the prefix."""

    def prompt_ids(self, question: str) -> list[int]: ...

    def default_answer_limit(self, prompt_tokens: int) -> int: ...

    def token_bytes(self, token: int, first: bool) -> bytes:
        """The UTF-8 that a token adds to an answer, possibly part of a character."""


OpenFrontend = Callable[[Any, Path, bool], Frontend]
"""Each family's module has one, called `open_frontend`. It takes the spec, the bundle and whether to tile."""


def normalize(image: Image.Image, spec: BaseSpec) -> Floats:
    """RGB [height, width, 3] -> [3, height, width], rounding where transformers does."""
    scaled = (np.asarray(image) * (1 / 255)).astype(np.float32)
    mean, std = (np.array(values, np.float32) for values in (spec.image_mean, spec.image_std))
    return np.ascontiguousarray(((scaled - mean) / std).transpose(2, 0, 1))
