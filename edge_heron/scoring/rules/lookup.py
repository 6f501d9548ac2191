"""Scoring an answer by the rule that its question names."""

from collections.abc import Callable

from edge_heron.records.questions import Question
from edge_heron.records.scores import Score
from edge_heron.scoring.rules import cer, char_f1, choice, fields, match, vqa
from edge_heron.scoring.rules.outcomes import wrong
from edge_heron.text.reasoning import split_thought

_RULES: dict[str, Callable[[Question, str], Score]] = {
    "match": match.score,
    "choice": choice.score,
    "cer": cer.score,
    "char-f1": char_f1.score,
    "fields": fields.score,
    "vqa": vqa.score,
}


def score_by_rule(question: Question, answer: str) -> Score:
    """From 0 to 1. A reasoning model's thought is no part of its answer."""
    split = split_thought(answer)
    if split.unfinished:
        return wrong("The answer ends before its thought does.")
    return _RULES[question.scorer](question, split.reply)
