"""Checkpoint to bundle."""

import math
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
from edge_heron.runtime.vision.encoder import best_vision
from edge_heron.runtime.weights import Weights
from edge_heron.text.quantities import size_text
from edge_heron_convert.check import check_bundle, check_mapping
from edge_heron_convert.families import open_checkpoint, open_family
from edge_heron_convert.family import Family
from edge_heron_convert.gguf_file import write_gguf
from edge_heron_convert.importance import UNCALIBRATED, calibration_set, gather_importance
from edge_heron_convert.onnx_file import export_encoder
from edge_heron_convert.quantize import quantize
from edge_heron_convert.source import Source, open_source
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.families import FAMILIES
from edge_heron_models.hashing import file_sha256
from edge_heron_models.jsonfile import parse, read_object
from edge_heron_models.manifest import (
    DECODER_FILE,
    ENCODER_FILE,
    FORMAT_VERSION,
    MANIFEST_FILE,
    PROBE_FILE,
    FileEntry,
    Manifest,
    Origin,
)
from edge_heron_models.precisions import (
    AUTO_VISION,
    DEFAULT_VISION,
    QUANTIZATIONS,
    VISION_CHOICES,
    VISION_PRECISIONS,
)

_TOOLS = ("edge-heron", "llama-cpp-python", "onnx", "optimum", "torch", "transformers")
_FINDER_FILE = ".DS_Store"
_ANSWER_TOKENS = 256
_CONVERTER_BYTES = 500_000_000
_BYTES_PER_WEIGHT_CONVERTED = 0.68
"""These two give the 5.5 GB that the 7B shape was measured to take."""


@dataclass(frozen=True)
class ConvertOptions:
    quant: str | None = None
    """None takes the family's default."""
    vision: str = DEFAULT_VISION
    force: bool = False
    """Replace a bundle that is already at the destination."""
    check: bool = True
    calibrate: Benchmark | None = None
    """A benchmark to gather an importance matrix on."""
    must_fit: Allowance | None = None
    """The memory that the bundle is to run in, where it is for this device."""
    smallest_quant: str | None = None
    """What must fit, where the bundle is only there to be quantized further."""
    vision_by_default: bool = False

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
    source = open_source(source_name, on_event)
    state = _state(source)
    family = open_family(source)
    info = FAMILIES[family.spec.family]
    quant = options.quant or info.default_quant
    if options.vision == AUTO_VISION:
        options = replace(options, vision=best_vision(info, quant), vision_by_default=True)
    if options.calibrate and quant in UNCALIBRATED:
        raise EdgeHeronError(f"`calibrate` changes nothing at {quant}; choose a lower `quant`")
    calibration = calibration_set(options.calibrate) if options.calibrate else None
    if options.must_fit:
        to_run = options.smallest_quant or quant
        running = running_needs(family, to_run, options.vision)
        require_fit(f"{source.short_name}-{to_run}", running, to_run, options.must_fit)
    _warn_of_short_memory(source.short_name, family, on_event)
    needs = {out: peak_disk_bytes(family, quant, options.vision)}
    if source.repository and (download := source.download_bytes()):
        needs[source.repository.storage] = download
        require_space(needs)
        if confirm:
            confirm(f"Download {size_text(download)} of {source.name}?")
    checkpoint = open_checkpoint(source, family, on_event)

    with staged_folder(out, replace=options.force) as folder:
        require_space({folder.parent: needs[out]})  # only now, with any leftovers of a killed conversion gone
        shutil.copyfile(family.tokenizer, folder / family.spec.tokenizer_file)
        export_encoder(
            lambda: family.vision_module(checkpoint), folder / ENCODER_FILE, options.vision, on_event
        )
        # Before the slow steps, so that a wrong mapping fails early.
        mapping_error = check_mapping(family, checkpoint, folder, on_event) if options.check else None

        full = folder / (DECODER_FILE if quant == "f16" else "f16.gguf")
        write_gguf(family.decoder_plan(checkpoint, family.layers), full, on_event)
        release_memory()
        if quant != "f16":
            unquantized = Weights.of_unfinished_bundle(full, family.spec)
            importance = gather_importance(unquantized, calibration, on_event) if calibration else None
            release_memory()
            quantize(full, folder / DECODER_FILE, quant, usable_cores(), on_event, importance)
            full.unlink()

        figures = None
        if mapping_error is not None:
            result = check_bundle(family, checkpoint, folder, quant, options.vision, on_event)
            figures = {
                "mapping_error": mapping_error,
                "encoder_mean_cosine": result.embeddings.mean_cosine,
                "mean_kl": result.whole.mean_kl,
                "top1_agreement": result.whole.top1_agreement,
                "tokens": result.whole.tokens,
            }
            on_event(
                Notice(
                    f"Check passed: mean KL {result.whole.mean_kl:.2g} and top-1 agreement "
                    f"{result.whole.top1_agreement:.0%} over {result.whole.tokens} tokens"
                )
            )
        record_probe(Weights.of_unfinished_bundle(folder / DECODER_FILE, family.spec)).save(
            folder / PROBE_FILE
        )
        revision = source.repository.revision if source.repository else None
        manifest = Manifest(
            format_version=FORMAT_VERSION,
            name=source.short_name,
            quant=quant,
            vision=options.vision,
            licence=source.licence,
            source=Origin(
                name=source.name,
                revision=revision,
                files=_checksums(source.files(), "Checksumming the source", on_event),
            ),
            model=family.spec,
            files=_checksums(folder.iterdir(), "Checksumming the bundle", on_event),
            converted_with={tool: version(tool) for tool in _TOOLS},
            check=figures,
            calibration=calibration.record if calibration else None,
            vision_by_default=options.vision_by_default,
        )
        if _state(source) != state:  # the manifest would vouch for weights that the bundle does not hold
            raise EdgeHeronError(f"{source.folder} changed while it was being converted; run this again")
        manifest.write(folder)
        _require_free_name(out, options.force)  # again: minutes have passed
    return manifest


def _state(source: Source) -> dict[Path, tuple[int, int, int]]:
    """Empty for a revision on the hub, which cannot change."""
    found = {} if source.repository else {path: path.stat() for path in source.files() if path.exists()}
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
    needed, free = conversion_memory_bytes(family), resident_bytes() + available_bytes()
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


def peak_disk_bytes(family: Family, quant: str, precision: str) -> int:
    vision, decoder = _weights(family)
    encoder_bytes = vision * VISION_PRECISIONS[precision].bytes_per_weight
    # The f16 file stays until its quantized copy is whole.
    bits = sum(QUANTIZATIONS[name].bits_per_weight + 0.2 for name in {"f16", quant})
    return int(1.03 * (encoder_bytes + max(8 * vision, decoder * bits / 8))) + family.tokenizer.stat().st_size


def conversion_memory_bytes(family: Family) -> int:
    return round(_CONVERTER_BYTES + sum(_weights(family)) * _BYTES_PER_WEIGHT_CONVERTED)


def running_needs(family: Family, quant: str, precision: str) -> Needs:
    """For one answer of the default length, on the smallest form of an image."""
    vision, decoder = _weights(family)
    return Needs(
        decoder_bytes=round(decoder * QUANTIZATIONS[quant].bits_per_weight / 8),
        encoder_bytes=round(vision * VISION_PRECISIONS[precision].bytes_per_weight),
        cell_bytes=family.cell_bytes,
        image_cells=family.least_image_tokens,
        answer_cells=_ANSWER_TOKENS,
    )


def _weights(family: Family) -> tuple[int, int]:
    vision, decoder = family.vision_shapes(), family.decoder_shapes(family.layers)
    return sum(map(math.prod, vision.values())), sum(map(math.prod, decoder.values()))
