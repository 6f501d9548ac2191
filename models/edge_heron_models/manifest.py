"""The format of a bundle's manifest.json. See docs/formats.md."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

from pydantic import NonNegativeInt, StringConstraints

from edge_heron_models.families import FAMILIES, FamilyInfo, ModelSpec
from edge_heron_models.gguf_models import LlamaCppSpec
from edge_heron_models.spec import Record

FORMAT_VERSION = 3
"""The newest that can be read."""
MANIFEST_FILE = "manifest.json"
DECODER_FILE = "decoder.gguf"
ENCODER_FILE = "vision.onnx"
MMPROJ_FILE = "mmproj.gguf"
PROBE_FILE = "probe.npz"

FileName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]*$")]


def format_version(spec: ModelSpec) -> int:
    """The oldest that can hold this model, so that a device with an earlier release opens what it can run."""
    return 3 if isinstance(spec, LlamaCppSpec) else 2


def encoder_file(spec: ModelSpec) -> str:
    return MMPROJ_FILE if isinstance(spec, LlamaCppSpec) else ENCODER_FILE


def is_settings_file(name: str) -> bool:
    """Whether it is one of the small files of a checkpoint that could change what it computes."""
    patterns = ("*config.json", "chat_template.*", "tokenizer.*", "special_tokens_map.json")
    return any(fnmatchcase(name, pattern) for pattern in patterns)


class FileEntry(Record):
    bytes: NonNegativeInt
    sha256: Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]


class Origin(Record):
    name: str
    """A hub name, or a folder's last component."""
    revision: str | None
    files: dict[str, FileEntry]
    base: str | None = None
    """The model that an adapter was merged into, or that lent files which the checkpoint lacks."""


class Calibration(Record):
    benchmark: str
    images: tuple[str, ...]
    """Their SHA-256 values, so that a run on the same images can be warned of."""


class Manifest(Record):
    format_version: int
    name: str
    quant: str
    vision: str
    licence: str
    source: Origin
    model: ModelSpec
    files: dict[FileName, FileEntry]
    converted_with: dict[str, str]
    check: dict[str, float] | None
    """What the check measured of these very files; null where only the unquantized model was checked."""
    calibration: Calibration | None = None
    vision_by_default: bool = False
    """Nobody asked for this encoder precision, so the names of its runs leave it out."""

    @property
    def family(self) -> FamilyInfo:
        return FAMILIES[self.model.family]

    @property
    def file_names(self) -> list[str]:
        """All that belongs to the bundle. Anything else in its folder is the user's."""
        return [*self.files, MANIFEST_FILE]

    def write(self, folder: Path) -> None:
        (folder / MANIFEST_FILE).write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")
