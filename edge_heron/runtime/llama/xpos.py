"""xPos's scales, and how bundle format 1 applies them through the host. See docs/heron-git.md."""

from collections.abc import Callable, Sequence

import llama_cpp
import numpy as np

from edge_heron.runtime.arrays import Floats
from edge_heron.runtime.llama.native import NativeCall, ggml
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.spec import XPos

# Any centre gives the same attention scores. One among the positions in use keeps cached keys near their
# natural size, which a low-precision cache rounds best.
_CENTRE = 400


def query_scales(xpos: XPos, positions: Sequence[int]) -> Floats:
    """[positions, rotary_dims]. Keys are divided by what queries are multiplied by."""
    dims = xpos.rotary_dims
    zeta = (np.arange(0, dims, 2) + 0.4 * dims) / (1.4 * dims)
    power = (np.array(positions, np.float64)[:, None] - _CENTRE) / xpos.scale_base
    return np.tile(zeta**power, 2).astype(np.float32)  # NeoX pairs dimension i with i + dims / 2


def mismatch(detail: str) -> EdgeHeronError:
    return EdgeHeronError(
        f"xPos cannot be applied with llama-cpp-python {llama_cpp.__version__}: {detail}; "
        "reinstall edge-heron to get the version that it requires"
    )


class XPosHook:
    """Scales the output of every ROPE node, and proves after each decode that it did."""

    def __init__(
        self,
        xpos: XPos,
        layers: int,
        heads: int,
        head_size: int,
        on_kernel_node: Callable[[int], object] | None = None,
        observer: Callable[[int, bool], bool] | None = None,
    ) -> None:
        self._xpos = xpos
        self._on_kernel_node = on_kernel_node
        self._observer = observer
        self._layers = layers
        self._row_shape = (heads, head_size)
        self._ggml = ggml()
        self.callback = llama_cpp.ggml_backend_sched_eval_callback(self._on_node)
        self.begin([], NativeCall())

    def close(self) -> None:
        """It holds nothing outside Python."""

    def begin(self, positions: Sequence[int], call: NativeCall) -> None:
        """Announce the rows of the next decode, which llama.cpp must not need to split."""
        scales = query_scales(self._xpos, positions)[:, None, :]
        self._scales: dict[bytes, Floats] = {b"Q": scales, b"K": np.reciprocal(scales)}
        self._rows = np.empty((len(positions), *self._row_shape), np.float32)
        self._seen = {b"Q": 0, b"K": 0}
        self._call = call
        self._error: BaseException | None = None

    def finish(self) -> None:
        """A node that was missed would give fluent, wrong answers, so it is an error."""
        if self._error is not None:
            raise self._error
        if set(self._seen.values()) != {self._layers}:
            raise mismatch(f"it reached {sum(self._seen.values())} of {2 * self._layers} rotary nodes")

    def _on_node(self, tensor: int, ask: bool, _: object) -> bool:
        try:
            operation = self._ggml.ggml_op_desc(tensor)
            if ask and self._on_kernel_node and operation in (b"MUL_MAT", b"FLASH_ATTN_EXT"):
                self._on_kernel_node(tensor)
            if operation != b"ROPE":
                return self._observer is not None and self._observer(tensor, ask)
            if ask:
                return True
            if self._call.interrupted or self._error is not None:
                return False  # abandons the rest of the graph
            self._scale(tensor)
        except BaseException as error:  # ctypes would print it and carry on
            self._error = error
            return False
        return True

    def _scale(self, tensor: int) -> None:
        library, rows = self._ggml, self._rows
        name = library.ggml_get_name(tensor)
        kind = name[:1]
        fits = library.ggml_nbytes(tensor) == rows.nbytes and library.ggml_is_contiguous(tensor)
        if kind not in self._scales or not fits:
            raise mismatch(f"the rotary node {name.decode()} has an unexpected name or shape")
        library.ggml_backend_tensor_get(tensor, rows.ctypes.data, 0, rows.nbytes)
        rows[:, :, : self._xpos.rotary_dims] *= self._scales[kind]
        library.ggml_backend_tensor_set(tensor, rows.ctypes.data, 0, rows.nbytes)
        self._seen[kind] += 1
