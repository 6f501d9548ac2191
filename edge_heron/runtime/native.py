"""Calling into llama.cpp safely: its log stays off the terminal, and Ctrl-C is never swallowed."""

import ctypes
import functools
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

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


@functools.cache
def ggml() -> ctypes.CDLL:
    """The few ggml functions that llama-cpp-python does not wrap."""
    # Beside the libllama in use, which LLAMA_CPP_LIB_PATH may have moved.
    library: ctypes.CDLL = load_shared_library("ggml-base", Path(llama_cpp.llama_cpp._base_path))
    pointer, size = ctypes.c_void_p, ctypes.c_size_t
    for name, result, arguments in (
        ("ggml_op_desc", ctypes.c_char_p, [pointer]),
        ("ggml_get_name", ctypes.c_char_p, [pointer]),
        ("ggml_nbytes", size, [pointer]),
        ("ggml_is_contiguous", ctypes.c_bool, [pointer]),
        ("ggml_backend_tensor_get", None, [pointer, pointer, size, size]),
        ("ggml_backend_tensor_set", None, [pointer, pointer, size, size]),
    ):
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library
