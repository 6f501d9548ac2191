"""The vision encoder, on ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnxruntime
from platformdirs import user_cache_path

from edge_heron.device.hardware import Hardware
from edge_heron.device.machine import gpu_present
from edge_heron.device.memory import release_memory
from edge_heron.runtime.arrays import Floats
from edge_heron_models.errors import EdgeHeronError, one_line
from edge_heron_models.families import FamilyInfo
from edge_heron_models.hashing import file_sha256
from edge_heron_models.precisions import DEFAULT_VISION

_SUFFIX = "ExecutionProvider"
_ACCELERATORS = ("Tensorrt", "CUDA", "ROCM", "CoreML")
_COMPILERS = ("Tensorrt", "CoreML")
"""These rebuild the graph in a precision of their own choice, so only a probe can vouch for them."""


def encoder_providers(hardware: Hardware, has_probe: bool = False) -> list[str]:
    """The providers to try, fastest first and the CPU last, by the names that `Encoder.backend` gives."""
    offered = onnxruntime.get_available_providers() if hardware.device != "cpu" else []
    found = [name for name in _ACCELERATORS if name + _SUFFIX in offered]
    return [name for name in found if has_probe or name not in _COMPILERS] + ["CPU"]


def best_vision(family: FamilyInfo, quant: str) -> str:
    """int8 gains only on a CPU, and would be the larger part of an unquantized decoder's drift."""
    gains = encoder_providers(Hardware(), has_probe=True) == ["CPU"]
    return "int8" if family.int8_encoder and gains and quant != "f16" else DEFAULT_VISION


def cpu_encoder_warning(hardware: Hardware) -> str | None:
    """For NVIDIA's GPUs only: elsewhere the CPU is the usual place for the encoder."""
    usable = "CUDAExecutionProvider" in onnxruntime.get_available_providers()
    if hardware.device == "cpu" or usable or gpu_present() not in ("an NVIDIA GPU", "a Jetson GPU"):
        return None
    return "This onnxruntime has no CUDA, so the CPU encodes images; install onnxruntime-gpu in its place"


class Encoder:
    def __init__(self, path: Path, hardware: Hardware, provider: str | None = None) -> None:
        """Runs on `provider`, or fails. With none, on the first that starts of those that need no probe."""
        self._path = path
        # For Windows's own tracing, and for an application that imported onnxruntime before edge-heron.
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = hardware.thread_count()
        options.log_severity_level = 4  # failures arrive as exceptions
        # Idle threads that spin would take the cores from the decoder, which runs next.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        names = encoder_providers(hardware)
        if provider:  # what it has no operators for goes to those that follow it
            names = names[names.index(provider) :] if provider in names else [provider, *names]
        try:
            providers = [(name + _SUFFIX, _settings(name, path)) for name in names]
            self._session = onnxruntime.InferenceSession(str(path), options, providers=providers)
        except Exception as error:  # onnxruntime's exceptions share no narrower base
            raise EdgeHeronError(f"onnxruntime cannot load {path}: {one_line(error)}") from None
        if provider:
            self._session.disable_fallback()
            if self.backend != provider:
                raise EdgeHeronError(f"onnxruntime cannot start its {provider} provider for {path}")
        release_memory()  # loading passes through a second copy of the weights

    def close(self) -> None:
        del self._session
        release_memory()

    @property
    def backend(self) -> str:
        """Asked of the session, which falls back to the CPU when a GPU provider fails."""
        return str(self._session.get_providers()[0]).removesuffix(_SUFFIX)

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


def _settings(provider: str, path: Path) -> dict[str, str]:
    if provider == "CUDA":
        return {"use_tf32": "0"}  # TF32 would quietly compute an fp32 encoder with 10 bits of mantissa
    if provider not in _COMPILERS:
        return {}
    # Both know a compiled model by its path or its nodes' names, which another model's weights may share.
    name = f"{provider}-{onnxruntime.__version__}-{file_sha256(path)[:16]}".lower()
    cache = user_cache_path("edge-heron") / "encoders" / name
    cache.mkdir(parents=True, exist_ok=True)
    if provider == "Tensorrt":
        return {"trt_engine_cache_enable": "True", "trt_engine_cache_path": str(cache)}
    return {"ModelFormat": "MLProgram", "ModelCacheDirectory": str(cache)}
