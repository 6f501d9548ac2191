"""Putting a run's answers to each scorer, as a whole and question by question."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from edge_heron.records.judges import Judge, Verdict, judge_labels
from edge_heron.records.questions import JUDGE, Question, QuestionId
from edge_heron.records.runs import Run
from edge_heron.records.scores import Score, Unscored
from edge_heron.scoring.scorers import scorers_for, settled_score, settlements_of
from edge_heron.store import runs
from edge_heron.store.connection import Store
from edge_heron.store.marks import run_marks
from edge_heron.store.questions import load_questions
from edge_heron.store.verdicts import run_verdicts, settling_judge


@dataclass(frozen=True)
class Results:
    """Of one run under one judge."""

    judge: Judge
    questions: list[Question]
    """Those of the benchmark that are this judge's to score."""
    scores: dict[QuestionId, Score]
    unscored: dict[QuestionId, Unscored]
    verdicts: Collection[Verdict]
    """The replies behind them, which say which model gave them."""


def run_results(
    store: Store, run: str, questions: Sequence[Question], answers: Mapping[QuestionId, str] | None = None
) -> list[Results]:
    """`answers` are the run's, for a caller that has read them already."""
    if run in store.withheld:
        return []
    if answers is None:
        answers = runs.answer_texts(store, run)
    verdicts = run_verdicts(store, run)
    marks = run_marks(store, run, questions, answers)
    settlements = settlements_of(settling_judge(store), verdicts, marks)
    found = []
    for scorer in scorers_for(questions, answers, verdicts, marks, settlements):
        covered = list(filter(scorer.covers, questions))
        given = {q.id: scorer.score(q, answers[q.id]) for q in covered if q.id in answers}
        scores = {key: result for key, result in given.items() if isinstance(result, Score)}
        unscored = {key: result for key, result in given.items() if isinstance(result, Unscored)}
        if scores or unscored:
            replies = verdicts.get(scorer.judge, {}).values()
            found.append(Results(scorer.judge, covered, scores, unscored, replies))
    return found


def rule_scores(store: Store, run: Run, by_judge: bool = True) -> dict[QuestionId, Score]:
    """Of each answer that a rule scores, rotated copies too. Without `by_judge`, only the user settles."""
    questions = load_questions(store, run.benchmark)
    answers = runs.answer_texts(store, run.name)
    judge = settling_judge(store) if by_judge else None
    marks = run_marks(store, run.name, questions, answers)
    settlements = settlements_of(judge, run_verdicts(store, run.name), marks)
    ruled = (q for q in questions if q.scorer != JUDGE and q.reference and q.id in answers)
    return {question.id: settled_score(question, answers[question.id], settlements) for question in ruled}


@dataclass(frozen=True)
class TranscriptEntry:
    question: Question
    answer: str | None
    results: dict[str, Score | Unscored]
    """By judge, the one that has scored most of the run first."""
    cut_off: bool = False

    @property
    def is_wrong(self) -> bool:
        """Under its first scorer, it has less than the reference does."""
        first = next(iter(self.results.values()), None)
        return isinstance(first, Score) and first.points < first.out_of

    @property
    def share(self) -> float | None:
        """Of the reference's points, under its first scorer."""
        first = next(iter(self.results.values()), None)
        return first.points / (first.out_of or 1) if isinstance(first, Score) else None

    @property
    def is_unclear(self) -> bool:
        return any(isinstance(result, Score) and result.unclear for result in self.results.values())


def transcript(store: Store, run: Run) -> list[TranscriptEntry]:
    """The caller has brought the run up to date, with `report` or `current_runs`."""
    run = runs.require_run(store, run.name)  # which that may have moved to an edited benchmark
    answers, questions = runs.answer_texts(store, run.name), load_questions(store, run.benchmark)
    found = sorted(run_results(store, run.name, questions, answers), key=lambda each: -len(each.scores))
    labels = judge_labels([each.judge for each in found])
    given = {labels[each.judge]: each.scores | each.unscored for each in found}
    cut_off = runs.cut_off_answers(store, run.name)
    entries = []
    for question in questions:
        key = question.id
        results = {judge: by_id[key] for judge, by_id in given.items() if key in by_id}
        entries.append(TranscriptEntry(question, answers.get(key), results, key in cut_off))
    return entries
