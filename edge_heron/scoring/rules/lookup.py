"""Scoring an answer by the rule that its question names."""

from collections.abc import Callable

from edge_heron.records.questions import Question
from edge_heron.records.scores import Score
from edge_heron.scoring.rules import choice, match, published
from edge_heron.scoring.rules.outcomes import wrong
from edge_heron.text.reasoning import split_reasoning

_RULES: dict[str, Callable[[Question, str], Score]] = {
    "match": match.score,
    "choice": choice.score,
    "cer": published.cer,
    "char-f1": published.char_f1,
    "fields": published.fields,
    "vqa": published.vqa,
}


def score_by_rule(question: Question, answer: str) -> Score:
    """From 0 to 1. A model's reasoning is no part of its answer."""
    split = split_reasoning(answer)
    if split.unfinished:
        return wrong("The answer ends before its reasoning does.")
    return _RULES[question.scorer](question, split.reply)
