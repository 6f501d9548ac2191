"""SmolVLM (Idefics3): a SigLIP encoder over tiles of the image, in front of a Llama decoder."""

from typing import Annotated, Any, Literal

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from edge_heron_models.settings import (
    PositiveFloat,
    PositiveInt,
    RescaleFactor,
    RopeParameters,
    Settings,
    agreed,
)
from edge_heron_models.spec import BaseSpec, Record

TOKENIZER_FILE = "tokenizer.json"
MAX_NEW_TOKENS = 256  # the checkpoint sets none; this is the most that Heron-GIT can write

BOUNDARY = "<fake_token_around_image>"
OVERVIEW = "<global-img>"
TILE = "<row_{row}_col_{column}>"


class Idefics3Spec(BaseSpec):
    family: Literal["idefics3"] = "idefics3"
    longest_edge: PositiveInt
    """An image is scaled to this before it is cut into tiles of `image_size`."""
    tile_tokens: PositiveInt
    before_image: str
    after_question: str
    """The chat template, around an image followed by a question."""
    max_new_tokens: PositiveInt
    single_question: bool = False
    """Its template writes longer conversations otherwise than SmolVLM's, so the runtime refuses them."""
    never_tiled: bool = False
    """Its processor is set not to split images."""

    @model_serializer(mode="wrap")
    def _without_defaults(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A bundle's fingerprint covers these fields, so one that was added appears only where it is set."""
        return {
            name: value
            for name, value in dump(self).items()
            if value or name not in ("single_question", "never_tiled")
        }


class VisionConfig(Settings):
    """The defaults are transformers', since published configs leave out what equals them."""

    hidden_size: PositiveInt = 1152
    intermediate_size: PositiveInt = 3072
    num_attention_heads: PositiveInt = 16
    num_hidden_layers: PositiveInt = 12
    image_size: PositiveInt = 224
    patch_size: PositiveInt = 32
    layer_norm_eps: PositiveFloat = 1e-6
    hidden_act: Literal["gelu_pytorch_tanh", "gelu_new", "gelu", "quick_gelu"] = "gelu_pytorch_tanh"
    num_channels: Literal[3] = 3


class TextConfig(Settings):
    model_type: Literal["llama"] = "llama"
    hidden_size: PositiveInt
    intermediate_size: PositiveInt
    num_hidden_layers: PositiveInt
    vocab_size: PositiveInt
    num_attention_heads: PositiveInt = 32
    num_key_value_heads: PositiveInt | None = None
    head_dim: PositiveInt | None = None
    max_position_embeddings: PositiveInt = 2048
    rms_norm_eps: PositiveFloat = 1e-6
    rope_theta: PositiveFloat | None = None
    rope_parameters: RopeParameters | None = None
    rope_scaling: RopeParameters | None = None
    partial_rotary_factor: PositiveFloat | None = None
    tie_word_embeddings: bool = False
    layer_types: tuple[Literal["full_attention"], ...] | None = None
    is_causal: Literal[True] = True
    hidden_act: Literal["silu"] = "silu"
    attention_bias: Literal[False] = False
    mlp_bias: Literal[False] = False

    @model_validator(mode="after")
    def _plain_rope(self) -> "TextConfig":
        parts = (self, self.rope_parameters, self.rope_scaling)
        if any(part and part.partial_rotary_factor not in (None, 1) for part in parts):
            raise ValueError("partial_rotary_factor is not 1, which edge-heron does not implement for Llama")
        if self.rope_base <= 1:
            raise ValueError("rope_theta must be above 1")
        return self

    @property
    def rope_base(self) -> float:
        inner = {"rope_parameters": self.rope_parameters, "rope_scaling": self.rope_scaling}
        nested = {f"{name}.rope_theta": part.rope_theta for name, part in inner.items() if part}
        return agreed(rope_theta=self.rope_theta, **nested) or 10000.0

    @property
    def head_size(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads

    @property
    def kv_heads(self) -> int:
        return self.num_key_value_heads or self.num_attention_heads


class Config(Settings):
    """config.json."""

    vision_config: VisionConfig
    text_config: TextConfig
    scale_factor: PositiveInt = 2
    tie_word_embeddings: bool = False

    @model_validator(mode="after")
    def _patches_fold(self) -> "Config":
        if self.patches_per_side % self.scale_factor:
            raise ValueError("scale_factor does not divide the patches along a tile")
        if self.tie_word_embeddings != self.text_config.tie_word_embeddings:
            raise ValueError(
                "tie_word_embeddings differs from text_config's, so transformers 4 and 5 would disagree; "
                "set both to the right value"
            )
        return self

    @property
    def patches_per_side(self) -> int:
        return self.vision_config.image_size // self.vision_config.patch_size

    @property
    def tile_tokens(self) -> int:
        return (self.patches_per_side // self.scale_factor) ** 2


class _LongestEdge(Record):
    longest_edge: Annotated[PositiveInt, Field(le=4096)]  # transformers scales a larger image down again


class PreprocessorConfig(Settings):
    """preprocessor_config.json, as far as the runtime can follow it."""

    size: _LongestEdge
    max_image_size: _LongestEdge
    image_mean: tuple[float, float, float]
    image_std: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    resample: Literal[1] = 1  # Lanczos
    do_image_splitting: bool = True
    rescale_factor: RescaleFactor = 1 / 255
    do_resize: Literal[True] = True
    do_rescale: Literal[True] = True
    do_normalize: Literal[True] = True
