"""The language decoder, on llama.cpp: sequences that share one prefix and advance together."""

import ctypes
import os
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

import llama_cpp
import numpy as np

from edge_heron.device.hardware import Hardware
from edge_heron.device.memory import available_bytes
from edge_heron.runtime.arrays import Floats, Segment
from edge_heron.runtime.llama import kernels
from edge_heron.runtime.llama.devices import built_with, require_device
from edge_heron.runtime.llama.gguf_header import read_header
from edge_heron.runtime.llama.graph import GraphEdits
from edge_heron.runtime.llama.native import native_call
from edge_heron.runtime.llama.saved import SavedSequence
from edge_heron.runtime.llama.xpos import XPosHook
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.spec import XPos

MAX_SEQUENCES = 8
PREFIX_SEQUENCE = MAX_SEQUENCES  # the id of the extra sequence that holds the shared prefix
MAX_LOGIT_ROWS = 32  # in one step: one for each sequence, and the rest for tokens that a schema forces
ANY_CELLS = 2**30
_CPU_CHUNK, _GPU_CHUNK = 128, 512  # tokens in one call; a caller can stop between calls
_NO_CELL_LISTS = "LLAMA_KV_ROWS_DISABLE"
_KEPT_TEXT_CELLS = 1024
_KEPT_LEAD_CELLS = 2048
_KEPT_PREFIX_CELLS = 4608  # Qwen-VL's largest image, and a system message


class ContextError(EdgeHeronError):
    """There was no room for a context of this size. A smaller one may still be made."""


class TokenInput(NamedTuple):
    token: int
    position: int
    sequence: int
    wants_logits: bool


class Mode(NamedTuple):
    """The default is the fastest. The others are for a backend that fails its self-test."""

    own_kernels: bool = True
    stepwise: bool = False


FASTEST = Mode()
PLAINEST = Mode(own_kernels=False, stepwise=True)


class Decoder:
    def __init__(
        self,
        path: Path,
        xpos: XPos | None,
        hardware: Hardware,
        keep_mapped: bool = False,
        max_cells: int = ANY_CELLS,
        observer: Callable[[int, bool], bool] | None = None,
        few_logits: bool = False,
        mode: Mode = FASTEST,
    ) -> None:
        """`keep_mapped` gives up weight repacking, which is faster on a CPU but needs the weights in RAM.

        `observer` is an evaluation callback, for every node but the rotary ones. `few_logits` promises that
        a read wants at most `MAX_LOGIT_ROWS` rows of logits, which spares the room for a row a token.
        """
        self._threads, self._max_cells, self._few_logits = hardware.thread_count(), max_cells, few_logits
        self._context: llama_cpp.llama_context_p | None = None
        self._context_cells = 0
        self.position = 0
        """Where the prefix ends. Some models give an image fewer positions than tokens."""
        self.prefix_cells = 0
        self.prefix_key: Hashable = None
        """The caller's name for the prefix, which it gives once all has been read."""
        self._lead: tuple[list[int], SavedSequence] | None = None
        """The text that began the last prefix, before its first image."""
        self._keeps_lead = observer is None  # an observer must be shown every token
        self.cells = 0
        """How many tokens the prefixes and the sequences may hold between them."""
        self.xpos_stretch = 1
        """Multiplies the positions that xPos is told of, so that a short probe acts as a long text."""
        use_gpu = require_device(hardware)
        may_use_own = mode.own_kernels and not (use_gpu or observer) and kernels.why_unavailable() is None
        own_products = may_use_own and read_header([path]).main_type in kernels.tensor_types()
        # They read the weights where they lie in the mapped file, so repacking would only cost memory.
        self.model, backend = _load(path, use_gpu, keep_mapped or own_products)
        self.backend: str = backend
        self.on_gpu = self.backend != "CPU"
        self.is_recurrent = has_recurrent_layers(self.model)
        self.chunk_tokens = self._usual_chunk = _GPU_CHUNK if self.on_gpu else _CPU_CHUNK
        self._vocabulary = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(self.model))
        hidden, heads = llama_cpp.llama_model_n_embd(self.model), llama_cpp.llama_model_n_head(self.model)
        layers = llama_cpp.llama_model_n_layer(self.model)
        own = kernels.Kernels() if own_products else None
        on_kernel_node = own.take if own else None
        self._hook: GraphEdits | XPosHook | None = None
        if xpos and xpos.in_graph:
            shape = (layers, hidden, hidden // heads, self.chunk_tokens)
            self._hook = GraphEdits(xpos, shape, mode.stepwise, on_kernel_node, observer)
        elif xpos:
            self._hook = XPosHook(xpos, layers, heads, hidden // heads, on_kernel_node, observer)
        self._helpers = {helper for helper in (own, self._hook) if helper}
        listener = self._hook or own
        self._callback = listener.callback if listener else None
        self._callback_state = own.state if own else None
        if observer and not self._hook:
            self._callback = llama_cpp.ggml_backend_sched_eval_callback(
                lambda node, ask, _: observer(node, ask)
            )
        self.kernels = kernels.name() if own else "llama.cpp"
        self._has_own_attention = own is not None
        self._hidden = hidden

    def close(self) -> None:
        with native_call():
            self._free_context()
            llama_cpp.llama_model_free(self.model)
            while self._helpers:
                self._helpers.pop().close()

    @property
    def context(self) -> llama_cpp.llama_context_p:
        """There is one from the first `reset` on."""
        assert self._context is not None
        return self._context

    def reset(self, prefix_cells: int, text_cells: int, at_once: int = 0) -> None:
        """Forget everything, and make room for a prefix, `at_once` of it in a single call, and for text."""
        chunk_tokens = max(self._usual_chunk, at_once)
        cells = min(prefix_cells + text_cells, self._max_cells)
        self.prefix_key = None
        self.prefix_cells = prefix_cells
        self.cells = cells
        if cells <= prefix_cells:
            raise EdgeHeronError(
                f"the image's {prefix_cells:,} tokens do not fit the memory; try `tiling=False`"
            )
        # The KV cache grows only as far as needed: at the 7B shape, a cell takes 512 KB.
        if cells > self._context_cells or chunk_tokens != self.chunk_tokens:
            self.chunk_tokens = chunk_tokens
            self._make_context(cells)
        llama_cpp.llama_memory_clear(self._memory(), False)
        self.position = 0

    def keep_prefix(self, key: Hashable, text_cells: int) -> bool:
        """Make room for text behind the prefix of this name. False where it must be read again."""
        if key != self.prefix_key:
            return False
        cells = min(self.prefix_cells + text_cells, self._max_cells)
        if cells > self._context_cells and not self._resize(cells):
            return False
        self.cells = cells
        return True

    def trim(self) -> None:
        """Free the room that a long text took. A prefix of the usual size stays for the next question."""
        cells = self.prefix_cells + _KEPT_TEXT_CELLS
        if self.prefix_key is None or self.prefix_cells > _KEPT_PREFIX_CELLS:
            wasteful = self._context_cells > _KEPT_TEXT_CELLS
        else:
            wasteful = self._context_cells >= cells + _KEPT_TEXT_CELLS and not self._resize(cells)
        if wasteful:
            self.release()

    def release(self) -> None:
        """Forget the prefix and all sequences, and free their memory until the next `reset`."""
        self.prefix_key = None
        with native_call():
            self._free_context()

    def _resize(self, cells: int) -> bool:
        """Move the prefix into a new context. False where it must be read again."""
        held_twice = self.prefix_cells + (len(self._lead[0]) if self._lead else 0)
        if max(cells, self._context_cells) + held_twice > self._max_cells:
            return False
        key = self.prefix_key
        self.prefix_key = None
        prefix = SavedSequence(self.context, PREFIX_SEQUENCE)
        self._make_context(cells)
        if not prefix.restore(self.context):
            return False
        self.prefix_key = key
        return True

    def prefill(self, prefix: Sequence[Segment], text_tokens: int) -> Iterator[int]:
        """Forget everything and read `prefix`, yielding the count of tokens read after each chunk.

        `text_tokens` is the most that the sequences of one batch could add between them.
        """
        self.reset(sum(len(segment) for segment in prefix), text_tokens)
        yield from self.extend_prefix(prefix)

    def replace_prefix(self, prefix_cells: int) -> None:
        """Begin another. Sequences that were forked from the old one keep it, so the caller counts both."""
        self.drop(PREFIX_SEQUENCE)
        self.prefix_key = None
        self.prefix_cells = prefix_cells
        self.position = 0

    def read_lead(self, tokens: list[int]) -> Iterator[int]:
        """Begin the prefix with the text before its first image, from a copy if it is the last one's."""
        assert self.position == 0
        if self._lead and self._lead[0] == tokens and self._lead[1].restore(self.context):
            self.position = len(tokens)
            yield self.position
            return
        self._lead = None
        yield from self.extend_prefix([tokens])
        room = min(_KEPT_LEAD_CELLS, self._max_cells - self._context_cells)
        if self._keeps_lead and 0 < len(tokens) <= room:
            saved = SavedSequence(self.context, PREFIX_SEQUENCE)
            # A copy lacks the cells that a sliding window has passed, and all photos must round alike.
            if not saved.restore(self.context):
                raise ContextError("llama.cpp cannot restore the text before the image; free some memory")
            self._lead = (tokens, saved)

    def extend_prefix(self, prefix: Sequence[Segment]) -> Iterator[int]:
        """Yields the position after each chunk."""
        for segment in prefix:
            for start in range(0, len(segment), self.chunk_tokens):
                chunk = segment[start : start + self.chunk_tokens]
                tokens = chunk if isinstance(chunk, list) else [0] * len(chunk)
                placed = enumerate(tokens, self.position)
                rows = [TokenInput(token, position, PREFIX_SEQUENCE, False) for position, token in placed]
                self._decode(rows, None if isinstance(chunk, list) else chunk)
                self.position += len(rows)
                yield self.position

    def fork(self, sequence: int) -> None:
        """Start a sequence from the prefix, which it shares without a copy."""
        llama_cpp.llama_memory_seq_cp(self._memory(), PREFIX_SEQUENCE, sequence, -1, -1)

    def drop(self, sequence: int) -> None:
        llama_cpp.llama_memory_seq_rm(self._memory(), sequence, -1, -1)

    def rewind(self, sequence: int, position: int) -> None:
        """Back to its prefix. Recurrent state cannot be cut short, so there it must be the present one."""
        if self.is_recurrent:
            self.drop(sequence)
            self.fork(sequence)
        else:
            llama_cpp.llama_memory_seq_rm(self._memory(), sequence, position, -1)

    def rows(self, sequence: int, tokens: Sequence[int], wanted: int) -> list[TokenInput]:
        """For these tokens to follow the prefix, with logits for the last `wanted` of them."""
        first = len(tokens) - wanted
        return [TokenInput(token, self.position + n, sequence, n >= first) for n, token in enumerate(tokens)]

    def read(self, rows: Sequence[TokenInput]) -> list[Floats]:
        """Returns the logits that were asked for, in order."""
        logits = []
        for start in range(0, len(rows), self.chunk_tokens):
            chunk = rows[start : start + self.chunk_tokens]
            self._decode(chunk, None)
            for index in (index for index, row in enumerate(chunk) if row.wants_logits):
                address = llama_cpp.llama_get_logits_ith(self.context, index)
                logits.append(np.ctypeslib.as_array(address, (self._vocabulary,)).copy())
        return logits

    def _decode(self, rows: Sequence[TokenInput], embeddings: Floats | None) -> None:
        assert 0 < len(rows) <= self.chunk_tokens
        batch = llama_cpp.llama_batch_init(len(rows), 0 if embeddings is None else self._hidden, 1)
        batch.n_tokens = len(rows)
        for index, row in enumerate(rows):
            if embeddings is None:
                batch.token[index] = row.token
            batch.pos[index] = row.position
            batch.n_seq_id[index] = 1
            batch.seq_id[index][0] = row.sequence
            batch.logits[index] = row.wants_logits
        if embeddings is not None:
            np.ctypeslib.as_array(batch.embd, (len(rows), self._hidden))[:] = embeddings
        with native_call() as call:
            if self._hook:
                self._hook.begin([row.position * self.xpos_stretch for row in rows], call)
            status = llama_cpp.llama_decode(self.context, batch)
            llama_cpp.llama_batch_free(batch)
        if status != 0:
            raise EdgeHeronError(f"llama.cpp failed to decode (status {status}): {call.cause()}")
        if self._hook:
            self._hook.finish()

    def _memory(self) -> llama_cpp.llama_memory_t:
        memory: llama_cpp.llama_memory_t | None = llama_cpp.llama_get_memory(self.context)
        assert memory is not None
        return memory

    def _make_context(self, cells: int) -> None:
        if self._lead and cells + len(self._lead[0]) > self._max_cells:
            self._lead = None
        params = llama_cpp.llama_context_default_params()
        params.n_ctx = max(cells, self.chunk_tokens)  # llama.cpp would shrink the batch to fit
        # Equal, so that llama.cpp never splits a batch and xPos knows the position of every row.
        params.n_batch = params.n_ubatch = self.chunk_tokens
        params.n_seq_max = MAX_SEQUENCES + 1
        params.n_outputs_max = MAX_LOGIT_ROWS if self._few_logits else 0
        params.kv_unified = True
        params.n_threads = params.n_threads_batch = self._threads
        params.offload_kqv = params.op_offload = self.on_gpu
        if self._has_own_attention:
            params.flash_attn_type = llama_cpp.LLAMA_FLASH_ATTN_TYPE_ENABLED
        elif not self.on_gpu:
            # llama.cpp's flash attention slows a step of several sequences on a CPU.
            params.flash_attn_type = llama_cpp.LLAMA_FLASH_ATTN_TYPE_DISABLED
        if self._callback:
            params.cb_eval, params.cb_eval_user_data = self._callback, self._callback_state
        with native_call() as call, _dense_masks() if self._has_own_attention else nullcontext():
            self._free_context()
            self._context = llama_cpp.llama_init_from_model(self.model, params)
        if self._context is None:
            raise ContextError(
                f"llama.cpp cannot make a context of {cells} tokens: {call.cause()}; "
                "free some memory or lower `max_new_tokens`"
            )
        self._context_cells = llama_cpp.llama_n_ctx(self._context)

    def _free_context(self) -> None:
        if self._context is not None:
            llama_cpp.llama_free(self._context)
        self._context, self._context_cells = None, 0


@contextmanager
def _dense_masks() -> Iterator[None]:
    """With one mask for all sequences, our attention reads their shared prefix once. No parameter says so."""
    was_set = _NO_CELL_LISTS in os.environ
    os.environ.setdefault(_NO_CELL_LISTS, "1")
    try:
        yield
    finally:
        if not was_set:
            os.environ.pop(_NO_CELL_LISTS, None)


def has_recurrent_layers(model: llama_cpp.llama_model_p) -> bool:
    return bool(llama_cpp.llama_model_is_hybrid(model) or llama_cpp.llama_model_is_recurrent(model))


def _load(path: Path, use_gpu: bool, keep_mapped: bool) -> tuple[llama_cpp.llama_model_p, str]:
    params = llama_cpp.llama_model_default_params()
    params.n_gpu_layers = -1 if use_gpu else 0
    # Repacking would hand the weights to llama.cpp's AMX code, which can crash: see docs/performance.md.
    params.use_extra_bufts = not built_with("AMX_INT8")
    if not use_gpu:
        # Repacked weights of a mapped file are resident twice, so either read the file or leave it mapped.
        fits = path.stat().st_size < 0.8 * available_bytes()
        params.use_extra_bufts &= fits and not keep_mapped
        params.load_mode = (
            llama_cpp.LLAMA_LOAD_MODE_NONE if params.use_extra_bufts else llama_cpp.LLAMA_LOAD_MODE_MMAP
        )
    with native_call() as call:

        def keep_loading(progress: float, _: ctypes.c_void_p) -> bool:
            return not call.interrupted

        params.progress_callback = llama_cpp.llama_progress_callback(keep_loading)
        model = llama_cpp.llama_model_load_from_file(os.fsencode(path), params)
    if model is None:
        raise EdgeHeronError(f"llama.cpp cannot load {path}: {call.cause()}")
    return model, backend_in_log("".join(call.log))


def backend_in_log(log: str) -> str:
    """Where the layers went, such as `CPU` or `CUDA0`. The C API has no call that tells."""
    devices = dict.fromkeys(re.findall(r"layer +\d+ assigned to device ([^\s,]+)", log))
    return "+".join(devices) or "unknown"
