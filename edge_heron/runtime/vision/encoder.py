"""The vision encoder, on ONNX Runtime."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from edge_heron.device.hardware import Hardware
from edge_heron.device.machine import gpu_present
from edge_heron.device.memory import release_memory
from edge_heron.runtime.arrays import Floats
from edge_heron_models.errors import EdgeHeronError, one_line

# TF32 would quietly compute an fp32 encoder with 10 bits of mantissa.
_GPU_PROVIDERS: dict[str, dict[str, str]] = {
    "CUDAExecutionProvider": {"use_tf32": "0"},
    "ROCMExecutionProvider": {},
}


def cpu_encoder_warning(hardware: Hardware) -> str | None:
    """For NVIDIA's GPUs only: elsewhere the CPU is the usual place for the encoder."""
    usable = "CUDAExecutionProvider" in onnxruntime.get_available_providers()
    if hardware.device == "cpu" or usable or gpu_present() not in ("an NVIDIA GPU", "a Jetson GPU"):
        return None
    return "This onnxruntime has no CUDA, so the CPU encodes images; install onnxruntime-gpu in its place"


class Encoder:
    def __init__(self, path: Path, hardware: Hardware) -> None:
        self._path = path
        # For Windows's own tracing, and for an application that imported onnxruntime before edge-heron.
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = hardware.thread_count()
        options.log_severity_level = 4  # failures arrive as exceptions
        # Idle threads that spin would take the cores from the decoder, which runs next.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        available = onnxruntime.get_available_providers() if hardware.device != "cpu" else []
        providers: list[Any] = [entry for entry in _GPU_PROVIDERS.items() if entry[0] in available]
        try:
            self._session = onnxruntime.InferenceSession(
                str(path), options, providers=[*providers, "CPUExecutionProvider"]
            )
        except Exception as error:  # onnxruntime's exceptions share no narrower base
            raise EdgeHeronError(f"onnxruntime cannot load {path}: {one_line(error)}") from None
        release_memory()  # loading passes through a second copy of the weights

    @property
    def backend(self) -> str:
        """Asked of the session, which falls back to the CPU when a GPU provider fails."""
        return str(self._session.get_providers()[0]).removesuffix("ExecutionProvider")

    def encode_all(self, tiles: Floats) -> Floats:
        """[tiles, 3, size, size] -> [tiles, tokens, hidden]"""
        return np.stack([self.encode(tile) for tile in tiles])

    def encode(self, tile: Floats) -> Floats:
        """[3, size, size] -> [tokens, hidden]"""
        try:
            (embeddings,) = self._session.run(None, {"pixel_values": tile[None]})
        except Exception as error:
            raise EdgeHeronError(f"onnxruntime failed on {self._path}: {one_line(error)}") from None
        if not np.isfinite(embeddings).all():
            raise EdgeHeronError(f"the output of {self._path} is not finite; convert with `vision='fp32'`")
        return np.ascontiguousarray(embeddings[0], np.float32)
