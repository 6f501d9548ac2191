"""What a GGUF file's header says, read before any weights are."""

import ctypes
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import llama_cpp

from edge_heron.runtime.llama.native import GgufInitParams, ggml, native_call
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.precisions import UNQUANTIZED

NOTE_PREFIX = "edge_heron."
_UINT32, _STRING, _ARRAY = 4, 8, 9  # gguf_type
_FILE_TYPES = {
    code: name.removeprefix("LLAMA_FTYPE_MOSTLY_")
    for name, code in vars(llama_cpp).items()
    if name.startswith("LLAMA_FTYPE_MOSTLY_")
}
_DIMENSIONS = ("block_count", "embedding_length", "feed_forward_length", "attention.head_count", "vocab_size")


@dataclass(frozen=True)
class Header:
    weight_bytes: int
    cell_bytes: int
    """The keys and values of one token, in f16."""
    main_type: str
    """The tensor type that holds the most bytes, such as Q4_K."""
    file_type: str
    """The quantization that the file states, such as q4_k_m, or else its main type."""
    dimensions: tuple[int | None, ...]
    """These are the same in all quantizations of a model."""
    notes: dict[str, str]
    """What edge-heron wrote into a file that it quantized, without `NOTE_PREFIX`."""

    numbers: dict[str, int]
    texts: dict[str, str]
    """These two hold its other keys, each without its first word: `vision.patch_size`, `ggml.pre`."""

    @property
    def is_quantized(self) -> bool:
        return self.main_type.lower() not in UNQUANTIZED


def read_header(parts: Sequence[Path]) -> Header:
    library = ggml()
    sizes = Counter[str]()
    numbers = {}
    notes: dict[str, str] = {}
    texts: dict[str, str] = {}
    for path in parts:
        with native_call() as call:
            header = library.gguf_init_from_file(os.fsencode(path), GgufInitParams(True, ctypes.c_void_p()))
        if not header:
            raise EdgeHeronError(f"llama.cpp cannot load {path}: {call.cause()}")
        for index in range(library.gguf_get_n_tensors(header)):
            kind = library.ggml_type_name(library.gguf_get_tensor_type(header, index)).decode().upper()
            sizes[kind] += library.gguf_get_tensor_size(header, index)
        for index in range(library.gguf_get_n_kv(header)):
            key = library.gguf_get_key(header, index).decode(errors="replace")
            name = key.partition(".")[2]
            if library.gguf_get_kv_type(header, index) == _UINT32:
                numbers[name] = library.gguf_get_val_u32(header, index)
            elif key == "tokenizer.ggml.tokens" and library.gguf_get_kv_type(header, index) == _ARRAY:
                numbers["vocab_size"] = library.gguf_get_arr_n(header, index)
            elif library.gguf_get_kv_type(header, index) == _STRING:
                table = notes if key.startswith(NOTE_PREFIX) else texts
                table[name] = library.gguf_get_val_str(header, index).decode(errors="replace")
        library.gguf_free(header)
    # A count that varies by layer is not read, which errs on the large side.
    heads = numbers.get("attention.head_count") or 1
    head_size = numbers.get("attention.key_length") or numbers.get("embedding_length", 0) // heads
    width = head_size * numbers.get("attention.head_count_kv", heads)
    main_type = max(sizes, key=sizes.__getitem__, default="")
    cell_bytes = max(1, 4 * width * numbers.get("block_count", 0))
    file_type = _FILE_TYPES.get(numbers.get("file_type", -1), main_type).lower()
    dimensions = tuple(map(numbers.get, _DIMENSIONS))
    return Header(sum(sizes.values()), cell_bytes, main_type, file_type, dimensions, notes, numbers, texts)
