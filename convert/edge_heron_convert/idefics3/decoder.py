"""SmolVLM's decoder as llama.cpp's `llama`."""

from functools import partial

import torch

from edge_heron_convert.checkpoint import Checkpoint
from edge_heron_convert.gguf_file import DecoderPlan, PlannedTensor, renamed
from edge_heron_convert.idefics3.tensors import TEXT
from edge_heron_convert.merging import HEAD, MergedCheckpoint
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.idefics3 import TextConfig

_RENAMED = {"token_embd": TEXT + "embed_tokens", "output_norm": TEXT + "norm", "output": "lm_head"}
_RENAMED_IN_LAYER = {
    "attn_norm": "input_layernorm",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
}
_ROTATED_IN_LAYER = {"attn_q": "self_attn.q_proj", "attn_k": "self_attn.k_proj"}


def interleave_halves(weight: torch.Tensor, head_size: int) -> torch.Tensor:
    """transformers rotates dimension i with i + head_size / 2; llama.cpp's `llama`, 2i with 2i + 1."""
    return weight.view(-1, 2, head_size // 2, weight.shape[1]).transpose(1, 2).reshape(weight.shape)


def _head_differs(checkpoint: Checkpoint) -> bool:
    embeddings = TEXT + "embed_tokens.weight"
    return HEAD in checkpoint.shapes and not torch.equal(checkpoint.read(HEAD), checkpoint.read(embeddings))


def decoder_plan(checkpoint: Checkpoint, config: TextConfig, layers: int) -> DecoderPlan:
    def rotated(name: str) -> torch.Tensor:
        return interleave_halves(checkpoint.read(name), config.head_size)

    outer = _RENAMED
    if config.tie_word_embeddings:
        if _head_differs(checkpoint.base if isinstance(checkpoint, MergedCheckpoint) else checkpoint):
            raise EdgeHeronError(
                f"{checkpoint.folder}: tie_word_embeddings is set, but lm_head.weight differs from the "
                "embeddings; set it to false in config.json if that head is the trained one"
            )
        if HEAD not in checkpoint.shapes:  # an adapter that changes one of the two gives it a head
            outer = _RENAMED | {"output": _RENAMED["token_embd"]}
    tensors = [renamed(checkpoint, f"{new}.weight", f"{old}.weight") for new, old in outer.items()]
    for index in range(layers):
        for new, old in (_RENAMED_IN_LAYER | _ROTATED_IN_LAYER).items():
            name, source = f"blk.{index}.{new}.weight", f"{TEXT}layers.{index}.{old}.weight"
            make = partial(rotated if new in _ROTATED_IN_LAYER else checkpoint.read, source)
            tensors.append(PlannedTensor(name, checkpoint.shapes[source], make))
    metadata: dict[str, int | float | str] = {
        "general.description": "SmolVLM decoder for edge-heron. Its tokenizer lies beside it in the bundle.",
        "llama.vocab_size": config.vocab_size,
        "llama.context_length": config.max_position_embeddings,
        "llama.embedding_length": config.hidden_size,
        "llama.block_count": layers,
        "llama.feed_forward_length": config.intermediate_size,
        "llama.attention.head_count": config.num_attention_heads,
        "llama.attention.head_count_kv": config.kv_heads,
        "llama.attention.key_length": config.head_size,
        "llama.attention.value_length": config.head_size,
        "llama.attention.layer_norm_rms_epsilon": config.rms_norm_eps,
        "llama.rope.dimension_count": config.head_size,
        "llama.rope.freq_base": config.rope_base,
    }
    return DecoderPlan("llama", metadata, tensors)
