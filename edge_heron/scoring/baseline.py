"""The score of a model that never looks: one answer, given to every question."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from edge_heron.records.questions import FIELDS, JUDGE, Question
from edge_heron.scoring.rules.lookup import score_by_rule
from edge_heron.text.folding import plain
from edge_heron.text.json_objects import whole_object


@dataclass(frozen=True)
class ConstantAnswer:
    text: str
    score: float


def best_constant_answer(questions: Sequence[Question]) -> ConstantAnswer | None:
    """The commonest reference, or each field's commonest value. None where a judge does the scoring."""
    if not questions or any(question.scorer == JUDGE for question in questions):
        return None
    tried = (ConstantAnswer(text, _score(questions, text)) for text in _commonest(questions))
    return max(tried, key=lambda each: each.score, default=None)


def _score(questions: Sequence[Question], answer: str) -> float:
    return 100 * sum(score_by_rule(question, answer).points for question in questions) / len(questions)


def _commonest(questions: Sequence[Question]) -> Iterator[str]:
    texts = Counter[str]()
    spellings: dict[str, str] = {}
    fields: dict[str, Counter[str]] = {}
    for question in questions:
        if question.scorer == FIELDS:
            for name, value in (whole_object(question.reference) or {}).items():
                fields.setdefault(name, Counter())[json.dumps(value)] += 1
            continue
        accepted = {plain(each).lower().strip(): each for each in question.reference.split("|")}
        texts.update(accepted.keys())
        spellings |= accepted
    yield from (spellings[text] for text, _ in texts.most_common(1))
    if fields:
        values = {name: json.loads(counts.most_common(1)[0][0]) for name, counts in fields.items()}
        yield json.dumps(values, ensure_ascii=False)
