"""SmolVLM's pixels, prompt and vocabulary."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from tokenizers import Tokenizer

from edge_heron.records.messages import Conversation, Message
from edge_heron.runtime.chat import Prompt, UnsupportedError, Vocabulary
from edge_heron.runtime.families.frontend import Frontend, Tiles, normalize
from edge_heron.runtime.resizing.tiling import Tiling
from edge_heron.text.reasoning import is_reasoning_tag, open_reasoning
from edge_heron_models.idefics3 import Idefics3Spec

# The special tokens that SmolVLM comes with. Any other is a fine-tune's, and is part of its answers.
_OWN_TOKENS = re.compile(
    r"<\|(endoftext|im_start|im_end|reserved_special_token_\d+)\|>"
    r"|<(image|fake_token_around_image|global-img|row_\d+_col_\d+|end_of_utterance|repo_?name|file_sep"
    r"|filename|gh_stars|issue_(start|comment|closed)|jupyter_(start|text|code|output|script)|empty_output)>"
)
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
        most_tiles = max_image_tokens // spec.tile_tokens if max_image_tokens and tiling else None
        self._tiling = Tiling(spec.image_size, spec.longest_edge, tiling and not spec.never_tiled, most_tiles)
        self._spec = spec
        self.least_image_tokens = spec.tile_tokens
        self.context_length = spec.context_length
        text = (folder / spec.tokenizer_file).read_text(encoding="utf-8")
        self._markup, self._plain = Tokenizer.from_str(text), Tokenizer.from_str(text)
        self._plain.encode_special_tokens = True  # "<image>" in a question is seven characters
        self._added = self._markup.get_added_tokens_decoder()
        self._bytes = _byte_of_letter()
        special = {token: added.content for token, added in self._added.items() if added.special}
        end_of_turn = special.keys() & self._encode(Markup(spec.after_question.lstrip()))[:1]
        stop_ids = {*spec.stop_ids, *end_of_turn}
        controls = {*stop_ids, *self._encode(Markup(spec.before_image + spec.after_question))}
        self._hidden = {
            token
            for token, text in special.items()
            if (token in controls or _OWN_TOKENS.fullmatch(text)) and not is_reasoning_tag(text)
        }
        self.vocabulary = Vocabulary(spec.vocabulary, self.token_bytes, stop_ids, tokenize=self._encode)
        tags = [text for token, text in special.items() if token not in self._hidden]
        if stop_ids != set(spec.stop_ids) or not all(map(is_reasoning_tag, tags)):
            self.revision = 1

    def tiles(self, image: Image.Image) -> Tiles:
        blank = self.blank_tiles(image.size)
        side = self._spec.image_size
        pixels = np.empty((len(blank.marks) - 1, 3, side, side), np.float32)
        for index, tile in enumerate(self._tiling.tiles(image)):
            pixels[index] = normalize(tile, self._spec)
        return replace(blank, pixels=pixels)

    def blank_tiles(self, size: tuple[int, int]) -> Tiles:
        marks = [self._encode(Markup(text)) for text in self._tiling.markup(size)]
        return Tiles(sum(map(len, marks)) + (len(marks) - 1) * self._spec.tile_tokens, marks)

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
            return b"" if token in self._hidden else str(added.content).encode()
        data = bytes(self._bytes[letter] for letter in self._markup.id_to_token(token) or "")
        return data.removeprefix(b" ") if first else data  # the space after "Assistant:"


FRONTEND = Idefics3Frontend
