"""The state that a model's recurrent layers keep, as Qwen3.5's and LFM2's do, whatever the context's size."""

import math
import os
import re
from pathlib import Path

import llama_cpp

from edge_heron.runtime.llama.decoder import MAX_SEQUENCES, has_recurrent_layers
from edge_heron.runtime.llama.native import native_call
from edge_heron_models.errors import EdgeHeronError

_STATES = MAX_SEQUENCES + 2  # with the prefix's, and the copy of it that resizing a context takes
_SIZE_IN_LOG = re.compile(r"llama_memory_recurrent: size = +([\d.]+) MiB")


def recurrent_state_bytes(path: Path) -> int:
    """From a dry run, which reads no weights, because each architecture has its own formula."""
    params = llama_cpp.llama_model_default_params()
    params.n_gpu_layers = 0
    params.use_extra_bufts = False
    params.load_mode = llama_cpp.LLAMA_LOAD_MODE_NONE
    params.no_alloc = True
    with native_call() as call:
        model = llama_cpp.llama_model_load_from_file(os.fsencode(path), params)
        if model is None:
            raise EdgeHeronError(f"llama.cpp cannot load {path}: {call.cause()}")
        if has_recurrent_layers(model):
            _rehearse_context(model)
        llama_cpp.llama_model_free(model)
    # The C API has no call that tells.
    one_state_mib = sum(map(float, _SIZE_IN_LOG.findall("".join(call.log))))
    return math.ceil(_STATES * one_state_mib * 2**20)


def _rehearse_context(model: llama_cpp.llama_model_p) -> None:
    """For one sequence only, because llama.cpp allocates the state even in a dry run."""
    params = llama_cpp.llama_context_default_params()
    params.n_ctx = params.n_batch = params.n_ubatch = 256
    params.n_seq_max = params.n_outputs_max = 1
    params.kv_unified = True
    params.offload_kqv = params.op_offload = False
    if (context := llama_cpp.llama_init_from_model(model, params)) is not None:
        llama_cpp.llama_free(context)
