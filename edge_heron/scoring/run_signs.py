"""Signs of trouble that show only beside a run's other answers, or beside its prompt."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from edge_heron.records.decoding import Decoding
from edge_heron.records.questions import Question, QuestionId
from edge_heron.scoring.rules.fields import same_value
from edge_heron.text.folding import plain
from edge_heron.text.json_objects import objects_in, whole_object

_FEWEST_IMAGES = 5
_NEARLY_ALL = 0.9
_EXAMPLE = re.compile(
    r"(?:\be\.g\.|\b(?:for )?example|\bsuch as|例えば|たとえば|例(?=[:)】]))[,:)】、 ]*[\"'「]?(.{1,60}?)"
    r"(?:[\"'」)。、]|,(?!\d)|\.(?!\w)|のように|など|$)",
    re.M,
)


def same_everywhere(questions: Sequence[Question], texts: Mapping[QuestionId, str]) -> set[QuestionId]:
    """Where nearly every image gets one answer, to any question or to one, and the references differ."""
    groups: dict[str | None, list[Question]] = {}
    for question in (question for question in questions if texts.get(question.id, "").strip()):
        for key in (None, question.text):
            groups.setdefault(key, []).append(question)
    found: set[QuestionId] = set()
    for group in groups.values():
        ((usual, count),) = Counter(_bare(texts[q.id]) for q in group).most_common(1)
        alike = [question for question in group if _bare(texts[question.id]) == usual]
        references = Counter(q.reference or q.id for q in alike)
        if (
            count >= _NEARLY_ALL * len(group)
            and len({question.image for question in alike}) >= _FEWEST_IMAGES
            and max(references.values()) < _NEARLY_ALL * count
        ):
            found.update(question.id for question in alike)
    return found


def copies_the_example(question: Question, answer: str, decoding: Decoding) -> bool:
    """The answer, or half of its fields, is the prompt's example where the reference is something else."""
    prompt = f"{decoding.system or ''}\n{decoding.asked(question.text)}"
    examples = [found[1] for found in _EXAMPLE.finditer(plain(prompt).lower())]
    given = next(objects_in(answer), None)
    if given is None:
        return _is_among(_bare(answer), examples) and not _is_among(_bare(answer), [question.reference])
    reference = whole_object(question.reference) or {}
    shown = list(objects_in(prompt))
    values = {name: value for name, value in given.items() if value and value is not True}
    copied = [
        name
        for name, value in values.items()
        if _is_among(value, [*examples, *(each.get(name) for each in shown)])
        and not _is_among(value, [reference.get(name)])
    ]
    return bool(copied) and 2 * len(copied) >= len(values)


def _is_among(value: object, others: Sequence[object]) -> bool:
    return any(other is not None and (other == value or same_value(other, value)) for other in others)


def _bare(text: str) -> str:
    return plain(text).lower().strip(' 。."「」').removesuffix("です")
