"""Each run's figures under each judge."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from edge_heron.files.stamps import has_other_weights
from edge_heron.records.decoding import Decoding
from edge_heron.records.judges import RULES, YOU
from edge_heron.records.measurements import Drift
from edge_heron.records.questions import DRAFTED, JUDGE, MODEL_WRITTEN, SCORERS, Question, QuestionId
from edge_heron.records.runs import IMPORTED, ModelInfo, Run
from edge_heron.reports.field_figures import confidence_figures, field_figures
from edge_heron.reports.pictures import picture_sets
from edge_heron.reports.reproduce import commands
from edge_heron.reports.results import Results, run_results
from edge_heron.reports.speed import DeviceFigures, Speed, device_figures, run_speed
from edge_heron.scoring.aggregate import (
    CATEGORIES,
    Headline,
    Scores,
    category_scores,
    headline_of,
    if_unclear_are_right,
    pooled_score,
    subcategory_scores,
)
from edge_heron.scoring.confidence import DEFAULT_PRECISION, ConfidenceReport
from edge_heron.scoring.intervals import (
    Interval,
    Intervals,
    category_intervals,
    pooled_interval,
    subcategory_intervals,
)
from edge_heron.scoring.run_signs import copies_the_example, same_everywhere
from edge_heron.scoring.signs import signs
from edge_heron.store import runs
from edge_heron.store.connection import Store
from edge_heron.store.following import current_runs
from edge_heron.store.inputs import run_inputs
from edge_heron.store.judges import run_cost
from edge_heron.store.measurements import device_measurements, load_drift
from edge_heron.store.questions import load_questions
from edge_heron.store.retired import retired_answers
from edge_heron_models.errors import EdgeHeronError

SIGNS = ("cut_off", "empty", "looping", "wrong_language", "echo", "same_answer", "copied_example")


@dataclass(frozen=True, kw_only=True)
class RunReport:
    """One run under one judge. The field names are the keys of `report --json`.

    The defaults are those of a run that nothing has scored.
    """

    name: str
    judge: str | None = None
    questions: int
    answered: int
    judged: int = 0
    failed: int = 0
    scores: Scores | None = None
    intervals: Intervals | None = None
    subcategories: Scores | None = None
    subcategory_intervals: Intervals | None = None
    benchmark: str
    benchmark_key: str
    categories: list[str]
    images: int
    model_written_references: int
    drafted_references: int = 0
    """Those that this run's own model drafted, at any quantization, and that a person confirmed."""
    unlabelled: int = 0
    """The benchmark's questions that have no reference yet, and so no part in any score."""
    judge_key: str | None = None
    judge_endpoint: str | None = None
    judge_parameters: dict[str, Any] | None = None
    judge_models: list[str] = field(default_factory=list)
    """As the replies name them. All the marks are from one."""
    cost_usd: float | None = None
    model: dict[str, Any]
    settings: dict[str, Any]
    backends: list[dict[str, Any]]
    speed: Speed | None
    device: DeviceFigures | None
    drift: dict[str, Any] | None
    reproduce: list[str]
    pooled: float | None = None
    """The score over all questions, whatever their category."""
    pooled_interval: Interval | None = None
    headline: Headline
    """Which of the two the benchmark's authors publish. Runs are ranked by it."""
    scorers: list[str]
    correct: int | None = None
    """By rule: the answers that are wholly right."""
    unclear: int | None = None
    score_at_most: float | None = None
    """By rule: the score if every unclear answer is right."""
    settled_by: dict[str, int] | None = None
    """How many answers that a rule found unclear were settled by the user, or by a judge."""
    fields: dict[str, float] | None = None
    """Under the rule `fields`: each one's score."""
    field_intervals: Intervals | None = None
    wholly_right: float | None = None
    """The percentage of answers whose fields are all right."""
    wholly_right_interval: Interval | None = None
    valid_json: float | None = None
    """The share of answers, from 0 to 1, that are a JSON object and nothing else."""
    confidence: ConfidenceReport | None = None
    field_confidence: dict[str, ConfidenceReport] | None = None
    signs: dict[str, float]
    """The share of the run's answers that show each sign of trouble. Empty in a brief report."""
    pictures: str | None
    """Where runs on this benchmark saw different pictures, a name for the set that this one saw."""
    benchmark_path: str | None
    retired: int
    """Answers that no longer count, because their question or picture changed or they were replaced."""
    withheld: str | None
    """Why it has no scores, where its benchmark has changed and cannot be followed."""
    unchecked: str | None
    """A file of its benchmark that is not on this machine, so that an edit of it could not be seen."""
    earlier_weights: str | None
    """Its model's path, where that now holds other weights than those that answered."""
    conditions: list[str]
    """The machine and settings that `speed` and `device` are for."""

    @property
    def score(self) -> float | None:
        return self.pooled if self.headline == "pooled" else self.average

    @property
    def score_interval(self) -> Interval | None:
        return self.pooled_interval if self.headline == "pooled" else self.average_interval

    @property
    def by_rule(self) -> bool:
        return self.judge_endpoint == RULES

    @property
    def by_hand(self) -> bool:
        return self.judge_endpoint == YOU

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
        return self.judged == self.questions


def score_in(entry: RunReport, name: str, subcategory: bool) -> tuple[float | None, Interval | None]:
    """A category's or subcategory's score, and its interval."""
    scores = entry.subcategories if subcategory else entry.scores
    intervals = entry.subcategory_intervals if subcategory else entry.intervals
    return (scores or {}).get(name), (intervals or {}).get(name)


def report(
    store: Store, names: Sequence[str] = (), precision: float = DEFAULT_PRECISION, brief: bool = False
) -> list[RunReport]:
    """`precision` is the percentage of right answers that a confidence threshold is to reach.

    A `brief` one leaves out the signs of trouble and the confidence, which take half of the time.
    """
    if not 1 < precision < 100:
        raise EdgeHeronError("`precision` is a percentage, above 1 and below 100")
    chosen = current_runs(store, names)
    sets = picture_sets(store, chosen)
    reports = []
    for run in chosen:
        reports += _run_reports(
            store, run, load_questions(store, run.benchmark), sets.get(run.name), precision, brief
        )
    return reports


def _run_reports(
    store: Store, run: Run, questions: list[Question], pictures: str | None, precision: float, brief: bool
) -> list[RunReport]:
    texts, answered_here = runs.answer_texts(store, run.name), run.fingerprint != IMPORTED
    stored = runs.run_answers(store, run.name) if answered_here else {}
    generated = {key: answer.generated for key, answer in stored.items() if answer.generated}
    inputs = run_inputs(store, run.name)
    timed = [answer for key, answer in generated.items() if inputs.counts(stored[key].conditions)]
    measured = [each for each in device_measurements(store, run.name) if inputs.counts(each.conditions)]
    drift, found = load_drift(store, run.name), run_results(store, run.name, questions, texts)
    for_a_judge = [question for question in questions if question.scorer == JUDGE]
    unjudged = RunReport(
        name=run.name,
        benchmark=run.benchmark_name,
        benchmark_key=run.benchmark,
        model=run.model.as_json(),
        settings=run.decoding.settings(),
        backends=sorted(map(asdict, {answer.backend for answer in generated.values()}), key=str),
        speed=run_speed(timed),
        device=device_figures(measured) if answered_here and texts else None,
        drift=asdict(drift) if drift and answered_here else None,
        reproduce=commands(run, None),
        headline=headline_of(questions),
        signs={} if brief else _signs(questions, texts, runs.cut_off_answers(store, run.name), run.decoding),
        pictures=pictures,
        benchmark_path=inputs.source.path if inputs.source else None,
        retired=len(retired_answers(store, run.name)),
        withheld=store.withheld.get(run.name),
        unchecked=store.unchecked.get(run.name),
        earlier_weights=inputs.weights[0] if inputs.weights and has_other_weights(*inputs.weights) else None,
        conditions=list(inputs.conditions),
        drafted_references=sum(q.reference_id == DRAFTED + run.model.name for q in questions),
        unlabelled=sum(question.is_unlabelled for question in questions),
        **_coverage(for_a_judge or questions, texts),
    )
    reports = [
        replace(
            _with_results(store, unjudged, run, texts, results),
            **field_figures(results.questions, results.scores, texts),
            **confidence_figures(results.questions, results.scores, {} if brief else generated, precision),
        )
        for results in found
    ]
    awaits_a_judge = for_a_judge and all(entry.by_rule or entry.by_hand for entry in reports)
    return [*reports, unjudged] if awaits_a_judge or not reports else reports


def _coverage(questions: Sequence[Question], texts: Mapping[QuestionId, str]) -> dict[str, Any]:
    names = {question.category for question in questions}
    scorers = {question.scorer for question in questions}
    return {
        "questions": len(questions),
        "answered": sum(question.id in texts for question in questions),
        "categories": [name for name in CATEGORIES if name in names] + sorted(names - set(CATEGORIES)),
        "images": len({question.image for question in questions}),
        "model_written_references": sum(q.reference_id.startswith(MODEL_WRITTEN) for q in questions),
        "scorers": [name for name in SCORERS if name in scorers],
    }


def _signs(
    questions: Sequence[Question],
    texts: Mapping[QuestionId, str],
    cut_off: set[QuestionId],
    decoding: Decoding,
) -> dict[str, float]:
    # JSON that was cut off is stored with no text, and is not empty for that.
    answered = [q for q in questions if q.id in texts and (texts[q.id] or q.id not in cut_off)]
    counts = Counter(sign for q in answered for sign in signs(q.text, texts[q.id]))
    counts["cut_off"] = len(cut_off)
    counts["same_answer"] = len(same_everywhere(answered, texts))
    counts["copied_example"] = sum(copies_the_example(q, texts[q.id], decoding) for q in answered)
    return {name: counts[name] / (len(texts) or 1) for name in SIGNS}


def _with_results(
    store: Store, unjudged: RunReport, run: Run, texts: Mapping[QuestionId, str], results: Results
) -> RunReport:
    judge, questions, scored = results.judge, results.questions, results.scores
    by_rule, free = judge.endpoint == RULES, judge.endpoint in (RULES, YOU)
    return replace(
        unjudged,
        judge=judge.label,
        judged=len(scored),
        failed=len(results.unscored),
        scores=category_scores(questions, scored) if scored else None,
        intervals=category_intervals(questions, scored) if scored else None,
        subcategories=subcategory_scores(questions, scored) if scored else None,
        subcategory_intervals=subcategory_intervals(questions, scored) if scored else None,
        pooled=pooled_score(scored),
        pooled_interval=pooled_interval(questions, scored),
        correct=sum(score.points == score.most for score in scored.values()) if by_rule else None,
        unclear=sum(score.unclear for score in scored.values()) if by_rule else None,
        score_at_most=pooled_score(if_unclear_are_right(scored)) if by_rule else None,
        settled_by=dict(Counter(s.settled_by for s in scored.values() if s.settled_by)) if by_rule else None,
        judge_key=judge.key,
        judge_endpoint=judge.endpoint,
        judge_parameters=judge.parameters,
        judge_models=sorted({verdict.model for verdict in results.verdicts if verdict.model}),
        cost_usd=None if free else run_cost(store, run.name, judge),
        reproduce=commands(run, None if free else judge),
        **_coverage(questions, texts),
    )


def in_full(store: Store, entry: RunReport) -> RunReport:
    """With what a brief report left out."""
    if entry.signs:
        return entry
    return next((each for each in report(store, [entry.name]) if each.judge_key == entry.judge_key), entry)


def with_signs(store: Store, entry: RunReport) -> RunReport:
    """A brief report, with its signs of trouble."""
    if entry.signs:
        return entry
    run = runs.require_run(store, entry.name)
    questions, texts = load_questions(store, run.benchmark), runs.answer_texts(store, run.name)
    return replace(entry, signs=_signs(questions, texts, runs.cut_off_answers(store, run.name), run.decoding))
