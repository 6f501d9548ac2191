"""A vision transformer's attention and GELU, exported as ONNX Runtime's own fused operators.

Exported as plain operations, attention writes and reads a whole matrix of scores for every head.
"""

from typing import Any

import torch
import torch.nn.functional as F
from transformers.activations import ACT2FN

_GELUS = {"gelu": "Gelu", "gelu_pytorch_tanh": "FastGelu", "quick_gelu": "QuickGelu"}


class _AttentionOp(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, heads: int) -> torch.Tensor:
        # [1, tokens, width] -> [1, heads, tokens, head_size], and back
        q, k, v = (x.view(*x.shape[:2], heads, -1).transpose(1, 2) for x in (q, k, v))
        return F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)

    @staticmethod
    def symbolic(graph: Any, q: Any, k: Any, v: Any, heads: int) -> Any:
        return graph.op("com.microsoft::MultiHeadAttention", q, k, v, num_heads_i=heads).setType(q.type())


class _GeluOp(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, x: torch.Tensor, kind: str) -> Any:
        return ACT2FN[kind](x)

    @staticmethod
    def symbolic(graph: Any, x: Any, kind: str) -> Any:
        return graph.op(f"com.microsoft::{_GELUS[kind]}", x).setType(x.type())


class _Attention(torch.nn.Module):
    def __init__(self, plain: Any) -> None:
        super().__init__()
        self.plain = plain

    def forward(self, hidden_states: torch.Tensor, **_: object) -> tuple[torch.Tensor, None]:
        q, k, v = (each(hidden_states) for each in (self.plain.q_proj, self.plain.k_proj, self.plain.v_proj))
        return self.plain.out_proj(_AttentionOp.apply(q, k, v, self.plain.num_heads)), None  # type: ignore[no-untyped-call]


class _Gelu(torch.nn.Module):
    def __init__(self, kind: str) -> None:
        super().__init__()
        self._kind = kind

    def forward(self, x: torch.Tensor) -> Any:
        return _GeluOp.apply(x, self._kind)  # type: ignore[no-untyped-call]


def fuse_layers(module: Any, activation: str) -> None:
    """CLIP's and SigLIP's layers have the same parts, and neither is given a mask."""
    for layer in module.tower.encoder.layers:
        layer.self_attn = _Attention(layer.self_attn)
        if activation in _GELUS:
            layer.mlp.activation_fn = _Gelu(activation)
