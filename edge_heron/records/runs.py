"""A run, the model behind it, and its answers as the cache holds them."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from pydantic import BaseModel

from edge_heron.records.answers import Answer
from edge_heron.records.decoding import Decoding
from edge_heron.records.questions import Question, QuestionId
from edge_heron_models.errors import EdgeHeronError

IMPORTED = "imported"
"""The fingerprint of a run whose answers were made elsewhere."""
SERVED = "served"
"""The family of a model behind an endpoint. Its weights cannot be hashed."""
_QUANT_IN_A_NAME = re.compile(r"[-_.](i?q[0-9]\w*|b?f16|f32)(-calibrated)?$", re.IGNORECASE)


def split_quant(label: str) -> tuple[str, str | None]:
    """The model, and the quantization if the label ends in one."""
    found = _QUANT_IN_A_NAME.search(label)
    return _QUANT_IN_A_NAME.sub("", label), found[1].lower() if found else None


class ModelInfo(BaseModel, frozen=True, extra="allow"):
    """What someone would need to get the same model again. Each kind of model sets its own fields."""

    family: str | None = None
    """A bundle's family, `gguf` or `served`. None for imported answers."""
    source: str
    revision: str | None = None
    quant: str | None = None
    vision: str | None = None
    files: dict[str, str] | None = None
    """The checksums of a GGUF pair."""
    bytes: int | None = None
    calibration: str | None = None
    tiling: bool | None = None
    max_image_tokens: int | None = None
    fingerprint: str | None = None
    endpoint: str | None = None
    parameters: dict[str, Any] | None = None
    tag: str | None = None

    @property
    def name(self) -> str:
        """The same for each quantization of a model."""
        return split_quant(self.source.removesuffix(".gguf"))[0]

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)


@dataclass(frozen=True)
class Run:
    name: str
    benchmark: str
    benchmark_name: str
    fingerprint: str
    model: ModelInfo
    decoding: Decoding

    def __post_init__(self) -> None:
        if not self.name.strip() or not self.name.isprintable():
            raise EdgeHeronError(f"{self.name!r} cannot name a run; use visible characters on one line")


@dataclass(frozen=True)
class BenchmarkSource:
    """A user's benchmark, and how it was read."""

    path: str
    stamp: str
    """Changes when its files do."""
    encoding: str | None = None
    scorer: str | None = None
    columns: dict[str, str] | None = None
    sample: int | None = None
    images: str | None = None
    """The folder that the user gave in place of the benchmark's own."""


@dataclass(frozen=True)
class RunInputs:
    """Empty for what is not known, such as pictures that are not on this machine."""

    folder: str | None = None
    pictures: dict[str, str] = field(default_factory=dict)
    """The `picture_digest` of each image, by name. Every answer that the run holds is about these."""
    source: BenchmarkSource | None = None
    conditions: tuple[str, ...] = ()
    """Those under which its speed, memory and energy count. A merged run may have several."""
    weights: tuple[str, str] | None = None
    """The path that its model was given by, and the `weights_stamp` that it had."""

    def other_pictures(self, pictures: Mapping[str, str]) -> list[str]:
        """The names under which `pictures` has another file."""
        return [
            name
            for name, digest in self.pictures.items()
            if file_checksum(pictures.get(name, digest)) != file_checksum(digest)
        ]

    def counts(self, conditions: str | None) -> bool:
        return not self.conditions or conditions in self.conditions


def file_checksum(picture_digest: str) -> str:
    """The file's SHA-256, without the names of the corrections to its decoding that follow it."""
    return picture_digest.partition("+")[0]


@dataclass(frozen=True)
class StoredAnswer:
    key: str
    text: str
    generated: Answer | None = None
    """With its tokens, timing and backend, where edge-heron asked the model."""
    imported_row: dict[str, Any] | None = None
    """As another program wrote it, with whatever columns that has."""
    conditions: str | None = None
    """The machine and the settings under which it was timed."""

    def details(self) -> dict[str, Any]:
        """The JSON that the cache and `export` keep beside the text."""
        if self.generated:
            left_out = ("text",) if self.generated.thought else ("text", "thought")
            return {name: value for name, value in asdict(self.generated).items() if name not in left_out}
        return {} if self.imported_row is None else {"row": self.imported_row}


@dataclass(frozen=True)
class Asked:
    """All of a question that the model is given."""

    text: str
    images: tuple[str, ...]
    pictures: tuple[str | None, ...]
    """The digest of each image, where it is known."""

    @classmethod
    def of(cls, question: Question, pictures: Mapping[str, str]) -> "Asked":
        return cls(question.text, question.images, tuple(map(pictures.get, question.images)))


@dataclass(frozen=True)
class RetiredAnswer:
    """One that a run held, and that no longer counts."""

    question_id: QuestionId
    asked: Asked
    answer: StoredAnswer
    reason: str
    revivable: bool
    """Whether it counts again once the benchmark asks the same again."""
