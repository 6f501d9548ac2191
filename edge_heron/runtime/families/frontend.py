"""The part of the runtime that differs between model families: pixels, prompt and vocabulary."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from PIL import Image

from edge_heron.records.messages import Conversation, question_about
from edge_heron.runtime.arrays import Floats, Segment
from edge_heron.runtime.prompts import Prompt
from edge_heron_models.spec import BaseSpec

BeforeImages = tuple[tuple[int, ...], ...]
"""The tokens before each of a conversation's images."""


@dataclass(frozen=True)
class Tiles:
    pixels: Floats
    """[tiles, 3, size, size]"""
    prefix_tokens: int
    """How much of the context the image takes."""
    marks: Sequence[list[int]] = ([], [])
    """The tokens before each tile, and those after the last."""
    kept_as: bytes | None = None
    """In place of the pixels, the name under which their embeddings are kept."""


class Frontend(Protocol):
    sentencepiece: bool
    least_image_tokens: int

    def tiles(self, image: Image.Image) -> Tiles: ...

    def image_tokens(self, size: tuple[int, int]) -> int:
        """The `prefix_tokens` of such an image, without the megabytes that its tiles take."""

    def tokenize(self, conversation: Conversation) -> Prompt[BeforeImages]:
        """It looks at no pixels. Raises `UnsupportedError` for what the family's prompt cannot hold."""

    def prompt(self, question: str) -> str:
        """The text that follows the image, for a question that comes alone."""

    def default_answer_limit(self, prompt_tokens: int) -> int: ...

    def token_bytes(self, token: int, first: bool) -> bytes:
        """The UTF-8 that a token adds to an answer, possibly part of a character."""

    def question_prompt(
        self, question: str, system: str | None = None, images: int = 1
    ) -> Prompt[BeforeImages]:
        return self.tokenize(question_about([Image.Image()] * images, question, system))

    def prompt_ids(self, question: str) -> list[int]:
        return self.question_prompt(question).ids

    def prefix(self, tiles: Tiles, embeddings: Floats) -> list[Segment]:
        """What all bare questions on one image share."""
        return prefix_segments(self.question_prompt("").lead, [tiles], [embeddings])


OpenFrontend = Callable[[Any, Path, bool, int | None], Frontend]
"""Each family's module has one, called `open_frontend`.

It takes the spec, the bundle, whether to tile, and a limit on an image's tokens where their number can vary.
"""


def prefix_segments(
    lead: BeforeImages, images: Sequence[Tiles], embeddings: Sequence[Floats]
) -> list[Segment]:
    """Each image's embeddings have the shape [tiles, tokens, hidden]."""
    segments: list[Segment] = []
    for before, tiles, encoded in zip(lead, images, embeddings, strict=True):
        segments.append([*before, *tiles.marks[0]])
        for tile, after in zip(encoded, tiles.marks[1:], strict=True):
            segments += [tile, after]
    return [segment for segment in segments if len(segment)]


def prefix_size(lead: BeforeImages, images: Sequence[Tiles]) -> int:
    return sum(map(len, lead)) + sum(tiles.prefix_tokens for tiles in images)


def normalize(image: Image.Image, spec: BaseSpec) -> Floats:
    """RGB [height, width, 3] -> [3, height, width], rounding where transformers does."""
    scaled = (np.asarray(image) * (1 / 255)).astype(np.float32)
    mean, std = (np.array(values, np.float32) for values in (spec.image_mean, spec.image_std))
    return np.ascontiguousarray(((scaled - mean) / std).transpose(2, 0, 1))
