"""The tensors of a Heron-GIT checkpoint."""

import re

from edge_heron_convert.checkpoint import Shape
from edge_heron_convert.vit import encoder_layers, with_biases
from edge_heron_models.heron_git import Config

CLIP = "transformer.image_encoder.vision_model."
PROJECTION = "transformer.visual_projection.visual_projection."

# Buffers that the architecture recomputes, and CLIP's final norm, which GIT does not apply.
UNUSED = re.compile(
    r"\.(rotary_emb\.(inv_freq|scale)|position_ids|attention\.(masked_)?bias|post_layernorm\.(weight|bias))$"
)


def decoder_shapes(config: Config, layers: int) -> dict[str, Shape]:
    hidden, mlp = config.hidden_size, config.mlp_size
    shapes: dict[str, Shape] = {
        "transformer.embed_in.weight": (config.vocab_size, hidden),
        "transformer.final_layer_norm.weight": (hidden,),
        "transformer.final_layer_norm.bias": (hidden,),
        "embed_out.weight": (config.vocab_size, hidden),
    }
    layer: dict[str, Shape] = {
        "post_attention_layernorm.weight": (hidden,),
        "post_attention_layernorm.bias": (hidden,),
        "attention.query_key_value.weight": (3 * hidden, hidden),
        "attention.dense.weight": (hidden, hidden),
        "mlp.packed_input_proj.weight": (2 * mlp, hidden),
        "mlp.out_proj.weight": (hidden, mlp),
    }
    for index in range(layers):
        shapes |= {f"transformer.layers.{index}.{name}": shape for name, shape in layer.items()}
    return shapes


def vision_shapes(config: Config) -> dict[str, Shape]:
    vision = config.vision_config
    width, patch, hidden = vision.hidden_size, vision.patch_size, config.hidden_size
    return {
        CLIP + "embeddings.class_embedding": (width,),
        CLIP + "embeddings.patch_embedding.weight": (width, 3, patch, patch),
        CLIP + "embeddings.position_embedding.weight": (vision.tokens, width),
        **with_biases(
            {CLIP + "pre_layrnorm": (width,), PROJECTION + "0": (hidden, width), PROJECTION + "1": (hidden,)}
        ),
        **encoder_layers(CLIP, vision.num_hidden_layers, width, vision.intermediate_size),
    }
