"""xPos and Heron-GIT's two norms, as edits to llama.cpp's `stablelm` graph. See docs/heron-git.md.

The evaluation callback is shown every node before any runs. The edited nodes are stock ggml operations, so
the device that holds a layer computes them. llama.cpp reuses a graph, so each edit may be made twice.
"""

import ctypes
import itertools
from collections import Counter
from collections.abc import Callable, Sequence

import llama_cpp
import numpy as np

from edge_heron.runtime.arrays import Floats
from edge_heron.runtime.llama.native import GgmlInitParams, NativeCall, Tensor, ggml
from edge_heron.runtime.llama.xpos import mismatch, query_scales
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.spec import XPos

Observer = Callable[[int, bool], bool]
_F32, _OUTPUT_FLAG = 0, 2
_NORM, _QUERY, _KEY, _VALUE = b"norm-", b"Qcur-", b"Kcur-", b"Vcur-"  # and then the layer's number
_Stem = ctypes.c_char * len(_NORM)
_NAME_AT, _OP_AT = Tensor.name.offset, Tensor.op.offset


class _Room:
    """Three tensors on one device: a layer's plain norm, and the scales of its queries and its keys."""

    def __init__(self, buffer_type: int, hidden: int, head_size: int, tokens: int) -> None:
        library = ggml()
        self._context = library.ggml_init(GgmlInitParams(3 * library.ggml_tensor_overhead(), None, True))
        self.norm, *scales = (
            library.ggml_new_tensor_2d(self._context, _F32, width, tokens)
            for width in (hidden, head_size, head_size)
        )
        self.scales, self.filled = dict(zip((_QUERY, _KEY), scales, strict=True)), False
        self._buffer = library.ggml_backend_alloc_ctx_tensors_from_buft(self._context, buffer_type)
        if not self._buffer:
            self.close()
            raise EdgeHeronError("the device is out of memory; free some, or lower `max_memory`")

    def fill(self, queries: Floats) -> None:
        """[tokens, head_size]. The multiplication repeats a row over the heads."""
        for address, rows in zip(self.scales.values(), (queries, np.reciprocal(queries)), strict=True):
            tensor = Tensor.from_address(address)
            tensor.ne[1], tensor.nb[2], tensor.nb[3] = len(rows), rows.nbytes, rows.nbytes
            ggml().ggml_backend_tensor_set(address, rows.ctypes.data, 0, rows.nbytes)
        self.filled = True

    def close(self) -> None:
        ggml().ggml_backend_buffer_free(self._buffer)
        ggml().ggml_free(self._context)


class GraphEdits:
    def __init__(
        self,
        xpos: XPos,
        shape: tuple[int, int, int, int],
        stepwise: bool = False,
        on_kernel_node: Callable[[int], object] | None = None,
        observer: Observer | None = None,
    ) -> None:
        """`shape` is the layers, the hidden size, a head's size, and the most tokens in one decode.

        `stepwise` stops the graph at each edited node, so that no backend can fuse or reorder across it.
        """
        self._xpos, (self._layers, *self._sizes) = xpos, shape
        self._stepwise, self._on_kernel_node, self._observer = stepwise, on_kernel_node, observer
        self._norm, self._add, self._mul, self._product, custom = map(
            _op, ("NORM", "ADD", "MUL", "MUL_MAT", "MAP_CUSTOM2")
        )
        self._edits: dict[tuple[int, bytes], Callable[[Tensor, bytes], None]] = {
            (self._norm, _NORM): self._keep_norm,
            **{(op, s): self._read_norm for op in (self._product, custom) for s in (_QUERY, _KEY, _VALUE)},
            **{(op, s): self._scale for op in (self._add, self._mul) for s in (_QUERY, _KEY)},
        }
        self._kernel_ops = (self._product, _op("FLASH_ATTN_EXT"))
        self._ops = {*(op for op, _ in self._edits), *self._kernel_ops}
        self._rooms: dict[int, _Room] = {}
        self.callback = llama_cpp.ggml_backend_sched_eval_callback(self._on_node)
        self.begin([], NativeCall())

    def close(self) -> None:
        while self._rooms:
            self._rooms.popitem()[1].close()

    def begin(self, positions: Sequence[int], call: NativeCall) -> None:
        """Announce the rows of the next decode, which llama.cpp must not need to split."""
        self._rows = np.ones((len(positions), self._sizes[1]), np.float32)
        self._rows[:, : self._xpos.rotary_dims] = query_scales(self._xpos, positions)
        for room in self._rooms.values():
            room.filled = False
        self._made, self._plain_norm = Counter[tuple[object, bytes]](), Tensor()
        self._error: BaseException | None = None

    def finish(self) -> None:
        """An edit that was missed would give fluent, wrong answers, so it is an error."""
        if self._error is not None:
            raise self._error
        if list(self._made.values()) != [self._layers] * 6:
            raise mismatch(f"it made {self._made.total()} of {6 * self._layers} edits to the graph")

    def _on_node(self, address: int, ask: bool, _: object) -> bool:
        """It runs a thousand times in a step, so most nodes leave at the first test."""
        try:
            if ask and (op := ctypes.c_int.from_address(address + _OP_AT).value) in self._ops:
                stem = _Stem.from_address(address + _NAME_AT).raw
                if edit := self._edits.get((op, stem)):
                    edit(Tensor.from_address(address), stem)
                    self._made[edit, stem] += 1
                if self._on_kernel_node and op in self._kernel_ops:
                    self._on_kernel_node(address)
                if edit and self._stepwise:
                    return True
            return self._observer(address, ask) if self._observer else not ask
        except BaseException as error:  # ctypes would print it and carry on
            self._error = self._error or error
            return False

    def _keep_norm(self, node: Tensor, _: bytes) -> None:
        """In a place of its own, where γ and β do not overwrite it."""
        if tuple(node.ne) != (self._sizes[0], len(self._rows), 1, 1):
            raise mismatch(f"the node {node.name.decode()} has an unexpected shape")
        place = Tensor.from_address(self._room(node).norm)
        node.data, node.buffer, node.extra = place.data, place.buffer, place.extra
        node.flags |= _OUTPUT_FLAG  # which keeps a backend from fusing it away
        self._plain_norm = node

    def _read_norm(self, node: Tensor, stem: bytes) -> None:
        norm = self._plain_norm
        if node.name.removeprefix(stem) != norm.name.removeprefix(_NORM) or not _same_memory(node, norm):
            raise mismatch(f"the node {node.name.decode()} is not beside its layer's norm")
        node.src[1] = ctypes.addressof(norm)

    def _scale(self, node: Tensor, stem: bytes) -> None:
        """In place of a bias of zeros. The scale commutes with the rotation that follows."""
        room = self._room(node)
        if not room.filled:
            room.fill(self._rows)
        node.op, node.src[1] = self._mul, room.scales[stem]

    def _room(self, node: Tensor) -> _Room:
        if (kind := ggml().ggml_backend_buffer_get_type(node.buffer)) not in self._rooms:
            self._rooms[kind] = _Room(kind, *self._sizes)
        return self._rooms[kind]


def _op(name: str) -> int:
    return next(code for code in itertools.count() if ggml().ggml_op_name(code) == name.encode())


def _same_memory(*nodes: Tensor) -> bool:
    kinds = {ggml().ggml_backend_buffer_get_type(node.buffer) for node in nodes}
    return len(kinds) == 1 or all(ggml().ggml_backend_buffer_is_host(node.buffer) for node in nodes)
