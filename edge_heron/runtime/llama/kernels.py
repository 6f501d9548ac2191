"""Building and loading the C in avx2/. Where that cannot be done, llama.cpp's own kernels run."""

import ctypes
import functools
import hashlib
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import llama_cpp
from platformdirs import user_cache_path

from edge_heron.runtime.llama.devices import processors
from edge_heron.runtime.llama.native import NativeCall, ggml, native_call
from edge_heron.runtime.llama.xpos import query_scales, require_every_node
from edge_heron_models.errors import one_line
from edge_heron_models.spec import XPos

NAME = "avx2"
TENSOR_TYPES = ("Q4_K", "Q5_K", "Q6_K")
_SOURCE = Path(__file__).with_name("avx2") / "hook.c"
# No contraction: every compiler must round alike, and alike for one token as for four.
_FLAGS = ("-O2", "-mavx2", "-mfma", "-mf16c", "-ffp-contract=off", "-fno-strict-aliasing", "-shared", "-fPIC")


class Kernels:
    """One decoder's use of the library. With `xpos`, it stands in for `XPosHook` too."""

    def __init__(self, xpos: XPos | None = None, layers: int = 0) -> None:
        library = _load()
        assert isinstance(library, ctypes.CDLL)
        self._library, self._xpos, self._layers = library, xpos, layers
        self.state = library.kernels_open(xpos.rotary_dims if xpos else 0)
        if not self.state:
            raise MemoryError
        self.callback = ctypes.cast(library.kernels_on_node, llama_cpp.ggml_backend_sched_eval_callback)

    def close(self) -> None:
        self._library.kernels_close(self.state)

    def begin(self, positions: Sequence[int], call: NativeCall) -> None:
        if self._xpos:
            self._scales = query_scales(self._xpos, positions)
            self._library.kernels_begin(self.state, self._scales.ctypes.data, len(positions))

    def finish(self) -> None:
        if self._xpos:
            require_every_node(
                [self._library.kernels_rotations(self.state, kind) for kind in (0, 1)], self._layers
            )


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
    if "AMX_INT8 = 1" in features or any(processor.accelerator for processor in processors()):
        return "llama.cpp has AMX or a BLAS here"  # and a BLAS could not run a node that we had rewritten
    ctypes.CDLL(ggml()._name, ctypes.RTLD_GLOBAL)  # ours takes ggml's symbols from there
    headers = Path(llama_cpp.__file__).parents[1] / "include"
    sources = [*sorted(_SOURCE.parent.glob("*.[ch]")), headers / "ggml.h"]
    try:
        recipe = b"".join(map(Path.read_bytes, sources)) + repr(_FLAGS).encode()
        path = user_cache_path("edge-heron") / f"kernels-{hashlib.sha256(recipe).hexdigest()[:16]}.so"
        if not path.exists():
            _build(headers, path)
        library = ctypes.CDLL(str(path))
    except subprocess.CalledProcessError as error:
        return f"the C compiler failed: {one_line(error.stderr, 120)}"
    except OSError as error:
        return f"they cannot be built ({one_line(error, 120)})"
    library.kernels_open.restype = ctypes.c_void_p
    library.kernels_close.argtypes = [ctypes.c_void_p]
    library.kernels_begin.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int]
    library.kernels_rotations.argtypes = [ctypes.c_void_p, ctypes.c_int]
    return library


def _build(headers: Path, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:  # shards may all be first at once
        built = Path(scratch, path.name)
        compiler = shlex.split(os.environ.get("CC") or "cc")
        command = [*compiler, *_FLAGS, "-I", str(headers), str(_SOURCE), "-lm", "-o", str(built)]
        subprocess.run(command, check=True, capture_output=True, text=True, errors="replace")
        with built.open("rb") as file:
            os.fsync(file.fileno())
        built.replace(path)
