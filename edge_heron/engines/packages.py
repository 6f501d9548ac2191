"""A package: a model with the settings that it was measured under. See docs/formats.md."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, StringConstraints

from edge_heron.files.schemas import SCHEMA_FILE
from edge_heron.records.answers import Answer
from edge_heron.records.cards import Card
from edge_heron.records.decoding import SAMPLING_FILTERS, SETTINGS, Decoding
from edge_heron.records.model import Model
from edge_heron.records.schemas import NO_SCHEMA
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key
from edge_heron_models.jsonfile import parse, read_object

PACKAGE_FILE = "edge-heron.json"
MODEL_FOLDER, CHECKS_FOLDER = "model", "checks"
FORMAT_VERSION = 1
REMEDY = "copy the package again, or make it again with edge-heron package"
_Inside = Annotated[str, StringConstraints(pattern=r"^(model|checks)(/[^/\\.][^/\\]*)?$")]
_UNSEALED = ("seal", "card")


class RecordedAnswer(BaseModel):
    images: list[_Inside]
    question: str
    text: str
    tokens: list[str]
    """The bytes of each, in hexadecimal."""
    near_ties: list[list[str]]
    """For each token, the others that the model nearly took."""


@dataclass(frozen=True)
class PackagedAnswer(Answer):
    overrides: tuple[str, ...] = ()
    """The settings under which it was answered that are not the measured ones."""
    needs_review: bool | None = None
    """Its confidence is below the package's threshold. None where no threshold applies."""


class Package(BaseModel):
    format_version: int = FORMAT_VERSION
    run: str
    model: _Inside
    mmproj: _Inside | None
    fingerprint: str
    tiling: bool
    max_image_tokens: int | None
    settings: dict[str, Any]
    question: str | None
    """Where the benchmark asked the same of every photo."""
    image_counts: list[int]
    """How many images the benchmark's questions had."""
    threshold: float | None
    field_thresholds: dict[str, float]
    checks: list[RecordedAnswer] = []
    card: Card

    def write(self, folder: Path) -> None:
        fields = self.model_dump(mode="json")
        text = json.dumps(fields | {"seal": _seal(fields)}, ensure_ascii=False, indent=2)
        (folder / PACKAGE_FILE).write_text(text + "\n", encoding="utf-8")

    def model_in(self, folder: Path, device: Model) -> Model:
        return replace(
            device,
            name=folder / self.model,
            mmproj=self.mmproj and folder / self.mmproj,
            tiling=self.tiling,
            max_image_tokens=self.max_image_tokens,
        )

    def decoding(self, given: Mapping[str, Any]) -> Decoding:
        """None for a setting keeps the package's."""
        chosen = {name: value for name, value in given.items() if value is not None}
        settings: dict[str, Any] = {"schema": NO_SCHEMA, **self.settings, **chosen}
        return Decoding(**settings)

    def overrides(
        self,
        decoding: Decoding,
        question: str | None = None,
        images: int | None = None,
        has_history: bool = False,
    ) -> tuple[str, ...]:
        """The names of what differs from the measured run, and could change an answer."""
        ours, theirs = (replace(d, schema=d.enforced_schema) for d in (self.decoding({}), decoding))
        idle = {"top_logprobs", *(() if decoding.temperature else SAMPLING_FILTERS)}
        idle |= set() if decoding.temperature and ours.temperature else {"seed"}
        names = [
            name for name in SETTINGS if name not in idle and getattr(ours, name) != getattr(theirs, name)
        ]
        if self.question and question is not None and question.strip() != self.question.strip():
            names.append("question")
        if images is not None and images not in self.image_counts:
            names.append("images")
        if has_history:
            names.append("history")
        return tuple(names)

    def annotated(self, answer: Answer, overrides: Sequence[str]) -> PackagedAnswer:
        review = None
        # A length limit cuts an answer off or leaves it as it was.
        if self.threshold is not None and set(overrides) <= {"max_new_tokens"}:
            review = answer.stop_reason != "stop" or (answer.confidence or 0) < self.threshold
        return PackagedAnswer(**vars(answer), overrides=tuple(overrides), needs_review=review)


def override_notice(names: Sequence[str]) -> str:
    return f"This overrides what the package was measured with, so its card may not hold: {', '.join(names)}"


def is_package(path: str | Path) -> bool:
    """One that has lost its settings file is still known by the rest."""
    folder = Path(path).expanduser()
    return os.path.lexists(folder / PACKAGE_FILE) or all(
        os.path.lexists(folder / name) for name in (MODEL_FOLDER, CHECKS_FOLDER)
    )


def read_package(folder: Path) -> Package:
    path = folder / PACKAGE_FILE
    try:
        fields = read_object(path)
    except EdgeHeronError as error:
        raise EdgeHeronError(f"{error}; {REMEDY}") from None
    version = fields.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise EdgeHeronError(f"{path} has format version {version}, which is too new; upgrade edge-heron")
    package = parse(Package, fields, path)
    if fields.get("seal") != _seal(fields):
        raise EdgeHeronError(
            f"{path} was edited, so it no longer holds what was measured; {REMEDY}. To try another setting, "
            "give it as a flag or in a request"
        )
    copy = folder / SCHEMA_FILE
    if copy.exists() and read_object(copy) != package.decoding({}).json_schema:
        raise EdgeHeronError(
            f"{copy} is not the schema that was measured; {REMEDY}, or move it and give it as `schema`"
        )
    return package


def unpack(model: Model) -> tuple[Model, Package | None]:
    """The model inside a package, with its image settings. Any other model stays as it is."""
    if model.base_url is not None or not is_package(model.name):
        return model, None
    folder = Path(model.name).expanduser()
    package = read_package(folder)
    is_resized = model.max_image_tokens not in (None, package.max_image_tokens)
    if is_resized or model.mmproj or (package.tiling and not model.tiling):
        raise fixed_images(folder)
    if not (folder / package.model).exists():
        raise EdgeHeronError(f"{folder / package.model} is missing; {REMEDY}")
    return package.model_in(folder, model), package


def fixed_images(folder: Path) -> EdgeHeronError:
    return EdgeHeronError(
        f"a package keeps the encoder and the image size that were measured; to try others, give "
        f"{folder / MODEL_FOLDER} as `model`"
    )


def _seal(fields: Mapping[str, Any]) -> str:
    return content_key({name: value for name, value in fields.items() if name not in _UNSEALED})
