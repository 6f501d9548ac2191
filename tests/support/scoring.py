"""Scoring one answer by rule."""

from edge_heron.records.questions import Question, Rubric
from edge_heron.scoring.rules.lookup import score_by_rule


def scored(reference, answer, question="", scorer="match", options=()):
    asked = Question(
        0, "a.png", question, "all", None, "", reference, "", Rubric("", ""), scorer, tuple(options)
    )
    return score_by_rule(asked, answer)
