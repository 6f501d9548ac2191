"""A run question by question: its answers, with what each judge said."""

from dataclasses import dataclass

from edge_heron.records.judges import judge_labels
from edge_heron.records.questions import Question
from edge_heron.records.runs import Run
from edge_heron.records.scores import Score, Unscored
from edge_heron.reports.results import run_results
from edge_heron.store import runs
from edge_heron.store.connection import Store
from edge_heron.store.following import current_runs
from edge_heron.store.questions import load_questions


@dataclass(frozen=True)
class TranscriptEntry:
    question: Question
    answer: str | None
    results: dict[str, Score | Unscored]
    """By judge, the one that has scored most of the run first."""
    cut_off: bool = False


def transcript(store: Store, run: Run) -> list[TranscriptEntry]:
    (run,) = current_runs(store, [run.name])
    answers, questions = runs.answer_texts(store, run.name), load_questions(store, run.benchmark)
    found = sorted(run_results(store, run.name, questions, answers), key=lambda each: -len(each.scores))
    labels = judge_labels([each.judge for each in found])
    given = {labels[each.judge]: each.scores | each.unscored for each in found}
    cut_off = runs.cut_off_answers(store, run.name)
    return [
        TranscriptEntry(
            q,
            answers.get(q.id),
            {judge: by_id[q.id] for judge, by_id in given.items() if q.id in by_id},
            q.id in cut_off,
        )
        for q in questions
    ]
