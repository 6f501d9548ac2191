"""Every scorer that there is."""

from collections.abc import Mapping, Sequence

from edge_heron.records.judges import Judge
from edge_heron.records.questions import Question, QuestionId
from edge_heron.records.verdicts import Verdict
from edge_heron.scoring.by_hand import HandMarks, hand_scorers
from edge_heron.scoring.by_rule import rule_scorers
from edge_heron.scoring.judge_ratio import JudgeRatio
from edge_heron.scoring.scorer import Scorer


def scorers_for(
    questions: Sequence[Question],
    verdicts: Mapping[Judge, Mapping[QuestionId, Verdict]],
    marks: HandMarks,
) -> list[Scorer]:
    """For one run, given what each judge and the user have said of it."""
    return [
        *rule_scorers(questions),
        *(JudgeRatio(judge, said) for judge, said in verdicts.items()),
        *hand_scorers(questions, marks),
    ]
