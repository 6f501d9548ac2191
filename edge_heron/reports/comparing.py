"""Paired comparisons: two runs under one judge, and two judges on one run."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_heron.records.judges import Judge, judge_labels
from edge_heron.records.questions import Question, QuestionId
from edge_heron.reports.results import run_results
from edge_heron.scoring.aggregate import AnswerScores, Scores, category_scores
from edge_heron.scoring.intervals import Intervals, category_intervals
from edge_heron.store.database import Store
from edge_heron.store.questions import load_questions
from edge_heron.store.runs import answer_texts, require_run
from edge_heron_models.errors import EdgeHeronError

INDISTINGUISHABLE = "indistinguishable"


@dataclass(frozen=True)
class Gap:
    question_id: QuestionId
    question: str
    a: float
    b: float


@dataclass(frozen=True)
class Difference:
    """`a` less `b`, on the questions that both have scores for."""

    a: str
    b: str
    questions: int
    images: int
    difference: Scores
    intervals: Intervals
    higher: str | None
    """The one whose average is higher beyond the noise, if either is."""
    verdict: str
    largest: list[Gap]


@dataclass(frozen=True)
class RunPair(Difference):
    judge: str


@dataclass(frozen=True)
class JudgePair(Difference):
    run: str
    rank_correlation: float | None
    """Spearman's, between the two judges' marks for the run's answers."""
    mean_gap: float
    mean_absolute_gap: float


@dataclass(frozen=True)
class Comparisons:
    """The keys of `compare --json`."""

    pairs: list[RunPair]
    judges: list[JudgePair]


def compare(store: Store, names: Sequence[str], judge: str | None = None, top: int = 5) -> Comparisons:
    found = [require_run(store, name) for name in names]
    if other := next((run for run in found if run.benchmark != found[0].benchmark), None):
        raise EdgeHeronError(
            f"{found[0].name!r} answers {found[0].benchmark_name}, and {other.name!r} another benchmark "
            f"or another version of it ({other.benchmark_name})"
        )
    questions = load_questions(store, found[0].benchmark)
    scores = {
        name: {
            each.judge: each.scores for each in run_results(store, name, questions, answer_texts(store, name))
        }
        for name in names
    }
    labels = judge_labels({each for by_judge in scores.values() for each in by_judge})

    def chosen(each: Judge) -> bool:
        return judge in (None, each.name, labels[each])

    pairs = []
    for a, b in itertools.combinations(names, 2):
        both = [j for j in scores[a] if chosen(j) and scores[a][j].keys() & scores[b].get(j, {}).keys()]
        if not both:
            raise EdgeHeronError(
                f"{f'the judge {judge} has not' if judge else 'no one judge has'} marked a question in both "
                f"{a!r} and {b!r}; judges are never mixed, so run edge-heron sync first"
            )
        pairs += [
            RunPair(**vars(difference(questions, a, scores[a][j], b, scores[b][j], top)), judge=labels[j])
            for j in both
        ]
    judges = [
        _agreement(questions, name, labels[a], by_judge[a], labels[b], by_judge[b], top)
        for name, by_judge in scores.items()
        for a, b in itertools.combinations(by_judge, 2)
        if (chosen(a) or chosen(b)) and by_judge[a].keys() & by_judge[b].keys()
    ]
    if not pairs and not judges:
        raise EdgeHeronError(
            f"{names[0]!r} has not been marked by two judges; name a second run, or sync with another"
        )
    return Comparisons(pairs, judges)


def difference(
    questions: Sequence[Question], a: str, first: AnswerScores, b: str, second: AnswerScores, top: int
) -> Difference:
    common = [question for question in questions if question.id in first and question.id in second]
    first, second = ({question.id: each[question.id] for question in common} for each in (first, second))
    ours, theirs = category_scores(questions, first), category_scores(questions, second)
    gaps = {
        name: None if (mine := ours[name]) is None or (yours := theirs[name]) is None else mine - yours
        for name in ours
    }
    intervals = category_intervals(questions, first, minus=second)
    low, high = intervals["average"] or (-math.inf, math.inf)
    higher = a if low > 1e-9 else b if high < -1e-9 else None
    apart = [Gap(q.id, q.text, first[q.id].points, second[q.id].points) for q in common]
    largest = sorted((gap for gap in apart if gap.a != gap.b), key=lambda gap: -abs(gap.a - gap.b))[:top]
    verdict = f"{higher} is higher" if higher else INDISTINGUISHABLE
    return Difference(
        a, b, len(common), len({q.image for q in common}), gaps, intervals, higher, verdict, largest
    )


def _agreement(
    questions: Sequence[Question],
    run: str,
    a: str,
    first: AnswerScores,
    b: str,
    second: AnswerScores,
    top: int,
) -> JudgePair:
    ours, theirs = np.array([(first[key].points, second[key].points) for key in first if key in second]).T
    varied = min(np.ptp(ours), np.ptp(theirs)) > 0
    return JudgePair(
        **vars(difference(questions, a, first, b, second, top)),
        run=run,
        rank_correlation=float(np.corrcoef(_ranks(ours), _ranks(theirs))[0, 1]) if varied else None,
        mean_gap=float((ours - theirs).mean()),
        mean_absolute_gap=float(np.abs(ours - theirs).mean()),
    )


def _ranks(values: np.typing.NDArray[np.float64]) -> np.typing.NDArray[np.float64]:
    """Ties share their mean rank."""
    _, group, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - (counts - 1) / 2)[group])
