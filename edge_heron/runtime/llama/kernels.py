"""Building and loading the C in x86/. Where that cannot be done, llama.cpp's own kernels run."""

import ctypes
import functools
import hashlib
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import llama_cpp
from platformdirs import user_cache_path

from edge_heron.runtime.arrays import Floats
from edge_heron.runtime.llama.devices import built_with, processors
from edge_heron.runtime.llama.native import ggml
from edge_heron_models.errors import one_line

VARIANTS = {  # the fastest first: what Linux must list of the processor, and the compiler's flags
    "avx512-vnni": (
        ("avx512_vnni", "avx512bw", "avx512dq"),
        ("-mavx512vnni", "-mavx512bw", "-mavx512dq", "-DLANES=16", "-DVNNI"),
    ),
    "avx-vnni": (("avx_vnni",), ("-mavxvnni", "-DVNNI")),
    "avx2": (("avx2",), ()),
}
_SOURCE = Path(__file__).with_name("x86") / "hook.c"
# No contraction: every compiler must round alike, and alike for one token as for four.
_FLAGS = ("-O2", "-mavx2", "-mfma", "-mf16c", "-ffp-contract=off", "-fno-strict-aliasing", "-shared", "-fPIC")


class Kernels:
    """One decoder's or encoder's use of the library."""

    def __init__(self) -> None:
        library = _library()
        assert isinstance(library, ctypes.CDLL)
        self._library = library
        self.state = library.kernels_open()
        if not self.state:
            raise MemoryError
        self.callback = ctypes.cast(library.kernels_on_node, llama_cpp.ggml_backend_sched_eval_callback)

    def close(self) -> None:
        self._library.kernels_close(self.state)

    def release_work_memory(self) -> None:
        """Right after a graph has run and its result is copied: give back the pages that it worked in."""
        self._library.kernels_release(self.state)

    def discard(self, values: Floats) -> None:
        """Give back the pages of a library's buffer, whose contents nobody needs any more."""
        self._library.kernels_discard(values.ctypes.data, values.nbytes)

    def take(self, node: int) -> None:
        """For a caller that has the evaluation callback for itself."""
        self._library.kernels_take(node, self.state)


def why_unavailable() -> str | None:
    library = _library()
    return library if isinstance(library, str) else None


def name() -> str:
    """The fastest variant that the processor and the compiler know, unless EDGE_HERON_KERNELS names one."""
    wanted, flags = os.environ.get("EDGE_HERON_KERNELS"), _processor_flags()
    usable = [variant for variant, (needs, _) in VARIANTS.items() if flags.issuperset(needs)]
    if wanted in usable:
        return wanted
    return next((variant for variant in usable if not isinstance(_load(variant), str)), "avx2")


def tensor_types() -> tuple[str, ...]:
    """Those that ours multiply faster than llama.cpp does."""
    return ("Q4_K", "Q5_K", "Q6_K", "Q8_0")


def _library() -> ctypes.CDLL | str:
    return "EDGE_HERON_KERNELS is 0" if os.environ.get("EDGE_HERON_KERNELS") == "0" else _load(name())


@functools.cache
def _processor_flags() -> frozenset[str]:
    info = Path("/proc/cpuinfo")
    found = re.search(r"^flags\s*:(.*)", info.read_text(), re.MULTILINE) if info.exists() else None
    return frozenset(found[1].split() if found else ())


@functools.cache
def _load(variant: str) -> ctypes.CDLL | str:
    if sys.platform != "linux" or not built_with("AVX2", "FMA", "F16C"):
        return "they are for Linux on AVX2"
    if any(processor.accelerator for processor in processors()):
        return "llama.cpp has a BLAS here"  # which could not run a node that we had rewritten
    flags = (*_FLAGS, *VARIANTS[variant][1])
    ctypes.CDLL(ggml()._name, ctypes.RTLD_GLOBAL)  # ours takes ggml's symbols from there
    headers = Path(llama_cpp.__file__).parents[1] / "include"
    sources = [*sorted(_SOURCE.parent.glob("*.[ch]")), headers / "ggml.h", headers / "ggml-backend.h"]
    try:
        recipe = b"".join(map(Path.read_bytes, sources)) + repr(flags).encode()
        path = user_cache_path("edge-heron") / f"kernels-{hashlib.sha256(recipe).hexdigest()[:16]}.so"
        if not path.exists():
            _build(flags, headers, path)
        library = ctypes.CDLL(str(path))
    except subprocess.CalledProcessError as error:
        return f"the C compiler failed: {one_line(error.stderr, 120)}"
    except OSError as error:
        return f"they cannot be built ({one_line(error, 120)})"
    library.kernels_open.restype = ctypes.c_void_p
    library.kernels_on_node.argtypes = [ctypes.c_void_p, ctypes.c_bool, ctypes.c_void_p]
    library.kernels_take.argtypes = [ctypes.c_void_p, ctypes.c_void_p]
    library.kernels_release.argtypes = [ctypes.c_void_p]
    library.kernels_discard.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
    library.kernels_close.argtypes = [ctypes.c_void_p]
    return library


def _build(flags: Sequence[str], headers: Path, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:  # shards may all be first at once
        built = Path(scratch, path.name)
        compiler = shlex.split(os.environ.get("CC") or "cc")
        command = [*compiler, *flags, "-I", str(headers), str(_SOURCE), "-lm", "-o", str(built)]
        subprocess.run(command, check=True, capture_output=True, text=True, errors="replace")
        with built.open("rb") as file:
            os.fsync(file.fileno())
        built.replace(path)
