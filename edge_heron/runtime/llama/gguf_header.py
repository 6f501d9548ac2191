"""What a GGUF file's header says of the memory that it will need, read before any weights are."""

import ctypes
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from edge_heron.runtime.llama.native import GgufInitParams, ggml, native_call
from edge_heron_models.errors import EdgeHeronError

_UINT32 = 4  # gguf_type


@dataclass(frozen=True)
class DecoderShape:
    weight_bytes: int
    cell_bytes: int
    """The keys and values of one token, in f16."""
    main_type: str
    """The tensor type that holds the most bytes, such as Q4_K."""


def read_shape(parts: Sequence[Path]) -> DecoderShape:
    library, sizes, numbers = ggml(), Counter[str](), {}
    for path in parts:
        with native_call() as call:
            header = library.gguf_init_from_file(os.fsencode(path), GgufInitParams(True, ctypes.c_void_p()))
        if not header:
            raise EdgeHeronError(f"llama.cpp cannot load {path}: {call.cause()}")
        for index in range(library.gguf_get_n_tensors(header)):
            kind = library.ggml_type_name(library.gguf_get_tensor_type(header, index)).decode().upper()
            sizes[kind] += library.gguf_get_tensor_size(header, index)
        for index in range(library.gguf_get_n_kv(header)):
            if library.gguf_get_kv_type(header, index) == _UINT32:
                key = library.gguf_get_key(header, index).decode(errors="replace").partition(".")[2]
                numbers[key] = library.gguf_get_val_u32(header, index)
        library.gguf_free(header)
    # A count that varies by layer is not read, which errs on the large side.
    heads = numbers.get("attention.head_count") or 1
    head_size = numbers.get("attention.key_length") or numbers.get("embedding_length", 0) // heads
    width = head_size * numbers.get("attention.head_count_kv", heads)
    main_type = max(sizes, key=sizes.__getitem__, default="")
    return DecoderShape(sum(sizes.values()), max(1, 4 * width * numbers.get("block_count", 0)), main_type)
