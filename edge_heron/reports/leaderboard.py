"""Each run under each judge, and the boards on which runs may be ranked together."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from edge_heron.benchmarks.benchmark import MODEL_WRITTEN, Question
from edge_heron.events import QuestionId
from edge_heron.judge.judges import Judge
from edge_heron.judge.verdict import Marks, Verdict
from edge_heron.reports.intervals import Interval, Intervals, category_intervals, subcategory_intervals
from edge_heron.reports.reproduce import commands
from edge_heron.reports.scores import CATEGORIES, Scores, category_scores, subcategory_scores
from edge_heron.reports.speed import DeviceFigures, Speed, device_figures, run_speed
from edge_heron.store import runs
from edge_heron.store.database import Store
from edge_heron.store.measurements import load_measurements
from edge_heron.store.questions import load_questions
from edge_heron.store.verdicts import run_verdicts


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
    intervals: Intervals | None
    subcategories: Scores | None
    subcategory_intervals: Intervals | None
    benchmark: str
    benchmark_key: str
    categories: list[str]
    images: int
    model_written_references: int
    judge_key: str | None
    judge_endpoint: str | None
    judge_parameters: dict[str, Any] | None
    judge_models: list[str]
    """As the replies name them. More than one means that the judge changed under its name."""
    cost_usd: float | None
    model: dict[str, Any]
    settings: dict[str, Any]
    backends: list[dict[str, Any]]
    speed: Speed | None
    device: DeviceFigures | None
    drift: dict[str, Any] | None
    reproduce: list[str]

    @property
    def average(self) -> float | None:
        return (self.scores or {}).get("average")

    @property
    def average_interval(self) -> Interval | None:
        return (self.intervals or {}).get("average")

    @property
    def whole(self) -> bool:
        return self.judged == self.questions and self.average is not None


@dataclass(frozen=True)
class Board:
    """Runs on one benchmark under one judge, the best first. A partial run has no rank, and comes last."""

    entries: list[RunReport]
    qualifier: str = ""
    """What tells it from another board of the same title."""

    @property
    def title(self) -> str:
        first = self.entries[0]
        state = f"judged by {first.judge} ({first.judge_endpoint})" if first.judge else "not judged yet"
        return f"{first.benchmark}, {state}{self.qualifier}"

    def rank(self, entry: RunReport) -> int | None:
        better = [
            other for other in self.entries if other.whole and (other.average or 0) > (entry.average or 0)
        ]
        return len(better) + 1 if entry.whole else None

    @property
    def remarks(self) -> list[str]:
        first, models = self.entries[0], sorted({m for entry in self.entries for m in entry.judge_models})
        remarks = []
        if any(entry.judged and not entry.whole for entry in self.entries):
            remarks.append("* From the judged questions only, so not comparable with a whole run.")
        if first.model_written_references:
            remarks.append(
                f"{first.model_written_references} references are model-written, from the context alone."
            )
        if len(models) > 1:
            remarks.append(f"The judge changed under its name: it has answered as {', '.join(models)}.")
        return remarks


def marks_of(verdicts: dict[QuestionId, Verdict]) -> dict[QuestionId, Marks]:
    return {key: verdict.marks for key, verdict in verdicts.items() if verdict.marks}


def report(store: Store, names: Sequence[str] = ()) -> list[RunReport]:
    benchmarks: dict[str, list[Question]] = {}
    reports = []
    for run in [runs.require_run(store, name) for name in dict.fromkeys(names)] or runs.list_runs(store):
        if run.benchmark not in benchmarks:
            benchmarks[run.benchmark] = load_questions(store, run.benchmark)
        reports += _run_reports(store, run, benchmarks[run.benchmark])
    return reports


def boards(reports: Sequence[RunReport]) -> list[Board]:
    groups: dict[object, list[RunReport]] = {}
    for entry in sorted(reports, key=lambda entry: (entry.benchmark, entry.judge is None, entry.judge or "")):
        groups.setdefault((entry.benchmark_key, entry.judge_key), []).append(entry)
    found = [
        Board(sorted(group, key=lambda e: (not e.whole, -(e.average or 0)))) for group in groups.values()
    ]
    return [_qualified(board, [other for other in found if other.title == board.title]) for board in found]


def _qualified(board: Board, namesakes: list[Board]) -> Board:
    first, others = board.entries[0], [other.entries[0] for other in namesakes]
    qualifier = f", version {first.benchmark_key[:6]}" * any(
        o.benchmark_key != first.benchmark_key for o in others
    )
    if any(other.judge_key != first.judge_key for other in others):
        qualifier += f", with {json.dumps(first.judge_parameters)}"
    return Board(board.entries, qualifier)


def _run_reports(store: Store, run: runs.Run, questions: list[Question]) -> list[RunReport]:
    details = (
        []
        if run.fingerprint == runs.IMPORTED
        else [a.details for a in runs.run_answers(store, run.name).values()]
    )
    backends = {str(entry["backend"]): entry["backend"] for entry in details if "backend" in entry}
    names = {question.category for question in questions}
    shared: dict[str, Any] = {
        "name": run.name,
        "questions": len(questions),
        "answered": runs.count_answers(store, run.name),
        "benchmark": run.benchmark_name,
        "benchmark_key": run.benchmark,
        "categories": [name for name in CATEGORIES if name in names] + sorted(names - set(CATEGORIES)),
        "images": len({question.image for question in questions}),
        "model_written_references": sum(q.reference_id.startswith(MODEL_WRITTEN) for q in questions),
        "model": run.model,
        "settings": run.settings,
        "backends": [backends[key] for key in sorted(backends)],
        "speed": run_speed(details),
        "device": device_figures(load_measurements(store, run.name, "device")),
        "drift": next(reversed(load_measurements(store, run.name, "drift")), None),
    }
    by_judge: list[tuple[Judge | None, dict[QuestionId, Verdict]]] = [*run_verdicts(store, run.name).items()]
    reports = []
    for judge, verdicts in by_judge or [(None, {})]:
        marks = marks_of(verdicts)
        costs = [verdict.cost_usd for verdict in verdicts.values() if verdict.cost_usd is not None]
        reports.append(
            RunReport(
                judge=judge.name if judge else None,
                judged=len(marks),
                failed=len(verdicts) - len(marks),
                scores=category_scores(questions, marks) if marks else None,
                intervals=category_intervals(questions, marks) if marks else None,
                subcategories=subcategory_scores(questions, marks) if marks else None,
                subcategory_intervals=subcategory_intervals(questions, marks) if marks else None,
                judge_key=judge.key if judge else None,
                judge_endpoint=judge.endpoint if judge else None,
                judge_parameters=judge.parameters if judge else None,
                judge_models=sorted({verdict.model for verdict in verdicts.values() if verdict.model}),
                cost_usd=math.fsum(costs) if costs else None,
                reproduce=commands(run, judge),
                **shared,
            )
        )
    return reports
