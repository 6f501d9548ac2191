"""Writing an f16 GGUF file with only one tensor in memory at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import gguf
import numpy as np
import torch

from edge_heron.events import Listener, Progress
from edge_heron_convert.checkpoint import Checkpoint, Shape
from edge_heron_models.errors import EdgeHeronError


@dataclass(frozen=True)
class PlannedTensor:
    name: str
    shape: Shape
    make: Callable[[], torch.Tensor]

    @property
    def dtype(self) -> np.dtype[np.floating]:
        return np.dtype(np.float16 if len(self.shape) > 1 else np.float32)  # llama.cpp wants norms in f32

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


@dataclass(frozen=True)
class DecoderPlan:
    architecture: str
    metadata: dict[str, int | float | str]
    tensors: list[PlannedTensor]


def renamed(checkpoint: Checkpoint, name: str, source: str) -> PlannedTensor:
    return PlannedTensor(name, checkpoint.shapes[source], partial(checkpoint.read, source))


def write_gguf(plan: DecoderPlan, path: Path, on_event: Listener, task: str = "Writing the decoder") -> None:
    writer = gguf.GGUFWriter(path, plan.architecture)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_tokenizer_model("no_vocab")  # the runtime tokenizes, with the source's own tokenizer
    for key, value in plan.metadata.items():
        if isinstance(value, str):
            writer.add_string(key, value)
        elif isinstance(value, int):
            writer.add_uint32(key, value)
        else:
            writer.add_float32(key, value)
    for tensor in plan.tensors:
        writer.add_tensor_info(tensor.name, tensor.shape, tensor.dtype, tensor.bytes)
    done, total = 0, sum(tensor.bytes for tensor in plan.tensors)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
    finally:
        writer.close()
    # Not write_tensor_data: through numpy's tofile, a full disk loses its errno.
    with path.open("ab") as file:
        for tensor in plan.tensors:
            on_event(Progress(task, done, total, "bytes"))
            file.write(bytes(-file.tell() % writer.data_alignment))
            file.write(_stored(tensor).data)
            done += tensor.bytes
        file.write(bytes(-file.tell() % writer.data_alignment))
    on_event(Progress(task, total, total, "bytes"))


def _stored(planned: PlannedTensor) -> np.typing.NDArray[np.floating]:
    tensor = planned.make()
    assert tuple(tensor.shape) == planned.shape, planned.name
    if planned.dtype == np.float16:
        if max(tensor.max(), -tensor.min()) > torch.finfo(torch.float16).max:
            raise EdgeHeronError(f"the tensor {planned.name} has values too large for f16")
        tensor = tensor.half()
    return tensor.contiguous().numpy()
