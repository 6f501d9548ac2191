"""An importance matrix from image-and-text activations: which of each weight's columns matter most.

llama.cpp's own tool reads text alone, and most of what this decoder reads is image.
"""

import hashlib
from collections.abc import Collection
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.device.hardware import Hardware
from edge_heron.events import Listener, Progress
from edge_heron.records.answers import Decoding
from edge_heron.records.questions import Question, by_image
from edge_heron.runtime.arrays import Floats, Segment
from edge_heron.runtime.batching import Batch, text_tokens
from edge_heron.runtime.context_budget import ContextBudget
from edge_heron.runtime.families.lookup import open_frontend
from edge_heron.runtime.generation import generate, split_batches
from edge_heron.runtime.llama.decoder import Decoder
from edge_heron.runtime.llama.native import Tensor, ggml
from edge_heron.runtime.vision.encoder import Encoder
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.families import ModelSpec
from edge_heron_models.manifest import ENCODER_FILE, Calibration

MOST_IMAGES = 16
UNCALIBRATED = ("f16", "q8_0")  # llama.cpp takes no importance matrix for these
_DECODING = Decoding(max_new_tokens=32)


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


def gather_importance(
    folder: Path, decoder_path: Path, spec: ModelSpec, chosen: CalibrationSet, on_event: Listener
) -> dict[str, Floats]:
    """The mean square of each input column, by tensor, while the model reads the images and answers."""
    frontend, hardware, squares = open_frontend(spec, folder, tiling=False), Hardware("cpu"), _Squares()
    encoder, task = Encoder(folder / ENCODER_FILE, hardware), "Calibrating"
    pictures: list[tuple[list[Segment], list[Batch]]] = []
    for name, questions in chosen.images.items():
        on_event(Progress(task, len(pictures), 2 * len(chosen.images)))
        tiles = frontend.tiles(chosen.benchmark.open_image(name))
        prefix = frontend.prefix(tiles, encoder.encode_all(tiles.pixels))
        budget = ContextBudget(spec.context_length, sum(map(len, prefix)), frontend.default_answer_limit)
        batches = split_batches(
            {q.id: budget.plan(frontend.prompt_ids(q.text), _DECODING) for q in questions}
        )
        pictures.append((prefix, batches))
    del encoder
    with closing(
        Decoder(decoder_path, spec.xpos, hardware, keep_mapped=True, observer=squares.on_node)
    ) as decoder:
        for done, (prefix, batches) in enumerate(pictures, len(pictures) + 1):
            list(decoder.prefill(prefix, text_tokens(batches)))
            for batch in batches:
                for _ in generate(decoder, list(batch.values()), spec.stop_ids, ngram=0):
                    continue
            on_event(Progress(task, done, 2 * len(pictures)))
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
            return bool(name.endswith(".weight") and size and library.ggml_is_contiguous(inputs))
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
