"""Scoring an answer by the rule that its question names."""

import re
from collections.abc import Callable
from functools import lru_cache

from edge_heron.records.questions import FIELDS, Question
from edge_heron.records.scores import Score
from edge_heron.scoring.rules import choice, fields, match, published
from edge_heron.scoring.rules.outcomes import wrong
from edge_heron.text.json_objects import whole_object
from edge_heron.text.language import current_language, tr
from edge_heron.text.reasoning import split_reasoning

_RULES: dict[str, Callable[[Question, str], Score]] = {
    "match": match.score,
    "choice": choice.score,
    "cer": published.cer,
    "char-f1": published.char_f1,
    "vqa": published.vqa,
}


_WRAPPED = re.compile(
    r"\\boxed\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}|<answer>((?:(?!<answer>).)*?)</answer>"
    r"|<\|begin_of_box\|>((?:(?!<\|).)*)<\|end_of_box\|>|\A\s*```\w*\n(.*)\n```\s*\Z",
    re.S,
)


def unwrapped(reply: str) -> str:
    """What stands in the last of the markers that some models put around their final answer."""
    for _ in range(3):  # one may hold another
        if found := list(_WRAPPED.finditer(reply)):
            reply = found[-1][found[-1].lastindex or 0]
    return reply.strip()


def score_by_rule(question: Question, answer: str) -> Score:
    """From 0 to 1. A model's reasoning is no part of its answer."""
    return _score(question, answer, current_language())


@lru_cache(maxsize=16384)  # one command asks for a run's scores several times
def _score(question: Question, answer: str, language_of_reasons: str) -> Score:
    if question.scorer == FIELDS and whole_object(answer) is not None:  # a tag in it is part of a value
        return fields.score(question, answer)
    split = split_reasoning(answer)
    if question.scorer == FIELDS:
        return fields.score(question, split.reply)
    if split.unfinished:
        return wrong(tr("The answer ends before its reasoning does."))
    reply = split.reply if _WRAPPED.search(question.reference) else unwrapped(split.reply)
    return _RULES[question.scorer](question, reply)
