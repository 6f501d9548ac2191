"""The answers that a rule found unclear, and that await a judge's yes or no."""

from edge_heron.jobs.sync.options import SyncOptions
from edge_heron.records.judges import Judge
from edge_heron.records.prompts import prompt_key
from edge_heron.reports.results import rule_scores
from edge_heron.store import pending, runs
from edge_heron.store.connection import Store
from edge_heron.store.questions import load_questions


def unclear_prompts(store: Store, judge: Judge, options: SyncOptions, retry_failed: bool) -> list[str]:
    """None unless `options` ask for them, and none that the user has marked."""
    if not options.unclear:
        return []
    unclear = set()
    for run in runs.list_runs(store):
        if run.name in (options.runs or [run.name]) and run.name not in store.withheld:
            scores = rule_scores(store, run, by_judge=False)
            answers = runs.answer_texts(store, run.name)
            for question in load_questions(store, run.benchmark):
                if question.id in scores and scores[question.id].unclear:
                    unclear.add(prompt_key(question, answers[question.id]))
    waiting = pending.pending_prompts(store, judge.settling(), options.runs, retry_failed)
    return [prompt for prompt in waiting if prompt in unclear]
