"""A sweep's bundles: the source is converted once, to f16, and each quantization is made from that."""

import gc
from pathlib import Path

from edge_heron.device.extras import require_convert
from edge_heron.device.hardware import Hardware
from edge_heron.engines.installed import bundle_at
from edge_heron.events import Confirm, Listener
from edge_heron.files.disk import staged_folder
from edge_heron.files.paths import free_name, taken_names
from edge_heron.jobs.sweep.quantizing import Quantizing, link_or_copy
from edge_heron.runtime.planning import allowance
from edge_heron.runtime.probe import load_probe, record_probe
from edge_heron.runtime.weights import Weights
from edge_heron_convert.importance import CalibrationSet
from edge_heron_models.hashing import file_sha256
from edge_heron_models.manifest import DECODER_FILE, PROBE_FILE, FileEntry, Manifest
from edge_heron_models.precisions import REFERENCE_QUANT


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
        changes = {
            "quant": quant,
            "files": manifest.files | entries,
            "check": None,
            "calibration": job.record,
        }
        manifest.model_copy(update=changes).write(staging)
    return out
