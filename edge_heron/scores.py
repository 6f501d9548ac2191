"""Heron-Bench's score: the model's marks as a percentage of the reference answer's."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from edge_heron.benchmarks.benchmark import Question
from edge_heron.events import QuestionId
from edge_heron.judge.judges import Judge
from edge_heron.judge.verdict import Marks, Verdict
from edge_heron.store import runs
from edge_heron.store.database import Store
from edge_heron.store.questions import load_questions
from edge_heron.store.verdicts import run_verdicts

CATEGORIES = ("conv", "detail", "complex")
Scores = dict[str, float | None]


@dataclass(frozen=True)
class RunReport:
    """One run under one judge. The field names are the keys of `report --json`."""

    name: str
    judge: str | None
    questions: int
    answered: int
    judged: int
    failed: int
    scores: Scores | None
    subcategories: Scores | None
    benchmark: str
    benchmark_key: str
    judge_endpoint: str | None
    judge_parameters: dict[str, Any] | None
    model: dict[str, Any]
    settings: dict[str, Any]
    judge_models: list[str]
    """As the replies name them. More than one means that the judge changed under its name."""
    cost_usd: float | None


def report(store: Store) -> list[RunReport]:
    reports = []
    for run in runs.list_runs(store):
        questions, answered = load_questions(store, run.benchmark), runs.count_answers(store, run.name)
        by_judge: list[tuple[Judge | None, dict[QuestionId, Verdict]]] = [
            *run_verdicts(store, run.name).items()
        ]
        for judge, verdicts in by_judge or [(None, {})]:
            marks = {key: verdict.marks for key, verdict in verdicts.items() if verdict.marks}
            costs = [verdict.cost_usd for verdict in verdicts.values() if verdict.cost_usd is not None]
            reports.append(
                RunReport(
                    name=run.name,
                    judge=judge.name if judge else None,
                    questions=len(questions),
                    answered=answered,
                    judged=len(marks),
                    failed=len(verdicts) - len(marks),
                    scores=category_scores(questions, marks) if marks else None,
                    subcategories=_scores_by(lambda q: q.subcategory, questions, marks) if marks else None,
                    benchmark=run.benchmark_name,
                    benchmark_key=run.benchmark,
                    judge_endpoint=judge.endpoint if judge else None,
                    judge_parameters=judge.parameters if judge else None,
                    model=run.model,
                    settings=run.settings,
                    judge_models=sorted({v.model for v in verdicts.values() if v.model}),
                    cost_usd=math.fsum(costs) if costs else None,
                )
            )
    return reports


def category_scores(questions: Sequence[Question], marks: Mapping[QuestionId, Marks]) -> Scores:
    """The average needs every category of the benchmark: a mean of fewer is a different number."""
    scores = _scores_by(lambda question: question.category, questions, marks)
    known = [score for score in scores.values() if score is not None]
    average = math.fsum(known) / len(known) if len(known) == len(scores) else None
    return dict.fromkeys(CATEGORIES) | scores | {"average": average}


def _scores_by(
    group_of: Callable[[Question], str | None],
    questions: Sequence[Question],
    marks: Mapping[QuestionId, Marks],
) -> Scores:
    groups: dict[str, list[Marks]] = {}
    for question in questions:
        if (group := group_of(question)) is not None:
            groups.setdefault(group, []).extend([marks[question.id]] if question.id in marks else [])
    return {group: _ratio(groups[group]) for group in sorted(groups)}


def _ratio(marks: list[Marks]) -> float | None:
    reference = math.fsum(pair.reference for pair in marks)
    return 100 * math.fsum(pair.answer for pair in marks) / reference if reference else None
