"""A benchmark: questions on images, and what a judge needs to mark their answers."""

import os
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING

from edge_heron.events import QuestionId
from edge_heron.files.images import locate, read_image_file
from edge_heron.files.row import Row
from edge_heron_models.hashing import content_key

if TYPE_CHECKING:
    from PIL import Image

MODEL_WRITTEN = "model-written by "
"""How the `reference_id` of a reference from `sync` begins."""
COCO_PREFIX = "COCO_val2014_"


@dataclass(frozen=True)
class Rubric:
    role: str
    prompt: str
    closing_line: bool = True
    """Whether Heron-Bench's fixed last line follows the prompt."""
    temperature: float | None = None
    """What the benchmark's authors judged at, where that was not 0."""


GENERAL_RUBRIC = Rubric(
    "Assistant",
    "Two assistants looked at a picture and answered the same question. You cannot see the picture, so take "
    "the context as a true account of it. Give each answer a mark from 1 (useless or false) to 10 (correct, "
    "complete and to the point). An answer in another language than the question's loses two marks. Judge "
    "each on its own, whichever came first.\n"
    "Write the two marks alone on your first line, Assistant 1's first, with one space between them. "
    "Give your reasons on the lines below.",
)


@dataclass(frozen=True)
class Question:
    id: QuestionId
    image: str
    text: str
    category: str
    subcategory: str | None
    context: str
    """A description of the image, which is all that the judge sees of it."""
    reference: str
    """Empty until a judge's model has written one."""
    reference_id: str
    rubric: Rubric


@dataclass(frozen=True)
class MissingRules:
    layout: str
    folder: Path


@dataclass(frozen=True)
class Benchmark:
    name: str
    images: Path
    questions: tuple[Question, ...]
    """In order of id."""
    root: Path | None = None
    """No image may lie outside this folder, or by default outside `images`."""
    language: str | None = None
    english: Mapping[QuestionId, str] = field(default_factory=dict)
    """The questions that these were translated from."""
    baselines: Mapping[str, Path] = field(default_factory=dict)
    missing_rules: MissingRules | None = None
    """Set where no rule.json was found. The rubrics are then blank, which is enough to answer."""

    @cached_property
    def key(self) -> str:
        return benchmark_key(self.questions)

    def with_questions(self, questions: Iterable[Question]) -> "Benchmark":
        """The same questions, now with their rubrics."""
        return replace(self, questions=tuple(questions), missing_rules=None)

    def image_path(self, image: str) -> Path:
        as_coco_has_it = self.images / (COCO_PREFIX + image)
        return as_coco_has_it if os.path.lexists(as_coco_has_it) else locate(self.images, image)

    def read_image(self, image: str) -> bytes:
        return read_image_file(self.image_path(image), within=self.root or self.images)

    def open_image(self, image: str, within: int | None = None) -> "Image.Image":
        from edge_heron.runtime.images import decode_image  # judging and reporting load no Pillow

        return decode_image(self.read_image(image), self.image_path(image), within)


def benchmark_key(questions: Iterable[Question]) -> str:
    """Equal for two copies of a benchmark, whatever their names, places and line order.

    Released caches hold these values. A field may join only where it differs from its default.
    """
    rows = []
    for q in questions:
        rubric = {name: getattr(q.rubric, name) for name in ("role", "prompt", "closing_line", "temperature")}
        rows.append([q.id, q.image, q.text, q.category, q.subcategory, q.context, q.reference, rubric])
    return content_key(rows)


def without_rubric(question: Question) -> Question:
    return replace(question, rubric=replace(question.rubric, role="", prompt=""))


def by_image(questions: Iterable[Question]) -> dict[str, list[Question]]:
    groups: dict[str, list[Question]] = {}
    for question in questions:
        groups.setdefault(question.image, []).append(question)
    return groups


def image_name(row: Row, column: str) -> str:
    name = unicodedata.normalize("NFC", row.text(column).strip())
    path = PureWindowsPath(name)  # knows both separators, and drives
    if path.anchor or ".." in path.parts or "\0" in name or "://" in name:
        raise row.error(f"the image {name!r} lies outside the benchmark's folder")
    return path.as_posix()
