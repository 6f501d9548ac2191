"""Heron-GIT's pixels, prompt and vocabulary."""

from pathlib import Path

from PIL import Image
from sentencepiece import SentencePieceProcessor

from edge_heron.records.messages import Conversation, images_in
from edge_heron.runtime.chat import Prompt, UnsupportedError, Vocabulary
from edge_heron.runtime.families.frontend import Frontend, Tiles, normalize
from edge_heron_models.heron_git import HeronGitSpec


class HeronGitFrontend(Frontend):
    def __init__(self, spec: HeronGitSpec, folder: Path, tiling: bool, max_image_tokens: int | None) -> None:
        self._spec = spec
        self.least_image_tokens = spec.image_tokens
        self.context_length = spec.context_length
        # As bytes, because SentencePiece cannot open a non-ASCII path on Windows.
        self._pieces = SentencePieceProcessor(model_proto=(folder / spec.tokenizer_file).read_bytes())
        self.vocabulary = Vocabulary(
            spec.vocabulary, self.token_bytes, spec.stop_ids, sentencepiece=True, tokenize=self._pieces.encode
        )

    def tiles(self, image: Image.Image) -> Tiles:
        side, shorter = self._spec.image_size, min(image.size)
        # CLIP's processor truncates the longer side, and crops only after resizing.
        width, height = (side * length // shorter for length in image.size)
        left, top = (width - side) // 2, (height - side) // 2
        resized = image.resize((width, height), Image.Resampling.BICUBIC)
        square = resized.crop((left, top, left + side, top + side))
        return Tiles(self._spec.image_tokens, pixels=normalize(square, self._spec)[None])

    def blank_tiles(self, size: tuple[int, int]) -> Tiles:
        return Tiles(self._spec.image_tokens)

    def tokenize(self, conversation: Conversation) -> Prompt:
        """The image comes first, wherever it was given. docs/heron-git.md has the format."""
        if (count := len(images_in(conversation))) != 1:
            raise UnsupportedError(f"Heron-GIT takes exactly one image, and was given {count}")
        ids, text = [self._spec.bos_id], ""
        for message in conversation:
            words = "".join(part for part in message.parts if isinstance(part, str))
            if message.role == "assistant":
                ids += [*self._pieces.encode(text), *self._pieces.encode(words), self._pieces.eos_id()]
                text = ""
            else:
                text += self.prompt(words) if message.role == "user" else words + "\n"
        return Prompt(((),), ids + self._pieces.encode(text))

    def prompt(self, question: str) -> str:
        return self._spec.prompt.replace("{question}", question)

    def default_answer_limit(self, prompt_tokens: int) -> int:
        return self._spec.max_length - prompt_tokens

    def token_bytes(self, token: int, first: bool) -> bytes:
        pieces = self._pieces
        # The model has one more row than the tokenizer has pieces.
        if token >= len(pieces) or pieces.is_control(token) or pieces.is_unknown(token):
            return b""
        piece: str = pieces.id_to_piece(token)
        if pieces.is_byte(token):
            return bytes([int(piece[1:-1], 16)])  # <0x0A>
        return piece.replace("▁", " ").encode()


FRONTEND = HeronGitFrontend
