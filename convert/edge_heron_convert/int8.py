"""An encoder's matrix products in 8 bits, with a scale for each token.

A vision transformer has a few tokens with huge activations. One scale for all would round the rest away.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

# Without VNNI, x86 adds 8-bit products in 16 bits and larger weights saturate. A bundle may be copied there.
_LARGEST_WEIGHT = 64
_GELUS, _GELU_FLOOR, _GELU_ZERO = ("Gelu", "FastGelu", "QuickGelu"), 0.171, 16


def to_int8(path: Path) -> None:
    model = onnx.load(path)
    _Rewriter(model.graph).rewrite()
    onnx.save(model, path)


class _Rewriter:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph, self._nodes = graph, list[onnx.NodeProto]()
        self._after_gelu = {node.output[0] for node in graph.node if node.op_type in _GELUS}
        self._rounded: dict[str, tuple[str, str, str]] = {}

    def rewrite(self) -> None:
        graph = self._graph
        weights = {tensor.name: tensor for tensor in graph.initializer}
        for node in graph.node:
            if node.op_type == "MatMul" and node.input[1] in weights:
                self._product(node, numpy_helper.to_array(weights[node.input[1]]))
            else:
                self._nodes.append(node)
        del graph.node[:]
        graph.node.extend(self._nodes)
        used = {name for node in graph.node for name in node.input}
        for index in reversed(range(len(graph.initializer))):
            if graph.initializer[index].name not in used:
                del graph.initializer[index]

    def _product(self, node: onnx.NodeProto, weight: Any) -> None:
        if (x := node.input[0]) not in self._rounded:  # Q, K and V share theirs
            self._rounded[x] = self._round(x)
        values, scales, zero = self._rounded[x]
        column_scales = np.maximum(np.abs(weight).max(axis=0), 1e-30) / np.float32(_LARGEST_WEIGHT)
        rounded = self._constant(np.round(weight / column_scales).astype(np.int8))
        inputs = [values, rounded, scales, self._constant(column_scales.astype(np.float32)), zero]
        self._nodes.append(
            helper.make_node("MatMulIntegerToFloat", inputs, node.output, domain="com.microsoft")
        )

    def _round(self, x: str) -> tuple[str, str, str]:
        """[1, tokens, width] as bytes, with their scales and their zero."""
        if x in self._after_gelu:  # which is never far below 0, so nearly all the steps go above it
            sizes, zero, least = x, _GELU_ZERO, _GELU_FLOOR / _GELU_ZERO
        else:
            sizes, zero, least = self._add("Abs", x), 128, 1e-20
        last, zero_point = self._constant(np.array([-1], np.int64)), self._constant(np.uint8(zero))
        steps = self._add(
            "Mul", self._add("ReduceMax", sizes, last), self._constant(np.float32(1 / (255 - zero)))
        )
        scales = self._add("Max", steps, self._constant(np.float32(least)))  # [1, tokens, 1]
        flat = self._add("Reshape", scales, last)
        zeros = self._add("Expand", zero_point, self._add("Shape", flat))
        return self._add("QuantizeLinear", x, flat, zeros, axis=1), scales, zero_point

    def _add(self, op: str, *inputs: str, **attributes: Any) -> str:
        self._nodes.append(helper.make_node(op, inputs, [name := f"int8/{len(self._nodes)}"], **attributes))
        return name

    def _constant(self, value: Any) -> str:
        name = f"int8/constant{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name
