"""The tensors of an Idefics3 checkpoint."""

import re

from edge_heron_convert.checkpoint import Shape
from edge_heron_convert.vit import encoder_layers, with_biases
from edge_heron_models.idefics3 import Config

VISION = "model.vision_model."
CONNECTOR = "model.connector."
TEXT = "model.text_model."
UNUSED = re.compile(r"\.(rotary_emb\.inv_freq|position_ids)$")
UNUSED_IF_TIED = re.compile(rf"{UNUSED.pattern}|^lm_head\.weight$")


def decoder_shapes(config: Config, layers: int) -> dict[str, Shape]:
    text = config.text_config
    hidden, mlp = text.hidden_size, text.intermediate_size
    queries, keys = text.num_attention_heads * text.head_size, text.kv_heads * text.head_size
    shapes: dict[str, Shape] = {
        TEXT + "embed_tokens.weight": (text.vocab_size, hidden),
        TEXT + "norm.weight": (hidden,),
    }
    if not config.tie_word_embeddings:
        shapes["lm_head.weight"] = (text.vocab_size, hidden)
    layer: dict[str, Shape] = {
        "input_layernorm": (hidden,),
        "post_attention_layernorm": (hidden,),
        "self_attn.q_proj": (queries, hidden),
        "self_attn.k_proj": (keys, hidden),
        "self_attn.v_proj": (keys, hidden),
        "self_attn.o_proj": (hidden, queries),
        "mlp.gate_proj": (mlp, hidden),
        "mlp.up_proj": (mlp, hidden),
        "mlp.down_proj": (hidden, mlp),
    }
    for index in range(layers):
        shapes |= {f"{TEXT}layers.{index}.{name}.weight": shape for name, shape in layer.items()}
    return shapes


def vision_shapes(config: Config) -> dict[str, Shape]:
    vision = config.vision_config
    width, patch = vision.hidden_size, vision.patch_size
    folded = width * config.scale_factor**2
    return {
        VISION + "embeddings.position_embedding.weight": (config.patches_per_side**2, width),
        CONNECTOR + "modality_projection.proj.weight": (config.text_config.hidden_size, folded),
        **with_biases(
            {
                VISION + "embeddings.patch_embedding": (width, 3, patch, patch),
                VISION + "post_layernorm": (width,),
            }
        ),
        **encoder_layers(VISION, vision.num_hidden_layers, width, vision.intermediate_size),
    }
