"""Checkpoint to bundle."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.device.hardware import usable_cores
from edge_heron.device.memory import available_bytes, release_memory, resident_bytes
from edge_heron.events import Confirm, Listener, Notice, Progress, ignore
from edge_heron.files.disk import require_space, staged_folder
from edge_heron.files.owned import ANY_CONTENT, present
from edge_heron.runtime.planning import Allowance, Needs, require_fit
from edge_heron.runtime.probe import record_probe
from edge_heron.runtime.weights import Weights
from edge_heron.text.quantities import size_text
from edge_heron_convert.check import Check
from edge_heron_convert.comparison import Comparison
from edge_heron_convert.families import open_checkpoint, open_family
from edge_heron_convert.family import SCRATCH, Family
from edge_heron_convert.importance import UNCALIBRATED, calibration_set, gather_importance
from edge_heron_convert.quantize import quantize
from edge_heron_convert.source import Source, open_source
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.families import FamilyInfo
from edge_heron_models.hashing import file_sha256
from edge_heron_models.jsonfile import parse, read_object
from edge_heron_models.manifest import (
    DECODER_FILE,
    MANIFEST_FILE,
    PROBE_FILE,
    FileEntry,
    Manifest,
    Origin,
    format_version,
)
from edge_heron_models.precisions import (
    AUTO_VISION,
    QUANTIZATIONS,
    VISION_CHOICES,
    VISION_PRECISIONS,
)

_TOOLS = ("edge-heron", "llama-cpp-python", "onnx", "optimum", "peft", "torch", "transformers")
_FINDER_FILE = ".DS_Store"
_ANSWER_TOKENS = 256


@dataclass(frozen=True)
class ConvertOptions:
    quant: str | None = None
    """None takes the family's default."""
    vision: str = AUTO_VISION
    force: bool = False
    """Replace a bundle that is already at the destination."""
    check: bool = True
    """Measure the finished bundle too. The unquantized model is always checked."""
    calibrate: Benchmark | None = None
    """A benchmark to gather an importance matrix on."""
    must_fit: Allowance | None = None
    """The memory that the bundle is to run in, where it is for this device."""
    smallest_quant: str | None = None
    """What must fit, where the bundle is only there to be quantized further."""
    vision_by_default: bool = False
    base: str | Path | None = None
    """Replaces the base model that the source names."""

    def __post_init__(self) -> None:
        for value, known in ((self.quant, QUANTIZATIONS), (self.vision, VISION_CHOICES)):
            if value is not None and value not in known:
                raise EdgeHeronError(f"unknown precision {value!r}; choose one of {', '.join(known)}")


def convert(
    source_name: str | Path,
    out: Path,
    options: ConvertOptions,
    on_event: Listener = ignore,
    confirm: Confirm | None = None,
) -> Manifest:
    _require_free_name(out, options.force)
    source = open_source(source_name, on_event, options.base)
    state = _state(source)
    family = open_family(source)
    quant = options.quant or source.family.default_quant
    if options.vision == AUTO_VISION:
        options = replace(options, vision=source.family.best_vision(quant), vision_by_default=True)
    if options.calibrate and quant in UNCALIBRATED:
        raise EdgeHeronError(f"`calibrate` changes nothing at {quant}; choose a lower `quant`")
    calibration = calibration_set(options.calibrate) if options.calibrate else None
    if options.must_fit:
        to_run = options.smallest_quant or quant
        running = running_needs(family, to_run, options.vision)
        require_fit(f"{source.short_name}-{to_run}", running, to_run, options.must_fit)
    _warn_of_short_memory(source.short_name, family, on_event)
    family.require_converter(on_event)
    disk_bytes = peak_disk_bytes(source, family, quant, options.vision)
    if downloads := source.download_bytes():
        require_space({out: disk_bytes} | downloads)
        if confirm:
            confirm(f"Download {size_text(sum(downloads.values()))} of {source.whole_model.name}?")
    checkpoint = open_checkpoint(source, family, on_event)

    with staged_folder(out, replace=options.force) as folder:
        require_space({folder.parent: disk_bytes})  # only now, with any leftovers of a killed conversion gone
        check = Check(source.own, family, checkpoint, on_event)
        check.adapter()
        full = folder / (DECODER_FILE if quant == "f16" else "f16.gguf")
        is_reduced = _is_reduced(options.vision, source.family)
        family.write_encoder(checkpoint, folder, options.vision, on_event)
        family.write_decoder(checkpoint, full, family.checked_layers, on_event)
        release_memory()
        exact = check.unquantized(full, source.family.usual_vision if is_reduced else options.vision)
        if is_reduced:
            family.reduce_encoder(checkpoint, folder, options.vision, on_event)
        if is_partial := family.checked_layers < family.layers:
            family.write_decoder(checkpoint, full, family.layers, on_event)
        shutil.rmtree(folder / SCRATCH, ignore_errors=True)
        release_memory()
        if quant != "f16":
            unquantized = Weights.of_unfinished_bundle(full, family.spec)
            importance = gather_importance(unquantized, calibration, on_event) if calibration else None
            release_memory()
            quantize(full, folder / DECODER_FILE, quant, usable_cores(), on_event, importance)
            full.unlink()
        result: Comparison | None = exact
        if is_reduced or is_partial or quant != "f16":
            result = check.finished(folder, quant, options.vision) if options.check else None
        on_event(Notice(_passed(result or exact, is_finished=result is not None)))
        record_probe(Weights.of_unfinished_bundle(folder / DECODER_FILE, family.spec)).save(
            folder / PROBE_FILE
        )
        revision = source.own.repository.revision if source.own.repository else None
        manifest = Manifest(
            format_version=format_version(family.spec),
            name=source.short_name,
            quant=quant,
            vision=options.vision,
            licence=source.licence,
            source=Origin(
                name=source.name,
                revision=revision,
                files=_checksums(source.files(), "Checksumming the source", on_event),
                base=source.base.name if source.base else None,
            ),
            model=family.spec,
            files=_checksums(folder.iterdir(), "Checksumming the bundle", on_event),
            converted_with={tool: version(tool) for tool in _TOOLS},
            check=_figures(exact, result),
            calibration=calibration.record if calibration else None,
            vision_by_default=options.vision_by_default,
        )
        if _state(source) != state:  # the manifest would vouch for weights that the bundle does not hold
            raise EdgeHeronError(f"{source.own} changed while it was being converted; run this again")
        manifest.write(folder)
        _require_free_name(out, options.force)  # again: minutes have passed
    return manifest


def _is_reduced(precision: str, family: FamilyInfo) -> bool:
    wanted, usual = (VISION_PRECISIONS[each].bytes_per_weight for each in (precision, family.usual_vision))
    return wanted < usual


def _passed(result: Comparison, is_finished: bool) -> str:
    whole = result.whole
    return (
        f"Check passed{'' if is_finished else ' before quantizing'}: mean KL {whole.mean_kl:.2g} and top-1 "
        f"agreement {whole.top1_agreement:.0%} over {whole.tokens} tokens"
    )


def _figures(exact: Comparison, finished: Comparison | None) -> dict[str, float] | None:
    if finished is None:
        return None
    return {
        "mapping_error": exact.decoder_only.relative_error,
        "encoder_mean_cosine": finished.embeddings.mean_cosine,
        "mean_kl": finished.whole.mean_kl,
        "top1_agreement": finished.whole.top1_agreement,
        "tokens": finished.whole.tokens,
    }


def _state(source: Source) -> dict[Path, tuple[int, int, int]]:
    """Of its files in local folders. A revision on the hub cannot change."""
    local = [place.folder for place in (source.own, source.base) if place and not place.repository]
    found = {path: path.stat() for path in source.files() if path.parent in local and path.exists()}
    return {path: (each.st_ino, each.st_size, each.st_mtime_ns) for path, each in found.items()}


def _require_free_name(out: Path, force: bool) -> None:
    if not out.exists():
        return
    if not out.is_dir():
        raise EdgeHeronError(f"{out} is a file; choose another `out`")
    if out.resolve() == Path.cwd():
        raise EdgeHeronError(f"{out.resolve()} is the current folder; give the bundle a folder of its own")
    names = {path.name for path in out.iterdir()} - {_FINDER_FILE}
    if unknown := sorted(names - _bundle_files(out)):
        raise EdgeHeronError(f"{out} holds {unknown[0]}, which is no part of a bundle; choose another `out`")
    if names and not force:
        raise EdgeHeronError(
            f"{out} already exists; pass `force=True` to replace it, or choose another `out`"
        )


def _bundle_files(folder: Path) -> set[str]:
    """Only a manifest shows that a file is a bundle's: a tokenizer.json could be anyone's."""
    try:
        manifest = parse(Manifest, read_object(folder / MANIFEST_FILE), folder)
    except EdgeHeronError:
        return set()
    return {path.name for path in present(folder, dict.fromkeys(manifest.file_names, ANY_CONTENT))}


def _warn_of_short_memory(name: str, family: Family, on_event: Listener) -> None:
    needed, free = family.conversion_bytes(), resident_bytes() + available_bytes()
    if needed > free:
        on_event(
            Notice(
                f"Warning: converting {name} takes about {size_text(needed)} of memory, and "
                f"{size_text(free)} is free; it may be better to convert on a larger machine, and copy "
                "the bundle here"
            )
        )


def _checksums(paths: Iterable[Path], task: str, on_event: Listener) -> dict[str, FileEntry]:
    sizes = {path: path.stat().st_size for path in sorted(paths)}
    entries, done, total = {}, 0, sum(sizes.values())
    for path, size in sizes.items():
        on_event(Progress(task, done, total, "bytes", minor=True))
        entries[path.name] = FileEntry(bytes=size, sha256=file_sha256(path))
        done += size
    on_event(Progress(task, total, total, "bytes", minor=True))
    return entries


def peak_disk_bytes(source: Source, family: Family, quant: str, precision: str) -> int:
    encoder_bytes = family.encoder_weights * VISION_PRECISIONS[precision].bytes_per_weight
    # The f16 file stays until its quantized copy is whole.
    bits = sum(QUANTIZATIONS[name].bits_per_weight + 0.2 for name in {"f16", quant})
    return int(1.03 * (encoder_bytes + family.decoder_weights * bits / 8)) + family.working_bytes(source)


def running_needs(family: Family, quant: str, precision: str) -> Needs:
    """For one answer of the default length, on the smallest form of an image."""
    vision, decoder = family.encoder_weights, family.decoder_weights
    return Needs(
        decoder_bytes=round(decoder * QUANTIZATIONS[quant].bits_per_weight / 8),
        encoder_bytes=round(vision * VISION_PRECISIONS[precision].bytes_per_weight),
        cell_bytes=family.cell_bytes,
        image_cells=family.least_image_tokens,
        answer_cells=_ANSWER_TOKENS,
    )
