"""The files of a local model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from edge_heron.runtime.llama.gguf_header import Header, read_header
from edge_heron_models.bundle import Bundle
from edge_heron_models.families import ModelSpec
from edge_heron_models.hashing import content_key, file_sha256
from edge_heron_models.manifest import DECODER_FILE, ENCODER_FILE, Calibration, Manifest
from edge_heron_models.spec import XPos

_SOURCE_NOTE = "source"
_BENCHMARK_NOTE = "calibration.benchmark"
_IMAGE_NOTE = "calibration.image."


@dataclass(frozen=True)
class Weights:
    decoder: tuple[Path, ...]
    """One GGUF file, or the parts of a split one in order."""
    encoder: Path | None
    """An ONNX file where there is a `spec`, and otherwise an mmproj file. None for a text-only model."""
    spec: ModelSpec | None = None
    """A bundle's chat format and pixels. Other models take the template that is inside their decoder."""
    manifest: Manifest | None = None
    checksums: Mapping[Path, str] = field(default_factory=dict)
    fingerprint: str = ""
    """Covers all that can change an answer. Empty while a bundle is still being converted."""

    @classmethod
    def of_bundle(cls, bundle: Bundle) -> "Weights":
        folder, manifest = bundle.folder, bundle.manifest
        checksums = {folder / name: entry.sha256 for name, entry in manifest.files.items()}
        files = ((folder / DECODER_FILE,), folder / ENCODER_FILE)
        return cls(*files, manifest.model, manifest, checksums, bundle.fingerprint)

    @classmethod
    def of_unfinished_bundle(cls, decoder: Path, spec: ModelSpec) -> "Weights":
        return cls((decoder,), decoder.with_name(ENCODER_FILE), spec)

    @classmethod
    def of_gguf(cls, parts: Sequence[Path], mmproj: Path | None) -> "Weights":
        checksums = {path: file_sha256(path) for path in filter(None, (*parts, mmproj))}
        fingerprint = content_key("gguf", list(checksums.values()))
        return cls(tuple(parts), mmproj, checksums=checksums, fingerprint=fingerprint)

    @property
    def folder(self) -> Path:
        return self.decoder[0].parent

    @property
    def path(self) -> Path:
        """What a user names it by."""
        return self.folder if self.spec else self.decoder[0]

    @cached_property
    def header(self) -> Header:
        return read_header(self.decoder)

    @property
    def xpos(self) -> XPos | None:
        return self.spec.xpos if self.spec else None

    @property
    def quant(self) -> str:
        if self.manifest:
            return self.manifest.quant
        return self.header.file_type if self.header.is_quantized else self.header.main_type.lower()

    @property
    def encoder_checksum(self) -> str | None:
        return self.checksums.get(self.encoder) if self.encoder else None

    @property
    def encoder_bytes(self) -> int:
        """In memory. A CPU widens ONNX's fp16 weights."""
        size = self.encoder.stat().st_size if self.encoder else 0
        return 2 * size if self.manifest and self.manifest.vision == "fp16" else size

    @property
    def origin(self) -> str:
        """Stands for the GGUF file that a sweep quantized this one from, or else for this one."""
        return self.header.notes.get(_SOURCE_NOTE) or content_key([self.checksums[p] for p in self.decoder])

    @property
    def calibration(self) -> Calibration | None:
        if self.manifest:
            return self.manifest.calibration
        notes = self.header.notes
        images = sorted(value for name, value in notes.items() if name.startswith(_IMAGE_NOTE))
        return Calibration(benchmark=notes.get(_BENCHMARK_NOTE, ""), images=tuple(images)) if images else None

    def notes_for_quantized(self, calibration: Calibration | None) -> dict[str, str]:
        """A GGUF model has no manifest, so these go into its header, and travel with the file."""
        notes = {_SOURCE_NOTE: self.origin}
        if calibration:
            notes[_BENCHMARK_NOTE] = calibration.benchmark
            notes |= {f"{_IMAGE_NOTE}{number}": image for number, image in enumerate(calibration.images)}
        return notes
