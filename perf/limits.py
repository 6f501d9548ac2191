"""The least time that a model's arithmetic and memory traffic take, at rates measured on this machine.

The rates are ONNX Runtime's and NumPy's, so they owe nothing to the kernels that are held to them.
"""

import timeit
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from edge_heron.device.hardware import usable_cores

_TOKENS, _WIDTH = 512, 2048
_REPEATS = 15


@dataclass(frozen=True)
class Rates:
    """In billions a second. A multiplication and its addition count as two operations."""

    int8_gops: float
    float32_gflops: float
    memory_gb: float

    def seconds(self, int8: float = 0, float32: float = 0, bytes_read: float = 0) -> float:
        return (int8 / self.int8_gops + float32 / self.float32_gflops + bytes_read / self.memory_gb) / 1e9


def measure_rates() -> Rates:
    int8 = _product_rate("MatMulInteger", np.uint8, np.int8, onnx.TensorProto.INT32)
    float32 = _product_rate("MatMul", np.float32, np.float32, onnx.TensorProto.FLOAT)
    matrix = np.ones((2**17, _WIDTH), np.float32)  # 1 GB, which no cache holds
    vector = np.ones(_WIDTH, np.float32)
    memory = matrix.nbytes / _median_seconds(lambda: matrix @ vector) / 1e9
    return Rates(round(int8), round(float32), round(memory, 1))


def attention_operations(queries: float, keys: float, width: int, layers: int) -> float:
    """For a causal mask, `keys` is the mean that a query sees."""
    return 4 * queries * keys * width * layers


def _product_rate(operator: str, token_type: Any, weight_type: Any, result_type: int) -> float:
    import onnxruntime

    chance = np.random.default_rng(0)
    tokens = chance.integers(0, 256, (_TOKENS, _WIDTH)).astype(token_type)
    weights = chance.integers(-64, 64, (_WIDTH, _WIDTH)).astype(weight_type)
    token_code = helper.np_dtype_to_tensor_dtype(tokens.dtype)
    graph = helper.make_graph(
        [helper.make_node(operator, ["tokens", "weights"], ["result"])],
        "product",
        [helper.make_tensor_value_info("tokens", token_code, tokens.shape)],
        [helper.make_tensor_value_info("result", result_type, tokens.shape)],
        [numpy_helper.from_array(weights, "weights")],
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = usable_cores()
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    seconds = _median_seconds(lambda: session.run(None, {"tokens": tokens}))
    return 2 * _TOKENS * _WIDTH**2 / seconds / 1e9


def _median_seconds(work: Callable[[], object]) -> float:
    return median(timeit.repeat(work, number=1, repeat=_REPEATS))
