"""The format of a bundle's manifest.json. See docs/formats.md."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

from pydantic import NonNegativeInt, StringConstraints

from edge_heron_models.families import ModelSpec
from edge_heron_models.spec import Record

FORMAT_VERSION = 2
MANIFEST_FILE = "manifest.json"
DECODER_FILE = "decoder.gguf"
ENCODER_FILE = "vision.onnx"
PROBE_FILE = "probe.npz"

FileName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]*$")]


def is_settings_file(name: str) -> bool:
    """Whether it is one of the small files of a checkpoint that could change what it computes."""
    patterns = ("*config.json", "chat_template.*", "tokenizer.*", "special_tokens_map.json")
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def settings_files(checkpoint: Path) -> list[Path]:
    return sorted(path for path in checkpoint.glob("*") if is_settings_file(path.name) and path.is_file())


class FileEntry(Record):
    bytes: NonNegativeInt
    sha256: Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]


class Origin(Record):
    name: str
    """A hub name, or a folder's last component."""
    revision: str | None
    files: dict[str, FileEntry]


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
    """What the check at the end of conversion measured; null where it was skipped."""
    calibration: Calibration | None = None
    vision_by_default: bool = False
    """Nobody asked for this encoder precision, so the names of its runs leave it out."""

    @property
    def file_names(self) -> list[str]:
        """All that belongs to the bundle. Anything else in its folder is the user's."""
        return [*self.files, MANIFEST_FILE]

    def write(self, folder: Path) -> None:
        (folder / MANIFEST_FILE).write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")
