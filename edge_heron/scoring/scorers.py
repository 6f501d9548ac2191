"""Every scorer that there is."""

from collections.abc import Mapping

from edge_heron.records.judges import Judge
from edge_heron.records.questions import QuestionId
from edge_heron.records.verdicts import Verdict
from edge_heron.scoring.judge_ratio import JudgeRatio
from edge_heron.scoring.scorer import Scorer


def scorers_for(verdicts: Mapping[Judge, Mapping[QuestionId, Verdict]]) -> list[Scorer]:
    """For one run, given what each judge has said of it."""
    return [JudgeRatio(judge, said) for judge, said in verdicts.items()]
