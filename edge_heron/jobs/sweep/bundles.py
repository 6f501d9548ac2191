"""A sweep's bundles: the source is converted once, to f16, and each quantization is made from that."""

import gc
import os
import shutil
from pathlib import Path

import numpy as np

from edge_heron.device.extras import require_convert
from edge_heron.device.hardware import Hardware
from edge_heron.device.machine import usable_cores
from edge_heron.engines.installed import bundle_at
from edge_heron.events import Confirm, Listener
from edge_heron.files.disk import require_space, staged_folder
from edge_heron.files.paths import free_name, taken_names
from edge_heron.jobs.sweep.notes import importance_file
from edge_heron.runtime.arrays import Floats
from edge_heron.runtime.planning import allowance
from edge_heron.runtime.probe import load_probe, record_probe
from edge_heron_convert.importance import UNCALIBRATED, CalibrationSet, gather_importance
from edge_heron_convert.quantize import quantize, save_importance
from edge_heron_models.bundle import Bundle
from edge_heron_models.hashing import content_key, file_sha256
from edge_heron_models.manifest import DECODER_FILE, PROBE_FILE, Calibration, FileEntry, Manifest
from edge_heron_models.precisions import QUANTIZATIONS

REFERENCE = "f16"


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
        REFERENCE, vision, must_fit=allowed, smallest_quant=smallest, vision_by_default=by_default
    )
    convert(source, out, options, on_event, confirm)


def are_kin(one: Manifest, other: Manifest) -> bool:
    """Whether they differ only in the decoder's quantization."""
    # A manifest of format 1 records only the weights, so its revision must vouch for the settings.
    same_settings = "config.json" in one.source.files or one.source.revision == other.source.revision
    same_source = same_settings and one.source.files == other.source.files
    return same_source and (one.model, one.vision) == (other.model, other.vision)


def derive(
    reference: Bundle, quant: str, folder: Path, calibration: CalibrationSet | None, on_event: Listener
) -> Path:
    """The bundle of one quantization in `folder`, made unless it is there."""
    if quant == REFERENCE:
        return reference.folder
    calibration = None if quant in UNCALIBRATED else calibration
    manifest, record = reference.manifest, calibration.record if calibration else None
    usual = folder / (f"{quant}-calibrated-{content_key(record.images)[:6]}" if record else quant)
    for path in taken_names(usual):
        held = bundle_at(path)
        if (
            held
            and are_kin(held, manifest)
            and (held.quant, _images(held.calibration)) == (quant, _images(record))
        ):
            return path
    out = free_name(usual)
    importance = _importance(reference, folder, calibration, on_event) if calibration else None
    require_space(
        {out: round(manifest.files[DECODER_FILE].bytes * (QUANTIZATIONS[quant].bits_per_weight + 0.5) / 16)}
    )
    with staged_folder(out) as staging:
        quantize(
            reference.folder / DECODER_FILE,
            staging / DECODER_FILE,
            quant,
            usable_cores(),
            on_event,
            importance,
        )
        for name in manifest.files.keys() - {DECODER_FILE, PROBE_FILE}:
            try:
                os.link(reference.folder / name, staging / name)  # the encoder is the same in all
            except OSError:
                shutil.copyfile(reference.folder / name, staging / name)
        if PROBE_FILE in manifest.files:
            record_probe(staging, manifest.model, load_probe(reference.folder / PROBE_FILE)).save(
                staging / PROBE_FILE
            )
        entries = {
            name: FileEntry(bytes=(staging / name).stat().st_size, sha256=file_sha256(staging / name))
            for name in manifest.files.keys() & {DECODER_FILE, PROBE_FILE}
        }
        changes = {
            "quant": quant,
            "files": manifest.files | entries,
            "check": None,
            "calibration": record,
        }
        manifest.model_copy(update=changes).write(staging)
    return out


def _images(calibration: Calibration | None) -> tuple[str, ...]:
    return calibration.images if calibration else ()


def _importance(
    reference: Bundle, folder: Path, chosen: CalibrationSet, on_event: Listener
) -> dict[str, Floats]:
    path = importance_file(folder, content_key(reference.fingerprint, chosen.record.images))
    if not path.exists():
        spec, partial = reference.manifest.model, path.with_suffix(".partial.npz")
        gathered = gather_importance(
            reference.folder, reference.folder / DECODER_FILE, spec, chosen, on_event
        )
        save_importance(partial, gathered)
        partial.replace(path)
    with np.load(path) as saved:
        return dict(saved)
