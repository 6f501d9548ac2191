"""The vision encoder, on ONNX Runtime."""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from platformdirs import user_cache_path

from edge_heron.device.hardware import Hardware, gpu_present
from edge_heron.device.memory import release_memory
from edge_heron.runtime.arrays import Floats
from edge_heron_models.errors import EdgeHeronError, one_line
from edge_heron_models.hashing import file_sha256

_SUFFIX = "ExecutionProvider"
_ACCELERATORS = ("Tensorrt", "CUDA", "ROCM", "CoreML")
_COMPILERS = ("Tensorrt", "CoreML")
"""These rebuild the graph in a precision of their own choice, so neither stands in for another provider."""


def encoder_providers(hardware: Hardware) -> list[str]:
    """The providers that may be tried, with the CPU last."""
    offered = onnxruntime.get_available_providers() if hardware.device != "cpu" else []
    return [name for name in _ACCELERATORS if name + _SUFFIX in offered] + ["CPU"]


def cpu_encoder_warning(hardware: Hardware) -> str | None:
    """For NVIDIA's GPUs only: elsewhere the CPU is the usual place for the encoder."""
    usable = "CUDAExecutionProvider" in onnxruntime.get_available_providers()
    if hardware.device == "cpu" or usable or gpu_present() not in ("an NVIDIA GPU", "a Jetson GPU"):
        return None
    return "This onnxruntime has no CUDA, so the CPU encodes images; install onnxruntime-gpu in its place"


class Encoder:
    def __init__(self, path: Path, hardware: Hardware, provider: str = "CPU") -> None:
        """Starts `provider`, or fails. The operators that it lacks go to the providers after it."""
        self._path = path
        self.provider = provider
        self.backend: str = provider
        """Where the work runs, such as `CUDA`, or `CUDA+CPU` where CUDA lacks some of the operators."""
        # For Windows's own tracing, and for an application that imported onnxruntime before edge-heron.
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = hardware.thread_count()
        options.log_severity_level = 4  # failures arrive as exceptions
        # Idle threads that spin would take the cores from the decoder, which runs next.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if provider == "CPU":
            self._session = _start(path, options, ["CPU"])
        else:
            offered = encoder_providers(hardware)
            after = offered[offered.index(provider) + 1 :]
            self._start_profiled(options, [provider, *(name for name in after if name not in _COMPILERS)])
        release_memory()  # loading passes through a second copy of the weights

    def _start_profiled(self, options: onnxruntime.SessionOptions, providers: list[str]) -> None:
        """A session lists a provider even if it runs no node. Only the profile of a run says what ran."""
        with tempfile.TemporaryDirectory(prefix="edge-heron-") as scratch:
            options.enable_profiling = True
            options.profile_file_prefix = str(Path(scratch, "profile"))
            self._session = _start(self._path, options, providers)
            try:
                if self._session.get_providers()[0] != self.provider + _SUFFIX:
                    raise EdgeHeronError(
                        f"onnxruntime cannot start its {self.provider} provider for {self._path}"
                    )
                self._run(np.zeros(self._session.get_inputs()[0].shape, np.float32))
            finally:
                profile = Path(self._session.end_profiling())
            used = {
                event["args"]["provider"] for event in json.loads(profile.read_bytes()) if _is_work(event)
            }
        self.backend = "+".join(name for name in providers if name + _SUFFIX in used) or "unknown"

    def close(self) -> None:
        del self._session
        release_memory()

    def encode(self, tile: Floats) -> Floats:
        """[3, size, size] -> [tokens, hidden]"""
        embeddings = self._run(tile[None])
        if not np.isfinite(embeddings).all():
            raise EdgeHeronError(f"the output of {self._path} is not finite; convert with `vision='fp32'`")
        return np.ascontiguousarray(embeddings[0], np.float32)

    def _run(self, pixels: Floats) -> Floats:
        try:
            embeddings: Floats = self._session.run(None, {"pixel_values": pixels})[0]
        except Exception as error:
            raise EdgeHeronError(f"onnxruntime failed on {self._path}: {one_line(error)}") from None
        return embeddings


def _start(
    path: Path, options: onnxruntime.SessionOptions, providers: list[str]
) -> onnxruntime.InferenceSession:
    try:
        configured = [(name + _SUFFIX, _settings(name, path)) for name in providers]
        session = onnxruntime.InferenceSession(str(path), options, providers=configured)
    except Exception as error:  # onnxruntime's exceptions share no narrower base
        raise EdgeHeronError(f"onnxruntime cannot load {path}: {one_line(error)}") from None
    session.disable_fallback()  # or a failed run would move to the CPU, under the accelerator's name
    return session


def _is_work(event: dict[str, Any]) -> bool:
    """Not a copy between devices, nor arithmetic on shapes, which onnxruntime always leaves to the CPU."""
    node = event.get("args", {})
    if "provider" not in node or node["op_name"].startswith("Memcpy"):
        return False
    return {kind for output in node.get("output_type_shape", ()) for kind in output} != {"int64"}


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
