"""Heron-GIT's pixels, prompt and vocabulary."""

from pathlib import Path

from PIL import Image
from sentencepiece import SentencePieceProcessor

from edge_heron.runtime.arrays import Floats, Segment
from edge_heron.runtime.families.frontend import OpenFrontend, Tiles, normalize
from edge_heron_models.heron_git import HeronGitSpec


class HeronGitFrontend:
    sentencepiece = True

    def __init__(self, spec: HeronGitSpec, folder: Path, tiling: bool) -> None:
        self._spec = spec
        # As bytes, because SentencePiece cannot open a non-ASCII path on Windows.
        self._pieces = SentencePieceProcessor(model_proto=(folder / spec.tokenizer_file).read_bytes())

    def tiles(self, image: Image.Image) -> Tiles:
        side, shorter = self._spec.image_size, min(image.size)
        # CLIP's processor truncates the longer side, and crops only after resizing.
        width, height = (side * length // shorter for length in image.size)
        left, top = (width - side) // 2, (height - side) // 2
        resized = image.resize((width, height), Image.Resampling.BICUBIC)
        square = resized.crop((left, top, left + side, top + side))
        return Tiles(normalize(square, self._spec)[None], self._spec.image_tokens)

    def prefix(self, tiles: Tiles, embeddings: Floats) -> list[Segment]:
        return [embeddings[0]]

    def prompt(self, question: str) -> str:
        return self._spec.prompt.replace("{question}", question)

    def prompt_ids(self, question: str) -> list[int]:
        return [self._spec.bos_id, *self._pieces.encode(self.prompt(question))]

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


open_frontend: OpenFrontend = HeronGitFrontend
