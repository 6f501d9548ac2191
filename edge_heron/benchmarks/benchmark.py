"""A benchmark: questions on images, and what it takes to score their answers."""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING

from edge_heron.files.images import locate, read_image_file
from edge_heron.files.row import TableRow, excerpt
from edge_heron.records.decoding import Decoding
from edge_heron.records.questions import FIELDS, Question, QuestionId, Rubric, benchmark_key, rotations
from edge_heron.records.runs import BenchmarkSource
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key

if TYPE_CHECKING:
    from PIL import Image

COCO_PREFIX = "COCO_val2014_"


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
class MissingRules:
    layout: str
    folder: Path


@dataclass(frozen=True)
class Benchmark:
    name: str
    images: Path
    questions: tuple[Question, ...]
    """In their table's order. Heron-Bench's layout, which joins several files, is in order of id."""
    root: Path | None = None
    """No image may lie outside this folder, or by default outside `images`."""
    language: str | None = None
    english: Mapping[QuestionId, str] = field(default_factory=dict)
    """The questions that these were translated from."""
    baselines: Mapping[str, Path] = field(default_factory=dict)
    missing_rules: MissingRules | None = None
    """Set where no rule.json was found. The rubrics are then blank, which is enough to answer."""
    max_new_tokens: int | None = None
    """The length of an answer in the benchmark's own protocol."""
    source: BenchmarkSource | None = None
    """None for a named benchmark, which nobody edits."""
    schema: str | None = None
    """What the answers to its questions with fields are held to."""
    left_out: frozenset[QuestionId] = frozenset()
    """The ids of a published file's rows that cannot be scored."""

    def decoding(self, given: Decoding) -> Decoding:
        """With this benchmark's own length limit and schema, where `given` has none."""
        schema = given.schema or self.schema
        if self.schema and not given.schema and (others := [q for q in self.questions if q.scorer != FIELDS]):
            raise EdgeHeronError(
                f"the schema of {self.name} would also apply to question {others[0].id}, which has no "
                "fields; give such questions a folder of their own, or pass `schema='none'`"
            )
        return replace(
            given,
            max_new_tokens=given.max_new_tokens or self.max_new_tokens,
            schema=schema if self.schema else given.enforced_schema,
        )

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
        from edge_heron.files.image_decoding import decode_image  # judging and reporting load no Pillow

        return decode_image(self.read_image(image), self.image_path(image), within)


def image_name(row: TableRow, cell: str) -> str:
    name = unicodedata.normalize("NFC", cell.strip())
    if max(map(len, re.split(r"[/\\]", name))) > 255 or len(name) > 400:
        raise row.error(f"{excerpt(name)!r} is too long for a file's name; base64 needs a UTF-8 TSV")
    path = PureWindowsPath(name)  # knows both separators, and drives
    if path.anchor or ".." in path.parts or "\0" in name or "://" in name:
        raise row.error(f"the image {excerpt(name, 200)!r} lies outside the benchmark's folder")
    return path.as_posix()


def subset(benchmark: Benchmark, size: int) -> Benchmark:
    """It is the same on every machine and whatever the rows' order, and holds every smaller subset."""
    groups = rotations(benchmark.questions)
    if size >= len(groups):
        return benchmark
    categories: dict[str, list[tuple[str, QuestionId]]] = {}
    for question, *_ in groups.values():
        categories.setdefault(question.category, []).append((content_key("sample", question.id), question.id))
    # Sainte-Laguë's order of seats: wherever the queue is cut, each category has its share.
    queue = sorted(
        (Fraction(2 * rank + 1, len(members)), lot, key)
        for members in categories.values()
        for rank, (lot, key) in enumerate(sorted(members))
    )
    drawn = {question.id for _, _, key in queue[:size] for question in groups[key]}
    questions = tuple(question for question in benchmark.questions if question.id in drawn)
    return replace(benchmark, name=f"{benchmark.name}-sample{size}", questions=questions, baselines={})
