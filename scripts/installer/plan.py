"""Which builds of llama.cpp, onnxruntime and torch suit a machine."""

import os
from dataclasses import dataclass

from installer.host import Host
from installer.messages import InstallError

BACKENDS = ("cpu", "cuda", "metal")
_NEWEST_PYTHON, _NEWEST_PYTHON_ON_OLD_MACS = (3, 14), (3, 13)
_LLAMA_WHEELS = "https://abetlen.github.io/llama-cpp-python/whl"
_TORCH_WHEELS = "https://download.pytorch.org/whl/cpu"
_JETSON_WHEELS = "https://pypi.jetson-ai-lab.io"
# The CUDA versions that have an index.
_LLAMA_CUDAS = ((11, 8), (12, 1), (12, 2), (12, 3), (12, 4), (12, 5), (13, 0), (13, 2))
_JETSON_CUDAS = ((12, 6), (12, 9), (13, 0))
# PyPI's builds, by CUDA's major version. One for a later CUDA may not even import.
_GPU_ONNXRUNTIMES = {11: ">=1.18,<1.19", 12: ">=1.19,<1.27", 13: ">=1.27,<2"}


@dataclass(frozen=True)
class Plan:
    backend: str
    cmake_args: str
    llama_index: str | None
    """Where the makers keep a wheel that suits this machine as well as a build would."""
    torch_index: str | None
    """Where there is a torch without the gigabytes of CUDA, which conversion does not use."""
    onnxruntime_index: str | None
    gpu_onnxruntime: str | None
    """The versions of onnxruntime-gpu that suit this machine's CUDA, as a requirement."""
    can_convert: bool
    unpinned: frozenset[str]
    """Packages whose locked version has no wheel here, or that the system supplies."""


def make_plan(host: Host, backend: str | None = None, cmake_args: str = "", prebuilt: bool = True) -> Plan:
    """`cmake_args` are the user's own. They come last, so they win, and they rule out a prebuilt wheel."""
    apple_silicon = (host.system, host.architecture) == ("Darwin", "aarch64")
    intel_mac = host.system == "Darwin" and not apple_silicon
    old_mac = intel_mac or (host.macos or 14) < 14
    newest = _NEWEST_PYTHON_ON_OLD_MACS if old_mac else _NEWEST_PYTHON
    if host.python > newest:
        raise InstallError(
            f"onnxruntime has no wheel for Python {host.python[0]}.{host.python[1]} on this system; "
            f"use Python 3.10 to 3.{newest[1]}, and name it in the variable PYTHON"
        )
    backend = backend or ("cuda" if host.jetson else "metal" if apple_silicon else "cpu")
    if backend == "metal" and host.system != "Darwin":
        raise InstallError("Metal needs a Mac; choose --backend cpu or cuda")
    flavour = _llama_flavour(host, backend) if prebuilt and not cmake_args else None
    llama_wheels = os.environ.get("EDGE_HERON_LLAMA_WHEELS") or _LLAMA_WHEELS
    torch_wheels = os.environ.get("EDGE_HERON_TORCH_WHEELS") or _TORCH_WHEELS
    return Plan(
        backend=backend,
        cmake_args=f"{_backend_args(host, backend)} {cmake_args}".strip(),
        llama_index=f"{llama_wheels}/{flavour}" if flavour else None,
        torch_index=torch_wheels if prebuilt and host.system == "Linux" else None,
        onnxruntime_index=_jetson_index(host) if prebuilt and backend == "cuda" else None,
        gpu_onnxruntime=_gpu_onnxruntime(host) if backend == "cuda" else None,
        can_convert=not intel_mac,  # its last torch is 2.2
        unpinned=frozenset(
            ["torch", "onnxruntime"] * (host.jetson or old_mac) + ["sentencepiece"] * intel_mac
        ),
    )


def _backend_args(host: Host, backend: str) -> str:
    if backend != "cuda":
        return ""  # llama-cpp-python turns Metal on for every Mac
    # JetPack 6 is for Orin alone, and its CMake 3.22 does not know "native".
    orin = host.jetson and host.python == (3, 10)
    return "-DGGML_CUDA=ON" + (" -DCMAKE_CUDA_ARCHITECTURES=87" if orin else "")


def _llama_flavour(host: Host, backend: str) -> str | None:
    if backend == "metal":
        return "metal"
    # The makers' ARM wheels leave out the dot-product instructions, and their x86 wheels need AVX2.
    if host.architecture != "x86_64" or (host.system == "Linux" and "avx2" not in host.cpu_features):
        return None
    if backend == "cuda":
        cuda = _nearest_cuda(host.cuda, _LLAMA_CUDAS) if host.cuda else None
        return f"cu{cuda[0]}{cuda[1]}" if cuda else None
    return None if host.system == "Darwin" else "cpu"


def _jetson_index(host: Host) -> str | None:
    if not (host.jetson and host.cuda):
        return None
    wheels = os.environ.get("EDGE_HERON_JETSON_WHEELS") or _JETSON_WHEELS
    major, minor = _nearest_cuda(host.cuda, _JETSON_CUDAS) or host.cuda
    return f"{wheels}/{'jp6' if major == 12 else 'sbsa'}/cu{major}{minor}"


def _nearest_cuda(cuda: tuple[int, int], offered: tuple[tuple[int, int], ...]) -> tuple[int, int] | None:
    """A build runs on the CUDA that it was made with, and on later ones of the same major version."""
    return max((each for each in offered if each[0] == cuda[0] and each <= cuda), default=None)


def _gpu_onnxruntime(host: Host) -> str | None:
    if host.cuda is None:
        return None
    if host.jetson:  # its index has builds of its own for each CUDA, under earlier numbers than PyPI's
        return "onnxruntime-gpu>=1.18," + ("<1.27" if host.cuda < (13, 0) else "<2")
    versions = _GPU_ONNXRUNTIMES.get(host.cuda[0])
    return f"onnxruntime-gpu{versions}" if versions else None
