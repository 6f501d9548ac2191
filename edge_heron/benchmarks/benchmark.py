"""A benchmark: questions on images, and what a judge needs to mark their answers."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from edge_heron.events import QuestionId
from edge_heron.image_files import locate, read_image_file
from edge_heron_models.hashing import content_key

MODEL_WRITTEN = "model-written by "
"""How the `reference_id` of a reference from `sync` begins."""


@dataclass(frozen=True)
class Rubric:
    role: str
    prompt: str
    closing_line: bool = True
    """Whether Heron-Bench's fixed last line follows the prompt."""
    temperature: float | None = None
    """What the benchmark's authors judged at, where that was not 0."""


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
class Benchmark:
    name: str
    images: Path
    questions: tuple[Question, ...]
    """In order of id."""
    root: Path | None = None
    """No image may lie outside this folder, or by default outside `images`."""
    language: str | None = None

    @cached_property
    def key(self) -> str:
        """Equal for two copies of a benchmark, whatever their names, places and line order."""
        return content_key(
            [
                [
                    q.id,
                    q.image,
                    q.text,
                    q.category,
                    q.subcategory,
                    q.context,
                    q.reference,
                    *vars(q.rubric).values(),
                ]
                for q in self.questions
            ]
        )

    def image_path(self, image: str) -> Path:
        return locate(self.images, image)

    def read_image(self, image: str) -> bytes:
        return read_image_file(self.image_path(image), within=self.root or self.images)


def by_image(questions: Iterable[Question]) -> dict[str, list[Question]]:
    groups: dict[str, list[Question]] = {}
    for question in questions:
        groups.setdefault(question.image, []).append(question)
    return groups
