"""Building and loading kquant_avx2.c. Where that cannot be done, llama.cpp's own kernels run."""

import ctypes
import functools
import hashlib
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import llama_cpp
from platformdirs import user_cache_path

from edge_heron.runtime.native import ggml, native_call
from edge_heron_models.errors import one_line

NAME = "avx2"
TENSOR_TYPES = ("Q4_K", "Q5_K", "Q6_K")
_SOURCE = Path(__file__).with_name("kquant_avx2.c")
# No contraction: every compiler must round alike, and alike for one token as for four.
_FLAGS = ("-O2", "-mavx2", "-mfma", "-mf16c", "-ffp-contract=off", "-fno-strict-aliasing", "-shared", "-fPIC")


class Kernels:
    """One decoder's use of the library. `on_rope` is an evaluation callback for the rotary nodes, or None."""

    def __init__(self, on_rope: Any) -> None:
        library = _load()
        assert isinstance(library, ctypes.CDLL)
        self._library = library
        self.state = library.kquant_open(ctypes.cast(on_rope, ctypes.c_void_p))
        if not self.state:
            raise MemoryError
        self.callback = ctypes.cast(library.kquant_on_node, llama_cpp.ggml_backend_sched_eval_callback)

    def close(self) -> None:
        self._library.kquant_close(self.state)


def why_unavailable() -> str | None:
    if os.environ.get("EDGE_HERON_KERNELS") == "0":
        return "EDGE_HERON_KERNELS is 0"
    library = _load()
    return library if isinstance(library, str) else None


@functools.cache
def _load() -> ctypes.CDLL | str:
    with native_call():
        features = llama_cpp.llama_print_system_info().decode()
    if sys.platform != "linux" or not all(f"{name} = 1" in features for name in ("AVX2", "FMA", "F16C")):
        return "they are for Linux on AVX2"
    if "AMX_INT8 = 1" in features:
        return "llama.cpp has AMX here"
    ctypes.CDLL(ggml()._name, ctypes.RTLD_GLOBAL)  # ours takes ggml's symbols from there
    headers = Path(llama_cpp.__file__).parents[1] / "include"
    try:
        recipe = _SOURCE.read_bytes() + (headers / "ggml.h").read_bytes() + repr(_FLAGS).encode()
        path = user_cache_path("edge-heron") / f"kquant-{hashlib.sha256(recipe).hexdigest()[:16]}.so"
        if not path.exists():
            _build(headers, path)
        library = ctypes.CDLL(str(path))
    except subprocess.CalledProcessError as error:
        return f"the C compiler failed: {one_line(error.stderr, 120)}"
    except OSError as error:
        return f"they cannot be built ({one_line(error, 120)})"
    library.kquant_open.restype = ctypes.c_void_p
    library.kquant_open.argtypes = library.kquant_close.argtypes = [ctypes.c_void_p]
    return library


def _build(headers: Path, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:  # shards may all be first at once
        built = Path(scratch, path.name)
        compiler = shlex.split(os.environ.get("CC") or "cc")
        command = [*compiler, *_FLAGS, "-I", str(headers), str(_SOURCE), "-o", str(built)]
        subprocess.run(command, check=True, capture_output=True, text=True, errors="replace")
        with built.open("rb") as file:
            os.fsync(file.fileno())
        built.replace(path)
