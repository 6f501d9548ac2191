"""SmolVLM's pixels, prompt and vocabulary."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from tokenizers import Tokenizer

from edge_heron.records.messages import Conversation, Message
from edge_heron.runtime.chat import Prompt, UnsupportedError, Vocabulary
from edge_heron.runtime.families.frontend import Frontend, Tiles, normalize
from edge_heron.text.reasoning import is_reasoning_tag, open_reasoning
from edge_heron_models.idefics3 import BOUNDARY, OVERVIEW, TILE, Idefics3Spec

_LANCZOS = Image.Resampling.LANCZOS
_USER, _END_OF_TURN = "User:", "<end_of_utterance>\n"


class Markup(str):
    """The template's own text, in which special tokens count."""


def render(spec: Idefics3Spec, conversation: Conversation) -> list[str | Image.Image]:
    """A bundle keeps its template for an image and a question. Longer ones follow SmolVLM's format."""
    match conversation:
        case (Message("user", (Image.Image() as image, str(question))),):
            return [Markup(spec.before_image), image, question, Markup(spec.after_question)]
    if spec.single_question or not (
        spec.before_image.endswith(_USER) and spec.after_question.startswith(_END_OF_TURN)
    ):
        raise UnsupportedError(
            "this bundle's chat template is not SmolVLM's, so it takes one image and then one question, "
            "and nothing else"
        )
    pieces: list[str | Image.Image] = [Markup(spec.before_image.removesuffix(_USER))]
    for message in conversation:
        space = "" if message.parts and not isinstance(message.parts[0], str) else " "
        pieces += [Markup(f"{message.role.capitalize()}:{space}"), *message.parts, Markup(_END_OF_TURN)]
    return [*pieces[:-1], Markup(spec.after_question)]


def _byte_of_letter() -> dict[str, int]:
    """A byte-level vocabulary spells a visible byte as itself, and the others from U+0100 upwards."""
    visible = [byte for byte in range(256) if chr(byte).isprintable() and byte != 0x20]
    hidden = [byte for byte in range(256) if byte not in visible]
    return {chr(byte): byte for byte in visible} | {chr(0x100 + i): byte for i, byte in enumerate(hidden)}


class Idefics3Frontend(Frontend):
    def __init__(self, spec: Idefics3Spec, folder: Path, tiling: bool, max_image_tokens: int | None) -> None:
        self._max_tiles = max_image_tokens and max_image_tokens // spec.tile_tokens
        self._spec = spec
        self._tiling = tiling
        self.least_image_tokens = spec.tile_tokens
        self.context_length = spec.context_length
        self.vocabulary = Vocabulary(spec.vocabulary, self.token_bytes, spec.stop_ids)
        text = (folder / spec.tokenizer_file).read_text(encoding="utf-8")
        self._markup, self._plain = Tokenizer.from_str(text), Tokenizer.from_str(text)
        self._plain.encode_special_tokens = True  # "<image>" in a question is seven characters
        self._added = self._markup.get_added_tokens_decoder()
        self._bytes = _byte_of_letter()

    def tiles(self, image: Image.Image) -> Tiles:
        side = self._spec.image_size
        size = image.size
        columns, rows = self._tile_grid(size)
        # Each resize is one that transformers makes; fewer would give other pixels.
        image = image.resize(self._scaled(size), _LANCZOS)
        if self._is_tiled:
            image = image.resize((max(columns, 1) * side, max(rows, 1) * side), _LANCZOS)
        pixels = np.empty((rows * columns + 1, 3, side, side), np.float32)
        for index, (row, column) in enumerate(np.ndindex(rows, columns)):
            crop = image.crop((column * side, row * side, (column + 1) * side, (row + 1) * side))
            pixels[index] = normalize(crop, self._spec)
        pixels[-1] = normalize(image.resize((side, side), _LANCZOS), self._spec)
        return replace(self.blank_tiles(size), pixels=pixels)

    def blank_tiles(self, size: tuple[int, int]) -> Tiles:
        columns, rows = self._tile_grid(size)
        marks = self._between_tiles(rows, columns)
        return Tiles(sum(map(len, marks)) + (rows * columns + 1) * self._spec.tile_tokens, marks)

    @property
    def _is_tiled(self) -> bool:
        return self._tiling and not self._spec.never_tiled

    def _tile_grid(self, size: tuple[int, int]) -> tuple[int, int]:
        """Columns and rows, which are 0 where the overview is all that there is."""
        grid = _grid(self._scaled(size), self._spec.image_size)
        return grid if self._is_tiled and grid != (1, 1) else (0, 0)

    def _scaled(self, size: tuple[int, int]) -> tuple[int, int]:
        return _fit(size, self._longest_edge(size), even=True)

    def _longest_edge(self, size: tuple[int, int]) -> int:
        """A smaller one is how transformers too takes fewer tiles."""
        edge, side = self._spec.longest_edge, self._spec.image_size
        while self._tiling and self._max_tiles and edge > side:
            if math.prod(_grid(_fit(size, edge, even=True), side)) + 1 <= self._max_tiles:
                break
            edge = (math.ceil(edge / side) - 1) * side
        return edge

    def _between_tiles(self, rows: int, columns: int) -> list[list[int]]:
        """The tokens before each tile, the overview last, and those after that."""
        texts = [""]
        for row in range(1, rows + 1):
            for column in range(1, columns + 1):
                texts[-1] += BOUNDARY + TILE.format(row=row, column=column)
                texts.append("")
            texts[-1] += "\n"
        texts[-1] += ("\n" if rows else "") + BOUNDARY + OVERVIEW
        return [self._encode(Markup(text)) for text in (*texts, BOUNDARY)]

    def prompt(self, question: str) -> str:
        return question + self._spec.after_question

    def tokenize(self, conversation: Conversation) -> Prompt:
        # An image begins and ends with a special token, so the text beside it tokenizes alone as in place.
        stretches: list[list[str]] = [[]]
        for piece in render(self._spec, conversation):
            if isinstance(piece, str):
                stretches[-1].append(piece)
            else:
                stretches.append([])
        *prefix, ids = map(self._encode_together, stretches)
        return Prompt(tuple(map(tuple, prefix)), ids, open_reasoning(self._spec.after_question))

    def _encode_together(self, texts: list[str]) -> list[int]:
        """Apart, only where the user's text would otherwise spell a special token."""
        apart = [t for text in texts for t in self._encode(text)]
        together = self._encode(Markup("".join(texts)))
        specials = [
            [t for t in ids if t in self._added and self._added[t].special] for ids in (apart, together)
        ]
        return together if specials[0] == specials[1] else apart

    def _encode(self, text: str) -> list[int]:
        tokenizer = self._markup if isinstance(text, Markup) else self._plain
        return list(tokenizer.encode(text, add_special_tokens=False).ids)

    def default_answer_limit(self, prompt_tokens: int) -> int:
        return self._spec.max_new_tokens

    def token_bytes(self, token: int, first: bool) -> bytes:
        if added := self._added.get(token):
            is_hidden = added.special and not is_reasoning_tag(added.content)
            return b"" if is_hidden else str(added.content).encode()
        data = bytes(self._bytes[letter] for letter in self._markup.id_to_token(token) or "")
        return data.removeprefix(b" ") if first else data  # the space after "Assistant:"


def _grid(size: tuple[int, int], side: int) -> tuple[int, int]:
    """Columns and rows."""
    width, height = _fit(size, math.ceil(max(size) / side) * side, even=False)
    return math.ceil(width / side), math.ceil(height / side)


def _fit(size: tuple[int, int], longest: int, even: bool) -> tuple[int, int]:
    """In transformers' floating point, whose truncation can differ from the exact quotient's."""
    width, height = size
    ratio = width / height
    shorter = int(longest / ratio) if width >= height else int(longest * ratio)
    shorter = max(1, shorter + (shorter % 2 if even else 0))
    return (longest, shorter) if width >= height else (shorter, longest)


FRONTEND = Idefics3Frontend
