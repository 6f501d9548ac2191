"""A run question by question: its answers, with what each judge said."""

from dataclasses import dataclass

from edge_heron.benchmarks.benchmark import Question
from edge_heron.judge.judges import judge_labels
from edge_heron.judge.verdict import Verdict
from edge_heron.store import runs
from edge_heron.store.database import Store
from edge_heron.store.questions import load_questions
from edge_heron.store.verdicts import run_verdicts


@dataclass(frozen=True)
class Exchange:
    question: Question
    answer: str | None
    verdicts: dict[str, Verdict]
    """By judge, the one that has marked most of the run first."""


def transcript(store: Store, run: runs.Run) -> list[Exchange]:
    answers, by_judge = runs.answer_texts(store, run.name), run_verdicts(store, run.name)
    labels = judge_labels(by_judge)
    order = sorted(by_judge, key=lambda judge: -sum(v.marks is not None for v in by_judge[judge].values()))
    return [
        Exchange(q, answers.get(q.id), {labels[j]: by_judge[j][q.id] for j in order if q.id in by_judge[j]})
        for q in load_questions(store, run.benchmark)
    ]
