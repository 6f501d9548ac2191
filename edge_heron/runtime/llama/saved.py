"""Saving a sequence's keys, values and recurrent state, and putting them back."""

import ctypes

import llama_cpp

from edge_heron.runtime.llama.native import native_call


class SavedSequence:
    """A copy of what the decoder holds for one sequence. Any context of the same model can take it."""

    def __init__(self, context: llama_cpp.llama_context_p, sequence: int) -> None:
        self._sequence = sequence
        with native_call():
            size = llama_cpp.llama_state_seq_get_size(context, sequence)
            self._state = (ctypes.c_uint8 * size)()
            llama_cpp.llama_state_seq_get_data(context, self._state, size, sequence)

    def restore(self, context: llama_cpp.llama_context_p) -> bool:
        """In place of whatever that sequence holds. On failure, it holds nothing."""
        with native_call():
            size = llama_cpp.llama_state_seq_set_data(context, self._state, len(self._state), self._sequence)
        return bool(size)
