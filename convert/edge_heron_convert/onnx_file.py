"""Exporting a vision encoder to ONNX through optimum, in one of three precisions."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import torch
import torch.nn.functional as F
from optimum.exporters.base import ExporterConfig
from optimum.utils import DummyVisionInputGenerator, NormalizedVisionConfig
from transformers.activations import ACT2FN

from edge_heron.device.memory import release_memory
from edge_heron.events import Listener, Progress
from edge_heron_convert.as_published import quiet
from edge_heron_convert.checkpoint import Checkpoint
from edge_heron_convert.int8 import to_int8

_OPSET = 18
_GELUS = {"gelu": "Gelu", "gelu_pytorch_tanh": "FastGelu", "quick_gelu": "QuickGelu"}


class _EncoderConfig(ExporterConfig):  # type: ignore[misc]
    NORMALIZED_CONFIG_CLASS = NormalizedVisionConfig
    DUMMY_INPUT_GENERATOR_CLASSES = (DummyVisionInputGenerator,)

    # No dynamic axes: the runtime encodes one tile at a time, and fixed shapes let more be folded.
    @property
    def inputs(self) -> dict[str, dict[int, str]]:
        return {"pixel_values": {}}

    @property
    def outputs(self) -> dict[str, dict[int, str]]:
        return {"image_embeddings": {}}


def load_weights(module: torch.nn.Module, checkpoint: Checkpoint, prefix: str) -> None:
    """Fill every parameter from the tensor called `prefix` + its name."""
    with torch.no_grad():
        for name, parameter in module.named_parameters():
            parameter.copy_(checkpoint.read(prefix + name))


def export_encoder(build: Callable[[], Any], path: Path, on_event: Listener) -> None:
    """In fp32."""
    task = "Exporting the encoder"
    on_event(Progress(task, 0, 1))
    with quiet(), torch.no_grad():
        module = build()
        fuse_layers(module, module.config.hidden_act)
        export = _EncoderConfig(module.config, task="feature-extraction")
        torch.onnx.export(
            module.eval(),
            tuple(export.generate_dummy_inputs(batch_size=1).values()),
            str(path),
            input_names=list(export.inputs),
            output_names=list(export.outputs),
            opset_version=_OPSET,
            dynamo=False,  # the fused operators below are written for the tracer
        )
    del module
    release_memory()
    on_event(Progress(task, 1, 1))


def reduce_precision(path: Path, precision: str, on_event: Listener) -> None:
    task = f"Reducing the encoder to {precision}"
    on_event(Progress(task, 0, 1))
    with quiet():
        {"fp16": _to_fp16, "int8": to_int8}[precision](path)
    release_memory()
    on_event(Progress(task, 1, 1))


def _to_fp16(path: Path) -> None:
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    model = convert_float_to_float16(onnx.load(path), keep_io_types=True, disable_shape_infer=True)
    OnnxModel.graph_topological_sort(model.graph, is_deterministic=True)
    onnx.save(model, path)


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

    def forward(self, hidden_states: torch.Tensor, *_: object, **__: object) -> tuple[torch.Tensor, None]:
        q, k, v = (each(hidden_states) for each in (self.plain.q_proj, self.plain.k_proj, self.plain.v_proj))
        return self.plain.out_proj(_AttentionOp.apply(q, k, v, self.plain.num_heads)), None  # type: ignore[no-untyped-call]


class _Gelu(torch.nn.Module):
    def __init__(self, kind: str) -> None:
        super().__init__()
        self._kind = kind

    def forward(self, x: torch.Tensor) -> Any:
        return _GeluOp.apply(x, self._kind)  # type: ignore[no-untyped-call]


def fuse_layers(module: Any, activation: str) -> None:
    """Use ONNX Runtime's fused operators: plain attention writes and reads a matrix of scores for every head.

    CLIP's and SigLIP's layers have the same parts, and neither is given a mask.
    """
    for layer in module.tower.encoder.layers:
        layer.self_attn = _Attention(layer.self_attn)
        if activation in _GELUS:
            layer.mlp.activation_fn = _Gelu(activation)
