"""Japanese StableLM Alpha as llama.cpp's `stablelm`. docs/heron-git.md derives the mapping."""

from functools import partial

import torch

from edge_heron_convert.checkpoint import Checkpoint
from edge_heron_convert.gguf_file import DecoderPlan, PlannedTensor, renamed
from edge_heron_models.heron_git import Config

_RENAMED = {
    "token_embd.weight": "transformer.embed_in.weight",
    "output_norm.weight": "transformer.final_layer_norm.weight",
    "output_norm.bias": "transformer.final_layer_norm.bias",
    "output.weight": "embed_out.weight",
}
_RENAMED_IN_LAYER = {
    # llama.cpp feeds this norm to both branches. The runtime gives attention the plain one from before it.
    "attn_norm.weight": "post_attention_layernorm.weight",
    "attn_norm.bias": "post_attention_layernorm.bias",
    "attn_output.weight": "attention.dense.weight",
    "ffn_down.weight": "mlp.out_proj.weight",
}


def decoder_plan(checkpoint: Checkpoint, config: Config, layers: int) -> DecoderPlan:
    tensors = [renamed(checkpoint, name, source) for name, source in _RENAMED.items()]
    for index in range(layers):
        tensors += _layer(checkpoint, config, f"blk.{index}.", f"transformer.layers.{index}.")
    metadata: dict[str, int | float | str] = {
        "general.description": "Heron-GIT decoder. It needs xPos and two norms, which only edge-heron "
        "applies: other GGUF tools compute wrong results from this file.",
        "edge_heron.xpos.scale_base": config.rotary_scale_base,
        "stablelm.vocab_size": config.vocab_size,
        "stablelm.context_length": config.max_position_embeddings,
        "stablelm.embedding_length": config.hidden_size,
        "stablelm.block_count": layers,
        "stablelm.feed_forward_length": config.mlp_size,
        "stablelm.attention.head_count": config.num_attention_heads,
        "stablelm.attention.head_count_kv": config.num_attention_heads,
        "stablelm.attention.layer_norm_epsilon": config.layer_norm_eps,
        "stablelm.rope.dimension_count": config.rotary_dims,
        "stablelm.rope.freq_base": config.rope_base,
    }
    return DecoderPlan("stablelm", metadata, tensors)


def _layer(checkpoint: Checkpoint, config: Config, target: str, source: str) -> list[PlannedTensor]:
    hidden, mlp = config.hidden_size, config.mlp_size

    def attention(part: int) -> torch.Tensor:
        packed = checkpoint.read(source + "attention.query_key_value.weight")
        by_head = packed.view(config.num_attention_heads, 3, config.head_size, hidden)
        return by_head[:, part].reshape(hidden, hidden)

    def feed_forward(half: int) -> torch.Tensor:
        return checkpoint.read(source + "mlp.packed_input_proj.weight").chunk(2)[half]  # [up; gate]

    # With no ffn_norm tensors, llama.cpp builds the parallel residual.
    return [
        # These give the graph the two nodes that the runtime turns into xPos.
        PlannedTensor(target + "attn_q.bias", (hidden,), partial(torch.zeros, hidden)),
        PlannedTensor(target + "attn_k.bias", (hidden,), partial(torch.zeros, hidden)),
        PlannedTensor(target + "attn_q.weight", (hidden, hidden), partial(attention, 0)),
        PlannedTensor(target + "attn_k.weight", (hidden, hidden), partial(attention, 1)),
        PlannedTensor(target + "attn_v.weight", (hidden, hidden), partial(attention, 2)),
        PlannedTensor(target + "ffn_up.weight", (mlp, hidden), partial(feed_forward, 0)),
        PlannedTensor(target + "ffn_gate.weight", (mlp, hidden), partial(feed_forward, 1)),
        *(renamed(checkpoint, target + new, source + old) for new, old in _RENAMED_IN_LAYER.items()),
    ]
