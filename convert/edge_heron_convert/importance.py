"""An importance matrix from image-and-text activations: which of each weight's columns matter most.

llama.cpp's own tool reads text alone, and most of what this decoder reads is image.
"""

import hashlib
from collections.abc import Collection
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.device.hardware import Hardware
from edge_heron.events import Listener, Progress, run_to_end
from edge_heron.records.messages import question_about
from edge_heron.records.questions import Question, by_image
from edge_heron.runtime.arrays import Floats
from edge_heron.runtime.llama.native import Tensor, ggml
from edge_heron.runtime.model import LocalModel
from edge_heron.runtime.weights import Weights
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.manifest import Calibration

MOST_IMAGES = 16
UNCALIBRATED = ("f16", "q8_0")  # llama.cpp takes no importance matrix for these
_ANSWER_TOKENS = 32


@dataclass(frozen=True)
class CalibrationSet:
    benchmark: Benchmark
    images: dict[str, list[Question]]
    record: Calibration


def image_checksum(benchmark: Benchmark, name: str) -> str:
    return hashlib.sha256(benchmark.read_image(name)).hexdigest()


def calibration_set(benchmark: Benchmark, evaluated: Collection[str] = ()) -> CalibrationSet:
    """The benchmark's first images whose checksums are not among `evaluated`."""
    groups, checksums = by_image(benchmark.questions), dict[str, str]()
    for name in groups:
        if len(checksums) < MOST_IMAGES and (checksum := image_checksum(benchmark, name)) not in evaluated:
            checksums[name] = checksum
    if not checksums:
        raise EdgeHeronError(f"every image of {benchmark.name} is also evaluated; calibrate on other images")
    record = Calibration(benchmark=benchmark.name, images=tuple(sorted(checksums.values())))
    return CalibrationSet(benchmark, {name: groups[name] for name in checksums}, record)


def gather_importance(weights: Weights, chosen: CalibrationSet, on_event: Listener) -> dict[str, Floats]:
    """The mean square of each input column, by tensor, while the model prefills the images and answers."""
    squares = _Squares()
    model = LocalModel(weights, Hardware("cpu"), tiling=False, for_measuring=True, observer=squares.on_node)
    task = "Calibrating"
    steps = 2 * len(chosen.images)
    with closing(model):
        run_to_end(model.open())
        pictures = []
        for done, (name, questions) in enumerate(chosen.images.items()):
            on_event(Progress(task, done, steps))
            image = chosen.benchmark.open_image(name)
            group = model.group({q.id: question_about(image, q.text) for q in questions})
            pictures.append((replace(group, images=[]), run_to_end(model.encode_all(group))))
        model.free_encoder()
        for done, (group, encoded) in enumerate(pictures, len(pictures) + 1):
            requests = model.greedy_requests(group, _ANSWER_TOKENS)
            run_to_end(model.prefill(group, requests, encoded))
            for _ in model.generate(requests):
                continue
            on_event(Progress(task, done, steps))
    return squares.means()


class _Squares:
    def __init__(self) -> None:
        self._ggml = ggml()
        self._sums: dict[str, np.typing.NDArray[np.float64]] = {}
        self._rows: dict[str, int] = {}

    def on_node(self, node: int, ask: bool) -> bool:
        library = self._ggml
        if library.ggml_op_desc(node) != b"MUL_MAT":
            return not ask
        weights, inputs = Tensor.from_address(node).src[:2]
        name, size = library.ggml_get_name(weights).decode(), library.ggml_nbytes(inputs)
        if ask:
            is_matrix = name.endswith(".weight") and Tensor.from_address(weights).ne[2] == 1
            return bool(is_matrix and size and library.ggml_is_contiguous(inputs))
        rows = np.empty(size // 4, np.float32).reshape(-1, Tensor.from_address(inputs).ne[0])
        library.ggml_backend_tensor_get(inputs, rows.ctypes.data, 0, size)
        self._sums[name] = self._sums.get(name, 0) + np.square(rows, dtype=np.float64).sum(axis=0)
        self._rows[name] = self._rows.get(name, 0) + len(rows)
        return True

    def means(self) -> dict[str, Floats]:
        if not self._sums:
            raise EdgeHeronError(
                "calibration saw no activations; reinstall edge-heron to get its llama-cpp-python"
            )
        return {name: (total / self._rows[name]).astype(np.float32) for name, total in self._sums.items()}
