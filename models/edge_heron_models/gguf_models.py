"""The models that llama.cpp's own converter turns into a GGUF file and an mmproj file."""

from typing import Literal

from pydantic import PositiveInt

from edge_heron_models.spec import Record

Normalization = Literal["NFC", "NFKC", "NFD", "NFKD"]


class ImageRule(Record):
    """The source's settings that an mmproj file does not carry. None leaves one as its family has it."""

    least_pixels: PositiveInt | None = None
    most_pixels: PositiveInt | None = None
    resample: Literal[0, 1, 2, 3, 4, 5] | None = None
    """Pillow's number for the filter."""
    two_way_attention: bool | None = None
    """Whether an image's tokens see each other in the decoder, where a family has models of both kinds."""


class LlamaCppSpec(Record):
    family: Literal["llama.cpp"] = "llama.cpp"
    architecture: str
    """The checkpoint's `model_type`."""
    stop_ids: tuple[int, ...]
    normalization: Normalization | None
    """What the source's tokenizer does to text first. llama.cpp's does nothing."""
    image: ImageRule
