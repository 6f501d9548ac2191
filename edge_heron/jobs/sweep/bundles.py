"""Making a sweep's quantizations. A checkpoint is converted once, to f16, and each is made from that."""

import gc
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from edge_heron.device.extras import require_convert
from edge_heron.device.hardware import Hardware, usable_cores
from edge_heron.engines.installed import bundle_at
from edge_heron.events import Confirm, Listener
from edge_heron.files.disk import require_space, staged_folder
from edge_heron.files.paths import free_name, taken_names
from edge_heron.jobs.sweep.notes import importance_file
from edge_heron.runtime.arrays import Floats
from edge_heron.runtime.planning import allowance
from edge_heron.runtime.probe import load_probe, record_probe
from edge_heron.runtime.weights import Weights
from edge_heron_convert.importance import UNCALIBRATED, CalibrationSet, gather_importance
from edge_heron_convert.quantize import quantize, save_importance
from edge_heron_models.hashing import content_key, file_sha256
from edge_heron_models.manifest import DECODER_FILE, PROBE_FILE, Calibration, FileEntry, Manifest
from edge_heron_models.precisions import QUANTIZATIONS, REFERENCE_QUANT


class Quantizing:
    def __init__(self, source: Weights, quant: str, folder: Path, calibration: CalibrationSet | None) -> None:
        """`folder` holds the model's quantizations, and its importance matrices."""
        self._source = source
        self._quant = quant
        self._folder = folder
        self._calibration = None if quant in UNCALIBRATED else calibration
        self.record = record = self._calibration.record if self._calibration else None
        name = f"{quant}-calibrated-{content_key(record.images)[:6]}" if record else quant
        self.usual_folder = folder / name

    def has_made(self, quant: str, calibration: Calibration | None) -> bool:
        ours, theirs = (each.images if each else () for each in (self.record, calibration))
        return (quant, theirs) == (self._quant, ours)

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


def convert_reference(
    source: str,
    out: Path,
    vision: str,
    by_default: bool,
    smallest: str,
    hardware: Hardware,
    on_event: Listener,
    confirm: Confirm | None,
) -> None:
    require_convert("sweep")
    allowed = allowance(hardware)  # before PyTorch loads: the processes that answer will not hold it
    from edge_heron_convert.convert import ConvertOptions, convert

    gc.freeze()  # or each of the converter's collections walks all of PyTorch
    options = ConvertOptions(
        REFERENCE_QUANT, vision, must_fit=allowed, smallest_quant=smallest, vision_by_default=by_default
    )
    convert(source, out, options, on_event, confirm)


def are_one_model(one: Manifest, other: Manifest) -> bool:
    """Whether they differ only in the decoder's quantization."""
    # A manifest of format 1 records only the weights, so its revision must vouch for the settings.
    same_settings = "config.json" in one.source.files or one.source.revision == other.source.revision
    same_source = same_settings and one.source.files == other.source.files
    return same_source and (one.model, one.vision) == (other.model, other.vision)


def derive(
    reference: Weights, quant: str, folder: Path, calibration: CalibrationSet | None, on_event: Listener
) -> Path:
    """The bundle of one quantization in `folder`, made unless it is there."""
    manifest = reference.manifest
    assert manifest is not None
    if quant == REFERENCE_QUANT:
        return reference.folder
    job = Quantizing(reference, quant, folder, calibration)
    for path in taken_names(job.usual_folder):
        held = bundle_at(path)
        if held and are_one_model(held, manifest) and job.has_made(held.quant, held.calibration):
            return path
    out = free_name(job.usual_folder)
    with staged_folder(out) as staging:
        job.write(staging / DECODER_FILE, on_event)
        for name in manifest.files.keys() - {DECODER_FILE, PROBE_FILE}:
            link_or_copy(reference.folder / name, staging / name)  # the encoder is the same in all
        if PROBE_FILE in manifest.files:
            unfinished = Weights.of_unfinished_bundle(staging / DECODER_FILE, manifest.model)
            record_probe(unfinished, load_probe(reference.folder / PROBE_FILE)).save(staging / PROBE_FILE)
        entries = {
            name: FileEntry(bytes=(staging / name).stat().st_size, sha256=file_sha256(staging / name))
            for name in manifest.files.keys() & {DECODER_FILE, PROBE_FILE}
        }
        files = manifest.files | entries
        changes = {"quant": quant, "files": files, "check": None, "calibration": job.record}
        manifest.model_copy(update=changes).write(staging)
    return out
