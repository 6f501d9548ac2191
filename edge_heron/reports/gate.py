"""A check for CI: whether a new run is worse than its base. What cannot be compared does not pass."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.console import RenderableType

from edge_heron.records.judges import YOU, judge_labels
from edge_heron.records.questions import QuestionId, rotations
from edge_heron.reports.differences import extremes_of
from edge_heron.reports.results import Results, run_results
from edge_heron.reports.tables import line, table
from edge_heron.scoring.aggregate import AnswerScores, is_share
from edge_heron.scoring.intervals import headline_score
from edge_heron.store.connection import Store
from edge_heron.store.questions import load_questions
from edge_heron.store.runs import answer_texts, require_run
from edge_heron.text.quantities import counted
from edge_heron_models.errors import one_line

_ROUNDING = 1e-9
_MARKS_APART = 2
"""A judge's mark is neither right nor wrong, so an answer is listed once it has lost this many."""


@dataclass(frozen=True)
class Regression:
    question_id: QuestionId
    images: tuple[str, ...]
    reference: str
    before: str
    now: str


@dataclass(frozen=True)
class Gate:
    """The keys of `gate` in `compare --json`."""

    passed: bool
    reason: str
    regressions: list[Regression]
    """Right in the base, and wrong now; or a field that was, or marks that fell."""


def gate(store: Store, base_name: str, new_name: str, points: float, judge: str | None) -> Gate:
    """For two runs that `compare` has accepted."""
    base, new = require_run(store, base_name), require_run(store, new_name)
    for given, run in ((base_name, base), (new_name, new)):
        if given != run.name:  # in a script, a part of a name may come to mean another run
            return Gate(
                False, f"a gate takes whole names, and no run is called {given!r}; is it {run.name!r}?", []
            )
    if base.name == new.name:
        return Gate(False, f"both names are {base.name!r}; give the new run a `name` of its own", [])
    questions = load_questions(store, base.benchmark)
    before, now = answer_texts(store, base.name), answer_texts(store, new.name)
    ours, theirs = ({r.judge: r for r in run_results(store, run.name, questions)} for run in (base, new))
    labels = judge_labels({*ours, *theirs})
    wanted = [j for j in ours if (judge in (j.name, labels[j]) if judge else j.endpoint != YOU)]
    pairs = [(ours[j], theirs[j]) for j in wanted if j in theirs]
    owed = rotations(questions).keys() & (before.keys() | now.keys())
    owed -= {question.id for question in questions if question.is_unlabelled}
    if judge:
        owed &= {question.id for j in wanted for question in ours[j].questions}
    regressions = {
        q.id: Regression(q.id, q.images, q.reference, before[q.id], now[q.id])
        for old, young in pairs
        for q in old.questions
        if _has_regressed(q.id, old.scores, young.scores)
    }
    whole = [(old, young) for old, young in pairs if _covers(old, owed) and _covers(young, owed)]
    if not owed or owed - {key for old, _ in whole for key in old.scores}:
        shared = {key for old, young in pairs for key in old.scores.keys() & young.scores.keys()}
        reason = (
            f"the runs cannot be compared, since only {len(shared & owed)} of their "
            f"{counted(len(owed), 'question')} have a score in both; finish both runs, and if a judge scores "
            "them, run edge-heron sync"
        )
        return Gate(False, reason, list(regressions.values()))
    verdicts = [_verdict(base.name, new.name, old, young, points) for old, young in whole]
    passed, reason = min(verdicts, key=lambda verdict: verdict[0])
    return Gate(passed, reason, list(regressions.values()))


def _covers(results: Results, owed: set[QuestionId]) -> bool:
    return all(question.id in results.scores for question in results.questions if question.id in owed)


def _has_regressed(key: QuestionId, before: AnswerScores, now: AnswerScores) -> bool:
    if key not in before or key not in now:
        return False
    old, new = before[key], now[key]
    if not is_share(before):
        return old.points - new.points >= _MARKS_APART
    fields = [(points, (new.fields or {}).get(name, 0)) for name, points in (old.fields or {}).items()]
    return any(then == 1 > later for then, later in [(old.points, new.points), *fields])


def _verdict(base: str, new: str, old: Results, young: Results, points: float) -> tuple[bool, str]:
    def drop(before: AnswerScores, now: AnswerScores) -> float | None:
        (then, _), (later, _) = (headline_score(old.questions, each) for each in (before, now))
        return None if then is None or later is None else then - later

    if (lost := drop(old.scores, young.scores)) is None:
        return False, "the runs cannot be compared, since a category of the benchmark has no score"
    possible: Sequence[float] = [lost, *(drop(*each) or 0 for each in extremes_of(old.scores, young.scores))]
    digits = 6 if lost > points + _ROUNDING and round(lost, 2) <= points else 2
    change = f"{new} scores {abs(lost):.{digits}f} points {'lower' if lost > 0 else 'higher'} than {base}"
    if min(possible) > points + _ROUNDING:
        return False, f"{change}, and only {points:g} lower is allowed"
    if max(possible) > points + _ROUNDING:
        return False, (
            f"{change}, but unclear answers could make it up to {max(possible):.2f} lower; mark them, or run "
            "edge-heron sync --unclear"
        )
    return True, f"{change}, and up to {points:g} lower is allowed"


def gate_lines(checked: Gate) -> Iterator[RenderableType]:
    worse = counted(len(checked.regressions), "answer")
    if checked.regressions:
        yield line(f"Right before and wrong now, in whole or in a field: {worse}", "bold")
        rows = (
            [
                str(each.question_id),
                ", ".join(each.images),
                *map(_short, (each.reference, each.before, each.now)),
            ]
            for each in checked.regressions
        )
        yield table(["id", "image", "reference", "before", "now"], rows, texts=5)
    if checked.passed:
        still = f" Still, {worse} got worse." if checked.regressions else ""
        yield line(f"Passed: {checked.reason}.{still}", "bold")


def _short(answer: str) -> str:
    return one_line(" ".join(answer.split()), 100)
