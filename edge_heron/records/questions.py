"""A question, and what it takes to score its answer."""

import re
import string
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from edge_heron_models.hashing import content_key

QuestionId = int | str
MODEL_WRITTEN = "model-written by "
"""How the `reference_id` of a reference from `sync` begins."""
DRAFTED = "drafted by "
"""How that of a reference begins which a model drafted and a person confirmed."""
JUDGE = "judge"
FIELDS = "fields"
SCORERS = ("match", "choice", "cer", "char-f1", FIELDS, "vqa", JUDGE)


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
    """All that the model is asked, with any options and instruction."""
    category: str
    subcategory: str | None
    context: str
    """A description of the image, which is all that the judge sees of it."""
    reference: str
    """Empty until it is written. `|` separates the answers for `match` and `vqa`."""
    reference_id: str
    rubric: Rubric
    scorer: str = JUDGE
    options: tuple[str, ...] = ()
    """For `choice`: the texts of A, B and so on."""
    more_images: tuple[str, ...] = ()

    @property
    def images(self) -> tuple[str, ...]:
        return (self.image, *self.more_images)

    @property
    def is_unlabelled(self) -> bool:
        """It can be answered, and will be scored once it has a reference."""
        return self.scorer != JUDGE and not self.reference

    @property
    def highest_mark(self) -> int:
        """The most that the user can give an answer, which the reference is taken to deserve."""
        return 10 if self.scorer == JUDGE else 1

    @property
    def letters(self) -> list[str]:
        return list(string.ascii_uppercase[: len(self.options)])


def question_id(value: object) -> QuestionId:
    """7, 7.0, "7" and "7.0" name the same question. Raises ValueError for what can name none."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, int) and not isinstance(value, bool):
        return value
    if isinstance(value, str) and (text := value.strip()):
        return int(whole[1]) if (whole := re.fullmatch(r"(0|-?[1-9][0-9]{0,99})(\.0)?", text)) else text
    raise ValueError(value)


def id_order(key: QuestionId) -> tuple[bool, QuestionId]:
    return isinstance(key, str), key


def by_image(questions: Iterable[Question]) -> dict[str, list[Question]]:
    groups: dict[str, list[Question]] = {}
    for question in questions:
        groups.setdefault(question.image, []).append(question)
    return groups


def rotations(questions: Sequence[Question]) -> dict[QuestionId, list[Question]]:
    """Each question with its copies. MMBench repeats one with rotated options, a million ids on."""
    by_id = {question.id: question for question in questions}
    groups = {question.id: [question] for question in questions}
    for copy in questions:
        first = by_id.get(copy.id % 10**6, copy) if isinstance(copy.id, int) and copy.options else copy
        if first is not copy and (first.images, sorted(first.options)) == (copy.images, sorted(copy.options)):
            groups[first.id] += groups.pop(copy.id)
    return groups


def benchmark_key(questions: Iterable[Question]) -> str:
    """Equal for two copies of a benchmark, whatever their names, places and line order.

    Released caches hold these values. A field may join only where it differs from its default.
    """
    rows = []
    for q in sorted(questions, key=lambda question: id_order(question.id)):
        rubric = {name: getattr(q.rubric, name) for name in ("role", "prompt", "closing_line", "temperature")}
        rows.append([q.id, q.image, q.text, q.category, q.subcategory, q.context, q.reference, rubric])
        later = {"scorer": q.scorer != JUDGE and q.scorer, "options": q.options, "more_images": q.more_images}
        rows[-1] += [{name: value} for name, value in later.items() if value]
    return content_key(rows)


def without_rubric(question: Question) -> Question:
    return replace(question, rubric=replace(question.rubric, role="", prompt=""))
