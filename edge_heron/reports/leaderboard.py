"""Each run under each judge, and the boards on which runs may be ranked together."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from edge_heron.records.measurements import Drift
from edge_heron.records.questions import MODEL_WRITTEN, Question
from edge_heron.records.runs import IMPORTED, ModelInfo, Run
from edge_heron.reports.reproduce import commands
from edge_heron.reports.results import Results, run_results
from edge_heron.reports.speed import DeviceFigures, Speed, device_figures, run_speed
from edge_heron.scoring.aggregate import CATEGORIES, Scores, category_scores, subcategory_scores
from edge_heron.scoring.intervals import Interval, Intervals, category_intervals, subcategory_intervals
from edge_heron.store import runs
from edge_heron.store.database import Store
from edge_heron.store.measurements import device_measurements, load_drift
from edge_heron.store.questions import load_questions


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
    def model_info(self) -> ModelInfo:
        """`model` and `drift` are dictionaries in the API. These two give them as records."""
        return ModelInfo.model_validate(self.model)

    @property
    def drift_record(self) -> Drift | None:
        return Drift(**self.drift) if self.drift else None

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


def _run_reports(store: Store, run: Run, questions: list[Question]) -> list[RunReport]:
    texts = runs.answer_texts(store, run.name)
    stored = () if run.fingerprint == IMPORTED else runs.run_answers(store, run.name).values()
    generated = [answer.generated for answer in stored if answer.generated]
    names, drift = {question.category for question in questions}, load_drift(store, run.name)
    unjudged = RunReport(
        name=run.name,
        judge=None,
        questions=len(questions),
        answered=len(texts),
        judged=0,
        failed=0,
        scores=None,
        intervals=None,
        subcategories=None,
        subcategory_intervals=None,
        benchmark=run.benchmark_name,
        benchmark_key=run.benchmark,
        categories=[name for name in CATEGORIES if name in names] + sorted(names - set(CATEGORIES)),
        images=len({question.image for question in questions}),
        model_written_references=sum(q.reference_id.startswith(MODEL_WRITTEN) for q in questions),
        judge_key=None,
        judge_endpoint=None,
        judge_parameters=None,
        judge_models=[],
        cost_usd=None,
        model=run.model.as_json(),
        settings=run.decoding.settings(),
        backends=sorted(map(asdict, {answer.backend for answer in generated}), key=str),
        speed=run_speed(generated),
        device=device_figures(device_measurements(store, run.name)),
        drift=asdict(drift) if drift else None,
        reproduce=commands(run, None),
    )
    found = run_results(store, run.name, questions, texts)
    return [_with_results(unjudged, run, questions, results) for results in found] or [unjudged]


def _with_results(unjudged: RunReport, run: Run, questions: list[Question], results: Results) -> RunReport:
    judge, scored = results.judge, results.scores
    costs = [verdict.cost_usd for verdict in results.verdicts if verdict.cost_usd is not None]
    return replace(
        unjudged,
        judge=judge.name,
        judged=len(scored),
        failed=len(results.unscored),
        scores=category_scores(questions, scored) if scored else None,
        intervals=category_intervals(questions, scored) if scored else None,
        subcategories=subcategory_scores(questions, scored) if scored else None,
        subcategory_intervals=subcategory_intervals(questions, scored) if scored else None,
        judge_key=judge.key,
        judge_endpoint=judge.endpoint,
        judge_parameters=judge.parameters,
        judge_models=sorted({verdict.model for verdict in results.verdicts if verdict.model}),
        cost_usd=math.fsum(costs) if costs else None,
        reproduce=commands(run, judge),
    )
