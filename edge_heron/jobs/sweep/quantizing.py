"""Making one quantization of an unquantized decoder, for a bundle or a GGUF pair alike."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from edge_heron.device.hardware import usable_cores
from edge_heron.events import Listener
from edge_heron.files.disk import require_space
from edge_heron.jobs.sweep.notes import importance_file
from edge_heron.runtime.arrays import Floats
from edge_heron.runtime.weights import Weights
from edge_heron_convert.importance import UNCALIBRATED, CalibrationSet, gather_importance
from edge_heron_convert.quantize import quantize, save_importance
from edge_heron_models.hashing import content_key
from edge_heron_models.manifest import Calibration
from edge_heron_models.precisions import QUANTIZATIONS


class Quantizing:
    def __init__(self, source: Weights, quant: str, folder: Path, calibration: CalibrationSet | None) -> None:
        """`folder` holds the model's quantizations, and its importance matrices."""
        self._source = source
        self._quant = quant
        self._folder = folder
        self._calibration = None if quant in UNCALIBRATED else calibration
        self.record = record = self._calibration.record if self._calibration else None
        self.usual_folder = folder / (
            f"{quant}-calibrated-{content_key(record.images)[:6]}" if record else quant
        )

    def has_made(self, quant: str, calibration: Calibration | None) -> bool:
        return quant == self._quant and (calibration and calibration.images) == (
            self.record and self.record.images
        )

    def write(self, target: Path, on_event: Listener, notes: Mapping[str, str] | None = None) -> None:
        header = self._source.header
        share = (QUANTIZATIONS[self._quant].bits_per_weight + 0.5) / (32 if header.main_type == "F32" else 16)
        require_space({target: round(header.weight_bytes * share)})
        importance = self._importance(self._calibration, on_event) if self._calibration else None
        quantize(self._source.decoder[0], target, self._quant, usable_cores(), on_event, importance, notes)

    def _importance(self, chosen: CalibrationSet, on_event: Listener) -> dict[str, Floats]:
        path = importance_file(self._folder, content_key(self._source.fingerprint, chosen.record.images))
        if not path.exists():
            partial = path.with_suffix(".partial.npz")
            save_importance(partial, gather_importance(self._source, chosen, on_event))
            partial.replace(path)
        with np.load(path) as saved:
            return dict(saved)


def link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
