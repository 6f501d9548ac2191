"""Calling into llama.cpp safely: its log stays off the terminal, and Ctrl-C is never swallowed."""

import ctypes
import functools
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import llama_cpp
from llama_cpp._ctypes_extensions import load_shared_library

from edge_heron_models.errors import one_line

_ERROR_LEVEL = 4  # GGML_LOG_LEVEL_ERROR


@dataclass
class NativeCall:
    """What happened while control was inside llama.cpp."""

    interrupted: bool = False
    log: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def cause(self) -> str:
        return one_line(self.errors[0]) if self.errors else "llama.cpp gave no reason"


_current = threading.local()


@llama_cpp.llama_log_callback  # type: ignore[untyped-decorator]
def collect_log(level: int, text: bytes, _: object) -> None:
    call: NativeCall | None = getattr(_current, "call", None)
    if call is not None:
        line = text.decode(errors="replace")
        call.log.append(line)
        if level == _ERROR_LEVEL:
            call.errors.append(line)


@contextmanager
def native_call() -> Iterator[NativeCall]:
    """Hold back Ctrl-C until the block ends.

    Python runs signal handlers inside our callbacks, and ctypes discards what a callback raises. A
    callback can read `interrupted` and ask llama.cpp to stop early.
    """
    call = _current.call = NativeCall()
    previous = signal.getsignal(signal.SIGINT)
    hold = callable(previous) and threading.current_thread() is threading.main_thread()
    if hold:
        signal.signal(signal.SIGINT, lambda *_: setattr(call, "interrupted", True))
    try:
        _start()
        yield call
    finally:
        _current.call = None
        if hold:
            signal.signal(signal.SIGINT, previous)
        if call.interrupted and callable(previous):
            previous(signal.SIGINT, None)


@functools.cache
def _start() -> None:
    llama_cpp.llama_log_set(collect_log, ctypes.c_void_p(0))
    llama_cpp.llama_backend_init()


class GgufInitParams(ctypes.Structure):
    _fields_ = (("no_alloc", ctypes.c_bool), ("context", ctypes.c_void_p))


class GgmlInitParams(ctypes.Structure):
    _fields_ = (("size", ctypes.c_size_t), ("buffer", ctypes.c_void_p), ("no_alloc", ctypes.c_bool))


class Tensor(ctypes.Structure):
    """struct ggml_tensor, in the pinned llama.cpp. No call gives or changes a node's sources."""

    _fields_ = (
        ("type", ctypes.c_int),
        ("buffer", ctypes.c_void_p),
        ("ne", ctypes.c_int64 * 4),
        ("nb", ctypes.c_size_t * 4),
        ("op", ctypes.c_int),
        ("op_params", ctypes.c_int32 * 16),
        ("flags", ctypes.c_int32),
        ("src", ctypes.c_void_p * 10),
        ("view_src", ctypes.c_void_p),
        ("view_offs", ctypes.c_size_t),
        ("data", ctypes.c_void_p),
        ("name", ctypes.c_char * 64),
        ("extra", ctypes.c_void_p),
    )


_pointer, _size, _text, _index = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p, ctypes.c_int64
_SIGNATURES: dict[str, dict[str, tuple[Any, ...]]] = {  # the result, then the arguments
    "ggml": {"ggml_backend_dev_count": (_size,), "ggml_backend_dev_get": (_pointer, _size)},
    "ggml-base": {
        "ggml_init": (_pointer, GgmlInitParams),
        "ggml_free": (None, _pointer),
        "ggml_tensor_overhead": (_size,),
        "ggml_new_tensor_2d": (_pointer, _pointer, ctypes.c_int, _index, _index),
        "ggml_backend_alloc_ctx_tensors_from_buft": (_pointer, _pointer, _pointer),
        "ggml_backend_buffer_get_type": (_pointer, _pointer),
        "ggml_backend_buffer_is_host": (ctypes.c_bool, _pointer),
        "ggml_backend_buffer_free": (None, _pointer),
        "ggml_op_name": (_text, ctypes.c_int),
        "ggml_op_desc": (_text, _pointer),
        "ggml_get_name": (_text, _pointer),
        "ggml_nbytes": (_size, _pointer),
        "ggml_is_contiguous": (ctypes.c_bool, _pointer),
        "ggml_type_name": (_text, ctypes.c_int),
        "ggml_backend_tensor_get": (None, _pointer, _pointer, _size, _size),
        "ggml_backend_tensor_set": (None, _pointer, _pointer, _size, _size),
        "ggml_backend_dev_name": (_text, _pointer),
        "ggml_backend_dev_description": (_text, _pointer),
        "ggml_backend_dev_type": (ctypes.c_int, _pointer),
        "ggml_backend_dev_memory": (None, _pointer, _pointer, _pointer),
        "gguf_init_from_file": (_pointer, _text, GgufInitParams),
        "gguf_free": (None, _pointer),
        "gguf_get_n_kv": (_index, _pointer),
        "gguf_get_key": (_text, _pointer, _index),
        "gguf_get_kv_type": (ctypes.c_int, _pointer, _index),
        "gguf_get_val_u32": (ctypes.c_uint32, _pointer, _index),
        "gguf_get_val_str": (_text, _pointer, _index),
        "gguf_get_arr_n": (_size, _pointer, _index),
        "gguf_get_n_tensors": (_index, _pointer),
        "gguf_get_tensor_type": (ctypes.c_int, _pointer, _index),
        "gguf_get_tensor_size": (_size, _pointer, _index),
    },
}


@functools.cache
def ggml(name: str = "ggml-base") -> ctypes.CDLL:
    """The few ggml functions that llama-cpp-python does not wrap."""
    library: ctypes.CDLL
    if sys.platform == "win32":
        library = load_shared_library(name, Path(llama_cpp.llama_cpp._base_path))
    else:
        # Through libllama, which finds them in the very ggml that it uses: the wheel holds several copies.
        library = ctypes.CDLL(llama_cpp.llama_cpp._lib._name)
    for symbol, (result, *arguments) in _SIGNATURES[name].items():
        function = getattr(library, symbol)
        function.restype, function.argtypes = result, arguments
    return library
