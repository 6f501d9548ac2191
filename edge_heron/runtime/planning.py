"""Choosing settings that fit the memory, before anything is loaded."""

import math
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

import llama_cpp

from edge_heron.device.hardware import Hardware
from edge_heron.device.memory import available_bytes, cgroup_room_bytes, resident_bytes
from edge_heron.files.image_decoding import MAX_DECODED_PIXELS
from edge_heron.files.image_memory import DECODING_PIXEL_BYTES, PIXEL_BYTES
from edge_heron.runtime.llama.decoder import MAX_SEQUENCES, has_recurrent_layers
from edge_heron.runtime.llama.devices import processors, require_device
from edge_heron.runtime.llama.native import native_call
from edge_heron.runtime.scheduler import MAX_BATCH_TOKENS
from edge_heron.text.quantities import size_text
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.precisions import QUANTIZATIONS

PHOTO_BYTES = DECODING_PIXEL_BYTES * MAX_DECODED_PIXELS
"""The largest decoded photo, and the copy that decoding or scaling it takes."""
_CELL_STEP = 256  # llama.cpp rounds a context up to this
# Measured at the 7B shape: llama.cpp's work buffers and the logits.
_WORKING_BYTES = 130_000_000
_ENCODER_WORKING_BYTES = 200_000_000
_ENCODER_LOADING_FACTOR = 1.75  # for a moment, before the decoder is there
_GPU_CONTEXT_BYTES = 400_000_000  # not measured
_STATES = MAX_SEQUENCES + 3  # with the prefix's, its lead's, and the copy that resizing a context takes
_SIZE_IN_LOG = re.compile(r"llama_memory_recurrent: size = +([\d.]+) MiB")


class TooLargeError(EdgeHeronError):
    """No settings make this model fit."""

    shortfall = ""
    """The message without its remedy."""


@dataclass(frozen=True)
class Needs:
    decoder_bytes: int
    encoder_bytes: int
    cell_bytes: int
    image_cells: int
    answer_cells: int
    """The longest prompt with its longest answer."""
    separable: bool = True
    """Whether the encoder can be freed before the decoder loads."""
    state_bytes: int = 0
    """What recurrent layers keep for all sequences, however short."""
    held_photo_bytes: int = 0
    """The current question's photos, which stay in memory even when the encoder is freed."""


@dataclass(frozen=True)
class Plan:
    take_turns: bool
    """Images are encoded first, and the encoder is freed before the decoder loads."""
    max_cells: int
    """The most tokens that the KV cache may hold."""
    peak_bytes: int


@dataclass(frozen=True)
class Allowance:
    total_bytes: int
    used_bytes: int
    """What is spoken for before any weights."""
    source: str


def allowance(hardware: Hardware) -> Allowance:
    """`max_memory` is believed, up to a hard limit: a system may count less as free than it can give."""
    on_gpu = require_device(hardware)
    overhead = _GPU_CONTEXT_BYTES if on_gpu else 0
    if on_gpu and (discrete := sum(p.free_bytes for p in processors() if p.own_memory)):
        total, used, source = discrete, overhead, "free on the GPU"
        limit: int | None = discrete
    else:
        resident, room = resident_bytes(), cgroup_room_bytes()
        total, used, source = resident + available_bytes(), resident + overhead, "free"
        limit = None if room is None else resident + room
    if hardware.max_memory is not None and (limit is None or hardware.max_memory <= limit):
        total, source = hardware.max_memory, "allowed by `max_memory`"
    return Allowance(total, used, source)


def fit(needs: Needs, allowed: Allowance) -> Plan | None:
    """The fastest plan that fits, if any does."""
    for take_turns in (False, True) if needs.separable else (False,):
        fixed, cells = _fixed_bytes(needs, allowed, take_turns), _cells(needs, allowed, take_turns)
        roomy = _rounded(needs.image_cells + max(MAX_BATCH_TOKENS, needs.answer_cells))
        # Taking turns costs no speed and a small cache can, so the encoder gives way first.
        least = _rounded(needs.image_cells + needs.answer_cells)
        enough = roomy if needs.separable and not take_turns else least
        peak = max(fixed + min(cells, roomy) * needs.cell_bytes, _loading_bytes(needs, allowed))
        if cells >= enough and peak <= allowed.total_bytes:
            return Plan(take_turns, cells, peak)
    return None


def most_cells(needs: Needs, allowed: Allowance) -> int:
    """How many tokens the KV cache can hold under any plan."""
    return max(0, _cells(needs, allowed, needs.separable))


def least_bytes(needs: Needs, allowed: Allowance) -> int:
    cache = _rounded(needs.image_cells + needs.answer_cells) * needs.cell_bytes
    return max(_fixed_bytes(needs, allowed, needs.separable) + cache, _loading_bytes(needs, allowed))


def require_fit(label: str, needs: Needs, quant: str | None, allowed: Allowance) -> Plan:
    if plan := fit(needs, allowed):
        return plan
    remedy = "use a smaller model or quantization" if quant is None else "no quantization of it would fit"
    for name in QUANTIZATIONS if quant in QUANTIZATIONS else ():
        ratio = QUANTIZATIONS[name].bits_per_weight / QUANTIZATIONS[str(quant)].bits_per_weight
        if fit(replace(needs, decoder_bytes=round(needs.decoder_bytes * ratio)), allowed):
            remedy = f"convert it with `quant='{name}'`, which would fit"
            break
    override = "; or free some, or pass `max_memory` to try anyway" if allowed.source == "free" else ""
    shortfall = (
        f"{label} needs {size_text(least_bytes(needs, allowed))} of memory, and "
        f"{size_text(allowed.total_bytes)} is {allowed.source}"
    )
    error = TooLargeError(f"{shortfall}; {remedy}{override}")
    error.shortfall = shortfall
    raise error


def _encoding_bytes(needs: Needs, least_photo_bytes: int = 0) -> int:
    photo_bytes = max(least_photo_bytes, needs.held_photo_bytes * DECODING_PIXEL_BYTES // PIXEL_BYTES)
    return needs.encoder_bytes + min(_ENCODER_WORKING_BYTES, needs.encoder_bytes) + photo_bytes


def _loading_bytes(needs: Needs, allowed: Allowance) -> int:
    """Before the decoder is there."""
    loading = round(needs.encoder_bytes * _ENCODER_LOADING_FACTOR) + needs.held_photo_bytes
    return allowed.used_bytes + max(loading, _encoding_bytes(needs))


def _fixed_bytes(needs: Needs, allowed: Allowance, take_turns: bool) -> int:
    return (
        allowed.used_bytes
        + needs.decoder_bytes
        + _WORKING_BYTES
        + needs.state_bytes
        + (needs.held_photo_bytes if take_turns else _encoding_bytes(needs, PHOTO_BYTES))
    )


def _cells(needs: Needs, allowed: Allowance, take_turns: bool) -> int:
    free = allowed.total_bytes - _fixed_bytes(needs, allowed, take_turns)
    return free // needs.cell_bytes // _CELL_STEP * _CELL_STEP


def _rounded(cells: int) -> int:
    return -(-cells // _CELL_STEP) * _CELL_STEP


def recurrent_state_bytes(path: Path) -> int:
    """What layers such as Qwen3.5's and LFM2's keep. A dry run tells, since each has its own formula."""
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
