"""Heron-GIT: a CLIP encoder in front of Japanese StableLM Alpha. See docs/heron-git.md."""

from typing import Literal

from pydantic import model_validator

from edge_heron_models.settings import (
    PositiveFloat,
    PositiveInt,
    RescaleFactor,
    RopeParameters,
    Settings,
    agreed,
)
from edge_heron_models.spec import BaseSpec, Record

TOKENIZER_FILE = "tokenizer.model"
FALLBACK_TOKENIZER_REPOSITORY = "novelai/nerdstash-tokenizer-v1"
PROMPT = "##human: {question}\n##gpt: "
MAX_LENGTH = 256
_NONE = RopeParameters()


class HeronGitSpec(BaseSpec):
    family: Literal["heron-git"] = "heron-git"
    image_tokens: PositiveInt
    bos_id: int
    prompt: str
    max_length: PositiveInt
    """Upstream's limit on prompt and answer together. The image does not count."""


class VisionConfig(Settings):
    hidden_size: PositiveInt
    intermediate_size: PositiveInt
    num_attention_heads: PositiveInt
    num_hidden_layers: PositiveInt
    image_size: PositiveInt
    patch_size: PositiveInt
    # The published configs leave these two to CLIP's defaults.
    hidden_act: Literal["quick_gelu"] = "quick_gelu"
    layer_norm_eps: PositiveFloat = 1e-5
    num_channels: Literal[3] = 3

    @property
    def tokens(self) -> int:
        return (self.image_size // self.patch_size) ** 2 + 1  # the class token stays in


class Config(Settings):
    """config.json."""

    hidden_size: PositiveInt
    num_attention_heads: PositiveInt
    num_hidden_layers: PositiveInt
    vocab_size: PositiveInt
    max_position_embeddings: PositiveInt
    layer_norm_eps: PositiveFloat
    rotary_emb_base: PositiveFloat | None = None
    rotary_pct: PositiveFloat | None = None
    rope_parameters: RopeParameters | None = None
    rotary_scale_base: PositiveFloat
    vision_config: VisionConfig
    hidden_act: Literal["silu"] = "silu"
    use_parallel_residual: Literal[True] = True
    use_bias_in_mlp: Literal[False] = False
    tie_word_embeddings: Literal[False] = False
    num_image_with_embedding: Literal[None] = None

    @model_validator(mode="after")
    def _heads_fit(self) -> "Config":
        for part in (self, self.vision_config):
            if part.hidden_size % part.num_attention_heads:
                raise ValueError("hidden_size is not a multiple of num_attention_heads")
        if not self.rope_base:
            raise ValueError("rotary_emb_base is missing")
        if self.rotary_dims % 2 or not 0 < self.rotary_dims <= self.head_size:
            raise ValueError("rotary_pct must give an even number of dimensions within a head")
        return self

    @property
    def head_size(self) -> int:
        return self.hidden_size // self.num_attention_heads

    @property
    def rotary_dims(self) -> int:
        nested = {
            "rope_parameters.partial_rotary_factor": (self.rope_parameters or _NONE).partial_rotary_factor
        }
        return int(self.head_size * (agreed(rotary_pct=self.rotary_pct, **nested) or 0))

    @property
    def rope_base(self) -> float:
        nested = {"rope_parameters.rope_theta": (self.rope_parameters or _NONE).rope_theta}
        return agreed(rotary_emb_base=self.rotary_emb_base, **nested) or 0.0

    @property
    def mlp_size(self) -> int:
        return -(-(8 * self.hidden_size // 3) // 256) * 256


class _ShortestEdge(Record):
    shortest_edge: PositiveInt


class _Crop(Record):
    height: PositiveInt
    width: PositiveInt


class PreprocessorConfig(Settings):
    """preprocessor_config.json, as far as the runtime can follow it."""

    size: _ShortestEdge
    crop_size: _Crop
    image_mean: tuple[float, float, float]
    image_std: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    resample: Literal[3] = 3  # bicubic
    rescale_factor: RescaleFactor = 1 / 255
    do_resize: Literal[True] = True
    use_square_size: Literal[False] = False
    do_center_crop: Literal[True] = True
    do_rescale: Literal[True] = True
    do_normalize: Literal[True] = True
