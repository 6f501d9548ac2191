"""The processors that llama.cpp can use."""

import ctypes
import sys
from dataclasses import dataclass

import llama_cpp

from edge_heron.device.hardware import Hardware, gpu_present, is_jetson
from edge_heron.runtime.llama.native import ggml, native_call
from edge_heron_models.errors import EdgeHeronError

_GPU, _ACCELERATOR = 1, 3  # ggml_backend_dev_type


@dataclass(frozen=True)
class Processor:
    name: str
    description: str
    free_bytes: int
    own_memory: bool
    """True for a discrete GPU."""
    accelerator: bool
    """A library, such as BLAS, that takes some of the CPU's products."""


def processors() -> list[Processor]:
    """What llama.cpp can use."""
    found = []
    with native_call():
        registry, base = ggml("ggml"), ggml()
        for index in range(registry.ggml_backend_dev_count()):
            device, free, total = registry.ggml_backend_dev_get(index), ctypes.c_size_t(), ctypes.c_size_t()
            base.ggml_backend_dev_memory(device, ctypes.byref(free), ctypes.byref(total))
            kind = base.ggml_backend_dev_type(device)
            discrete = kind == _GPU and not is_jetson() and sys.platform != "darwin"
            name, description = base.ggml_backend_dev_name(device), base.ggml_backend_dev_description(device)
            words = (name.decode(), description.decode().strip())
            found.append(Processor(*words, free.value, discrete, kind == _ACCELERATOR))
    return found


def built_with(*instruction_sets: str) -> bool:
    """Whether llama.cpp was compiled for all of them, by its own names, such as `AVX2`."""
    with native_call():
        features = llama_cpp.llama_print_system_info().decode()
    return all(f" {each} = 1" in features for each in instruction_sets)


def require_device(hardware: Hardware) -> bool:
    """Whether the decoder will run on a GPU; an error if it has to and cannot."""
    with native_call():
        use_gpu = hardware.device != "cpu" and bool(llama_cpp.llama_supports_gpu_offload())
    if hardware.device == "gpu" and not use_gpu:
        raise EdgeHeronError(f"llama-cpp-python finds no GPU, or was built without GPU support; {_remedy()}")
    return use_gpu


def unused_gpu_warning(hardware: Hardware) -> str | None:
    if hardware.device != "auto" or require_device(hardware) or not (gpu := gpu_present()):
        return None
    return f"This machine has {gpu}, but llama-cpp-python cannot use it, so the CPU will run; {_remedy()}"


def _remedy() -> str:
    if is_jetson():  # the build also needs to be told of nvcc, and of the board's architecture
        return "to rebuild it, run in your clone of edge-heron: python3 scripts/install.py --backend cuda"
    flags = {"an AMD GPU": "-DGGML_HIP=ON", "an Apple GPU": "-DGGML_METAL=ON"}.get(
        gpu_present() or "", "-DGGML_CUDA=ON"
    )
    return (
        f'to rebuild it, run: CMAKE_ARGS="{flags}" pip install --force-reinstall --no-cache-dir --no-deps '
        f"llama-cpp-python=={llama_cpp.__version__}"
    )
