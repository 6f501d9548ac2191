"""Paired comparisons: two runs under one judge, and two judges on one run."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from edge_heron.records.judges import YOU, judge_labels
from edge_heron.records.questions import Question, QuestionId
from edge_heron.records.runs import Run
from edge_heron.records.scores import Score
from edge_heron.reports.differences import Difference, difference
from edge_heron.reports.results import Results, run_results
from edge_heron.scoring.aggregate import is_share
from edge_heron.store.attaching import place_of
from edge_heron.store.connection import Store
from edge_heron.store.following import current_runs, require_current
from edge_heron.store.inputs import run_inputs
from edge_heron.store.questions import load_questions
from edge_heron.store.runs import answer_texts, cut_off_answers, require_run
from edge_heron_models.errors import EdgeHeronError

_Texts = Mapping[str, Mapping[QuestionId, str]]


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
    same: int
    """On how many answers the two gave the very same mark."""


@dataclass(frozen=True)
class OtherAnswer:
    question_id: QuestionId
    question: str
    a: str
    b: str
    a_cut_off: bool
    b_cut_off: bool


@dataclass(frozen=True)
class AnswerPair:
    """Where two runs' words differ, which takes no score."""

    a: str
    b: str
    questions: int
    differing: int
    first: list[OtherAnswer]


@dataclass(frozen=True)
class Comparisons:
    """The keys of `compare --json`."""

    pairs: list[RunPair]
    judges: list[JudgePair]
    answers: list[AnswerPair]


def compare(store: Store, names: Sequence[str], judge: str | None = None, top: int = 5) -> Comparisons:
    require_current(store, current_runs(store, names))
    found = [require_run(store, name) for name in names]
    names = [run.name for run in found]
    for first, second in itertools.combinations(found, 2):
        if obstacle := why_not_comparable(store, first, second):
            raise EdgeHeronError(obstacle)
    questions = load_questions(store, found[0].benchmark)
    texts = {name: answer_texts(store, name) for name in names}
    results = {
        name: {each.judge: each for each in run_results(store, name, questions, texts[name])}
        for name in names
    }
    labels = judge_labels({each for by_judge in results.values() for each in by_judge})
    chosen = {each for each, label in labels.items() if judge in (None, each.name, label)}
    pairs, answers = [], []
    for a, b in itertools.combinations(names, 2):
        ours, theirs = results[a], results[b]
        both = [j for j in ours if j in chosen and j in theirs and _overlap(ours[j], theirs[j])]
        if not both and (judge or (ours and theirs and not ours.keys() & theirs.keys())):
            raise EdgeHeronError(
                f"{f'the judge {judge} has not' if judge else 'no one judge has'} marked a question in both "
                f"{a!r} and {b!r}; judges are never mixed, so run edge-heron sync first"
            )
        for j in both:
            gap = difference(ours[j].questions, a, ours[j].scores, b, theirs[j].scores, top)
            pairs.append(RunPair(**vars(gap), judge=labels[j]))
        answers.append(_answer_pair(store, questions, a, b, texts, top))
    judges = [
        _agreement(name, labels[a], by_judge[a], labels[b], by_judge[b], top)
        for name, by_judge in results.items()
        for a, b in itertools.combinations(by_judge, 2)
        if (a in chosen or b in chosen)
        and not _unaided(by_judge[a]).keys().isdisjoint(_unaided(by_judge[b]))
        and is_share(by_judge[a].scores) == is_share(by_judge[b].scores)
    ]
    if not answers and not judges:
        raise EdgeHeronError(
            f"{names[0]!r} has not been marked by two judges; name a second run, or sync with another"
        )
    return Comparisons(pairs, judges, answers)


def why_not_comparable(store: Store, first: Run, second: Run) -> str | None:
    if first.benchmark != second.benchmark:
        return (
            f"{first.name!r} answers {place_of(store, first)}, and {second.name!r} another benchmark "
            f"or another version of it ({place_of(store, second)})"
        )
    if other := run_inputs(store, first.name).other_pictures(run_inputs(store, second.name).pictures):
        return (
            f"{first.name!r} and {second.name!r} saw different pictures under the same names, such as "
            f"{other[0]}; run both on one set of images"
        )
    return None


def comparable_with(store: Store, run: Run, others: Iterable[Run]) -> list[Run]:
    return [other for other in others if other != run and not why_not_comparable(store, run, other)]


def _overlap(first: Results, second: Results) -> bool:
    return not first.scores.keys().isdisjoint(second.scores)


def _answer_pair(
    store: Store, questions: Sequence[Question], a: str, b: str, texts: _Texts, top: int
) -> AnswerPair:
    ours, theirs, cut = texts[a], texts[b], [cut_off_answers(store, name) for name in (a, b)]
    common = [question for question in questions if question.id in ours and question.id in theirs]
    other = [question for question in common if ours[question.id].strip() != theirs[question.id].strip()]
    first = [
        OtherAnswer(q.id, q.text, ours[q.id], theirs[q.id], q.id in cut[0], q.id in cut[1])
        for q in other[:top]
    ]
    return AnswerPair(a, b, len(common), len(other), first)


def _unaided(results: Results) -> dict[QuestionId, Score]:
    """A rule cannot be said to agree with the user on an answer that it left to them."""
    return {key: score for key, score in results.scores.items() if score.settled_by != YOU}


def _agreement(run: str, a: str, one: Results, b: str, other: Results, top: int) -> JudgePair:
    questions = one.questions
    first, second = (_unaided(each) for each in (one, other))
    ours, theirs = np.array([(first[key].points, second[key].points) for key in first if key in second]).T
    varied = min(np.ptp(ours), np.ptp(theirs)) > 0
    return JudgePair(
        **vars(difference(questions, a, first, b, second, top)),
        run=run,
        rank_correlation=float(np.corrcoef(_ranks(ours), _ranks(theirs))[0, 1]) if varied else None,
        mean_gap=float((ours - theirs).mean()),
        mean_absolute_gap=float(np.abs(ours - theirs).mean()),
        same=int((ours == theirs).sum()),
    )


def _ranks(values: np.typing.NDArray[np.float64]) -> np.typing.NDArray[np.float64]:
    """Ties share their mean rank."""
    _, group, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - (counts - 1) / 2)[group])
