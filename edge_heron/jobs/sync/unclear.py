"""The answers that a rule found unclear, and that await a judge's yes or no."""

from edge_heron.events import Listener, Notice
from edge_heron.jobs.sync.options import SyncOptions
from edge_heron.records.judges import Judge
from edge_heron.records.prompts import prompt_key
from edge_heron.reports.results import rule_scores
from edge_heron.store import pending, runs
from edge_heron.store.connection import Store
from edge_heron.store.judges import SETTLING, choose_settling_judge, default_judge
from edge_heron.store.questions import load_questions
from edge_heron.store.verdicts import latest_model


def awaiting(store: Store, task: Judge, options: SyncOptions, retry_failed: bool) -> list[str]:
    """The prompts that a judge has still to mark or, in its settling task, to settle.

    There are none to settle unless `options` ask for that, and none that the user has marked.
    """
    if not task.settles:
        return pending.pending_prompts(store, task, options.runs, retry_failed)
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
    waiting = pending.pending_prompts(store, task, options.runs, retry_failed)
    return [prompt for prompt in waiting if prompt in unclear]


def adopt(store: Store, task: Judge, on_event: Listener) -> None:
    """Make a settling judge's word the one that counts, once it has given any."""
    earlier = default_judge(store, SETTLING)
    if task.settles and task != earlier and latest_model(store, task) is not None:
        choose_settling_judge(store, task)
        if earlier:
            on_event(Notice(f"{task.name} now settles all unclear answers, in place of {earlier.name}"))
