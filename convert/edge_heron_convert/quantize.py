"""Quantizing a GGUF file with llama.cpp.

It is one C call that takes minutes and cannot be stopped, so it runs in a child process, which can. This
module is also that process: it passes llama.cpp's log to its parent.
"""

import ctypes
import json
import os
import re
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

import llama_cpp
import numpy as np

from edge_heron.events import Listener, Progress
from edge_heron.runtime.arrays import Floats
from edge_heron.runtime.llama.gguf_header import NOTE_PREFIX
from edge_heron_models.errors import EdgeHeronError, one_line

_BUFFER_BYTES = 512 << 20
_NOTE_BYTES = 127


def save_importance(path: Path, importance: Mapping[str, Floats]) -> None:
    # No allow_pickle, which the stubs would like: before 2.2, NumPy saves it as one more array.
    np.savez(path, **importance)  # type: ignore[arg-type]


def quantize(
    source: Path,
    target: Path,
    quant: str,
    threads: int,
    on_event: Listener,
    importance: Mapping[str, Floats] | None = None,
    notes: Mapping[str, str] | None = None,
) -> None:
    """`notes` go into the new file's header."""
    texts = json.dumps({NOTE_PREFIX + name: text for name, text in (notes or {}).items()})
    command = [sys.executable, __file__, str(source), str(target), quant, str(threads), texts]
    matrix = target.with_suffix(".importance.npz")
    if importance:
        save_importance(matrix, importance)
        command.append(str(matrix))
    task, total, last = f"Quantizing to {quant}", 1, ""
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", errors="replace"
    ) as child:
        assert child.stdout is not None
        try:
            for line in child.stdout:
                last = line if line.strip() else last
                if counter := re.match(r"\[ *(\d+)/ *(\d+)\]", line):
                    total = int(counter[2])
                    on_event(Progress(task, int(counter[1]) - 1, total))
        except BaseException:
            child.kill()
            raise
    matrix.unlink(missing_ok=True)
    if child.returncode != 0:
        # C++ streams report a failed write without its errno.
        cause = "the write failed; is the disk full?" if "iostream" in last else one_line(last)
        if child.returncode < 0:
            cause = f"the process was ended by signal {-child.returncode}; is memory short?"
        raise EdgeHeronError(f"llama.cpp could not quantize to {target}: {cause}")
    on_event(Progress(task, total, total))


def _child(source: str, target: str, quant: str, threads: str, notes: str, matrix: str | None = None) -> int:
    def forward(level: int, text: bytes, _: object) -> None:
        try:
            os.write(1, text)
        except (OSError, KeyboardInterrupt):  # the parent is gone, or going
            os._exit(1)

    callback = llama_cpp.llama_log_callback(forward)
    llama_cpp.llama_log_set(callback, ctypes.c_void_p(0))
    llama_cpp.llama_backend_init()
    params = llama_cpp.llama_model_quantize_default_params()
    params.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{quant.upper()}")
    params.nthread = int(threads)
    params.max_buf_size = _BUFFER_BYTES
    columns = dict(np.load(matrix)) if matrix else {}
    entries = (llama_cpp.llama_model_imatrix_data * (len(columns) + 1))()  # the last stays null
    for entry, (name, values) in zip(entries, columns.items(), strict=False):
        entry.name, entry.size = name.encode(), len(values)
        entry.data = values.ctypes.data_as(ctypes.POINTER(ctypes.c_float))
    if columns:
        params.imatrix = ctypes.cast(entries, ctypes.POINTER(llama_cpp.llama_model_imatrix_data))
    texts = json.loads(notes)
    overrides = (llama_cpp.llama_model_kv_override * (len(texts) + 1))()  # the last stays empty
    for override, (key, text) in zip(overrides, texts.items(), strict=False):
        override.tag = llama_cpp.LLAMA_KV_OVERRIDE_TYPE_STR
        override.key = key.encode()
        override.value.val_str = text.encode()[:_NOTE_BYTES].decode(errors="ignore").encode()
    if texts:
        params.kv_overrides = ctypes.cast(overrides, ctypes.POINTER(llama_cpp.llama_model_kv_override))
    # On Windows, llama.cpp opens its output by a narrow path, which a Japanese user name does not survive.
    whole_source, output = Path(source).absolute(), Path(target)
    os.chdir(output.parent)
    names = os.fsencode(whole_source), os.fsencode(output.name)
    return int(llama_cpp.llama_model_quantize(*names, ctypes.byref(params)))


if __name__ == "__main__":
    sys.exit(_child(*sys.argv[1:]))
