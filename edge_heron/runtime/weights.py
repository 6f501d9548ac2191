"""The files of a local model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from edge_heron.runtime.llama.gguf_chat import ChatRules
from edge_heron.runtime.llama.gguf_header import Header, read_header
from edge_heron.runtime.resizing.image_rules import Resizing, resizing_for
from edge_heron_models.bundle import Bundle
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.families import ModelSpec, OnnxSpec
from edge_heron_models.gguf_models import ImageRule, LlamaCppSpec
from edge_heron_models.hashing import content_key, file_sha256
from edge_heron_models.manifest import DECODER_FILE, Calibration, Manifest, encoder_file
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
    spec: OnnxSpec | None = None
    """The chat format and pixels of a bundle with an ONNX encoder. Other models take their decoder's."""
    gguf_spec: LlamaCppSpec | None = None
    """What a bundle with an mmproj file knows of its source. A ready-made pair is taken for its family's."""
    manifest: Manifest | None = None
    checksums: Mapping[Path, str] = field(default_factory=dict)
    fingerprint: str = ""
    """Covers all that can change an answer. Empty while a bundle is still being converted."""

    @classmethod
    def of_bundle(cls, bundle: Bundle) -> "Weights":
        folder, manifest = bundle.folder, bundle.manifest
        checksums = {folder / name: entry.sha256 for name, entry in manifest.files.items()}
        unfinished = cls.of_unfinished_bundle(folder / DECODER_FILE, manifest.model)
        return replace(unfinished, manifest=manifest, checksums=checksums, fingerprint=bundle.fingerprint)

    @classmethod
    def of_unfinished_bundle(cls, decoder: Path, spec: ModelSpec) -> "Weights":
        encoder = decoder.with_name(encoder_file(spec))
        if isinstance(spec, LlamaCppSpec):
            return cls((decoder,), encoder, gguf_spec=spec)
        return cls((decoder,), encoder, spec)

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
        return self.folder if self.spec or self.gguf_spec else self.decoder[0]

    @cached_property
    def header(self) -> Header:
        return read_header(self.decoder)

    @cached_property
    def resizing(self) -> Resizing:
        """For a model whose encoder is an mmproj file, or absent."""
        if self.encoder is None:
            return Resizing()
        try:
            header = read_header([self.encoder])
        except EdgeHeronError as error:
            raise EdgeHeronError(
                f"{error}; edge-heron cannot use it as an mmproj file, so copy it again"
            ) from None
        projector = header.texts.get("vision.projector_type") or header.texts.get("projector_type")
        return resizing_for(
            projector, header.numbers, self.gguf_spec.image if self.gguf_spec else ImageRule()
        )

    @property
    def chat_rules(self) -> ChatRules:
        """For a model whose chat format is inside its decoder."""
        images = self.resizing.markup if self.encoder else None
        if spec := self.gguf_spec:
            return ChatRules(images, spec.normalization, spec.stop_ids)
        is_qwen = self.header.texts.get("ggml.pre") in ("qwen2", "qwen35")
        return ChatRules(images, "NFC" if is_qwen else None)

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
        return 2 * size if self.spec and self.manifest and self.manifest.vision == "fp16" else size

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
