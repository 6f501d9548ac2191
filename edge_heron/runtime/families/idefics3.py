"""SmolVLM's pixels, prompt and vocabulary."""

import math
from pathlib import Path

import numpy as np
from PIL import Image
from tokenizers import Tokenizer

from edge_heron.runtime.arrays import Floats, Segment
from edge_heron.runtime.families.frontend import OpenFrontend, Tiles, normalize
from edge_heron_models.idefics3 import BOUNDARY, OVERVIEW, TILE, Idefics3Spec

_LANCZOS = Image.Resampling.LANCZOS


def _byte_of_letter() -> dict[str, int]:
    """A byte-level vocabulary spells a visible byte as itself, and the others from U+0100 upwards."""
    visible = [byte for byte in range(256) if chr(byte).isprintable() and byte != 0x20]
    hidden = [byte for byte in range(256) if byte not in visible]
    return {chr(byte): byte for byte in visible} | {chr(0x100 + i): byte for i, byte in enumerate(hidden)}


class Idefics3Frontend:
    sentencepiece = False

    def __init__(self, spec: Idefics3Spec, folder: Path, tiling: bool) -> None:
        self._spec, self._tiling = spec, tiling
        text = (folder / spec.tokenizer_file).read_text(encoding="utf-8")
        self._markup, self._plain = Tokenizer.from_str(text), Tokenizer.from_str(text)
        self._plain.encode_special_tokens = True  # "<image>" in a question is seven characters
        self._added = self._markup.get_added_tokens_decoder()
        self._bytes = _byte_of_letter()

    def tiles(self, image: Image.Image) -> Tiles:
        side = self._spec.image_size
        # Each resize is one that transformers makes; fewer would give other pixels.
        image = image.resize(_fit(image.size, self._spec.longest_edge, even=True), _LANCZOS)
        crops, rows, columns = [], 0, 0
        if self._tiling:
            whole_tiles = _fit(image.size, math.ceil(max(image.size) / side) * side, even=False)
            columns, rows = (math.ceil(length / side) for length in whole_tiles)
            image = image.resize((columns * side, rows * side), _LANCZOS)
            if rows * columns == 1:
                rows = columns = 0
            crops = [
                image.crop((column * side, row * side, (column + 1) * side, (row + 1) * side))
                for row in range(rows)
                for column in range(columns)
            ]
        crops.append(image.resize((side, side), _LANCZOS))
        tokens = sum(map(len, self._between_tiles(rows, columns))) + len(crops) * self._spec.tile_tokens
        return Tiles(np.stack([normalize(crop, self._spec) for crop in crops]), tokens, (rows, columns))

    def prefix(self, tiles: Tiles, embeddings: Floats) -> list[Segment]:
        first, *others = self._between_tiles(*tiles.grid)
        segments: list[Segment] = [first]
        for tile, ids in zip(embeddings, others, strict=True):
            segments += [tile, ids]
        return segments

    def _between_tiles(self, rows: int, columns: int) -> list[list[int]]:
        """The tokens before each tile, the overview last, and those after that."""
        texts = [self._spec.before_image]
        for row in range(1, rows + 1):
            for column in range(1, columns + 1):
                texts[-1] += BOUNDARY + TILE.format(row=row, column=column)
                texts.append("")
            texts[-1] += "\n"
        texts[-1] += ("\n" if rows else "") + BOUNDARY + OVERVIEW
        return [self._markup.encode(text, add_special_tokens=False).ids for text in (*texts, BOUNDARY)]

    def prompt(self, question: str) -> str:
        return question + self._spec.after_question

    def prompt_ids(self, question: str) -> list[int]:
        # Special tokens stand on both sides of the question, so it tokenizes alone as it does in place.
        parts = ((self._plain, question), (self._markup, self._spec.after_question))
        return [
            token
            for tokenizer, text in parts
            for token in tokenizer.encode(text, add_special_tokens=False).ids
        ]

    def default_answer_limit(self, prompt_tokens: int) -> int:
        return self._spec.max_new_tokens

    def token_bytes(self, token: int, first: bool) -> bytes:
        if added := self._added.get(token):
            return b"" if added.special else str(added.content).encode()
        data = bytes(self._bytes[letter] for letter in self._markup.id_to_token(token) or "")
        return data.removeprefix(b" ") if first else data  # the space after "Assistant:"


def _fit(size: tuple[int, int], longest: int, even: bool) -> tuple[int, int]:
    """In transformers' floating point, whose truncation can differ from the exact quotient's."""
    width, height = size
    ratio = width / height
    shorter = int(longest / ratio) if width >= height else int(longest * ratio)
    shorter = max(1, shorter + (shorter % 2 if even else 0))
    return (longest, shorter) if width >= height else (shorter, longest)


open_frontend: OpenFrontend = Idefics3Frontend
