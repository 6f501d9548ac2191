"""Scoring an answer by the rule that its question names."""

from collections.abc import Callable

from edge_heron.records.questions import FIELDS, Question
from edge_heron.records.scores import Score
from edge_heron.scoring.rules import choice, fields, match, published
from edge_heron.scoring.rules.outcomes import wrong
from edge_heron.text.json_objects import whole_object
from edge_heron.text.reasoning import split_reasoning

_RULES: dict[str, Callable[[Question, str], Score]] = {
    "match": match.score,
    "choice": choice.score,
    "cer": published.cer,
    "char-f1": published.char_f1,
    "fields": fields.score,
    "vqa": published.vqa,
}


def score_by_rule(question: Question, answer: str) -> Score:
    """From 0 to 1. A model's reasoning is no part of its answer."""
    if question.scorer == FIELDS and whole_object(answer) is not None:  # a tag in it is part of a value
        return fields.score(question, answer)
    split = split_reasoning(answer)
    if split.unfinished and question.scorer != FIELDS:
        return wrong("The answer ends before its reasoning does.")
    return _RULES[question.scorer](question, split.reply)
