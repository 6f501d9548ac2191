"""Japanese StableLM Alpha as llama.cpp's `stablelm`. docs/heron-git.md derives the mapping."""

from functools import partial

import torch

from edge_heron_convert.checkpoint import Checkpoint
from edge_heron_convert.gguf_file import DecoderPlan, PlannedTensor, renamed
from edge_heron_models.heron_git import Config

# llama.cpp feeds one norm to both branches, where the source gives the MLP a scale and a shift of its own.
# A norm's output has zero mean, so this constant can ride along with it and carry the shift. Larger values
# magnify quantization error; smaller ones make the shift a larger part of the weights.
CARRIER = 0.25

_RENAMED = {
    "token_embd.weight": "transformer.embed_in.weight",
    "output_norm.weight": "transformer.final_layer_norm.weight",
    "output_norm.bias": "transformer.final_layer_norm.bias",
    "output.weight": "embed_out.weight",
}
_RENAMED_IN_LAYER = {
    "attn_output.weight": "attention.dense.weight",
    "ffn_down.weight": "mlp.out_proj.weight",
}


def centre(weight: torch.Tensor) -> torch.Tensor:
    """Rows that sum to zero ignore the carrier, and act on a zero-mean input as before."""
    return weight - weight.mean(dim=1, keepdim=True)


def fold_norm(weight: torch.Tensor, gamma: torch.Tensor, beta: torch.Tensor) -> torch.Tensor:
    """W' such that W'(n + CARRIER) = W(γ·n + β) for every zero-mean n. It never divides by γ."""
    shift = (weight @ beta)[:, None] / (CARRIER * weight.shape[1])
    return centre(weight * gamma).add_(shift)


def decoder_plan(checkpoint: Checkpoint, config: Config, layers: int) -> DecoderPlan:
    tensors = [renamed(checkpoint, name, source) for name, source in _RENAMED.items()]
    for index in range(layers):
        tensors += _layer(checkpoint, config, f"blk.{index}.", f"transformer.layers.{index}.")
    metadata: dict[str, int | float | str] = {
        "general.description": "Heron-GIT decoder. It needs xPos, which only edge-heron applies: "
        "other GGUF tools compute wrong results from this file.",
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
        return centre(by_head[:, part].reshape(hidden, hidden))

    def feed_forward(half: int) -> torch.Tensor:
        weight = checkpoint.read(source + "mlp.packed_input_proj.weight").chunk(2)[half]  # [up; gate]
        gamma, beta = (checkpoint.read(f"{source}post_attention_layernorm.{p}") for p in ("weight", "bias"))
        return fold_norm(weight, gamma, beta)

    # With no ffn_norm tensors, llama.cpp builds the parallel residual.
    return [
        PlannedTensor(target + "attn_norm.weight", (hidden,), partial(torch.ones, hidden)),
        PlannedTensor(target + "attn_norm.bias", (hidden,), partial(torch.full, (hidden,), CARRIER)),
        PlannedTensor(target + "attn_q.weight", (hidden, hidden), partial(attention, 0)),
        PlannedTensor(target + "attn_k.weight", (hidden, hidden), partial(attention, 1)),
        PlannedTensor(target + "attn_v.weight", (hidden, hidden), partial(attention, 2)),
        PlannedTensor(target + "ffn_up.weight", (mlp, hidden), partial(feed_forward, 0)),
        PlannedTensor(target + "ffn_gate.weight", (mlp, hidden), partial(feed_forward, 1)),
        *(renamed(checkpoint, target + new, source + old) for new, old in _RENAMED_IN_LAYER.items()),
    ]
