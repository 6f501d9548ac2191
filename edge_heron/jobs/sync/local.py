"""Judging with a model on this device. Each verdict is committed as it is made."""

from contextlib import closing
from functools import partial

from edge_heron.events import Confirm, Judged, Listener, Notice, Progress
from edge_heron.jobs.prepare import open_model
from edge_heron.jobs.sync.local_judge import LocalJudge
from edge_heron.jobs.sync.options import SyncOptions, SyncSummary
from edge_heron.jobs.sync.preparing import prepare_runs
from edge_heron.jobs.sync.unclear import adopt, awaiting
from edge_heron.judge.entrance_test import require_competence
from edge_heron.records.judges import Judge
from edge_heron.records.model import Model
from edge_heron.store import pending, verdicts
from edge_heron.store.connection import Store
from edge_heron_models.errors import EdgeHeronError

_FOR_SERVERS = ("batch", "preset", "parameters", "price", "api_key_env")


def sync_locally(
    store: Store, options: SyncOptions, on_event: Listener, confirm: Confirm | None
) -> SyncSummary:
    if name := next((name for name in _FOR_SERVERS if getattr(options, name)), None):
        raise EdgeHeronError(f"`{name}` is for a served judge, and {options.judge} runs on this device")
    obstacle = prepare_runs(store, options, on_event)
    with closing(open_model(Model(str(options.judge)), on_event, confirm)) as engine:
        local = LocalJudge(engine)
        on_event(Notice(f"Judge: {local.judge.name}, on this device", "judge"))
        summary = SyncSummary(local.judge.name)
        for task in (local.judge, local.judge.settling()):
            prompts = awaiting(store, task, options, options.retry_failed)
            summary.failed_before += len(awaiting(store, task, options, True)) - len(prompts)
            if prompts and verdicts.latest_model(store, task) is None:  # one that has marks here has passed
                verdict = partial(local.verdict, settles=task.settles)
                require_competence(task.name, verdict, task.settles, on_event)
                on_event(Notice(f"{task.name} passed the test for judges"))
            _judge(store, local, task, prompts, summary, on_event)
            if options.unclear:
                adopt(store, task, on_event)
    # A written reference stands for every later judge, so a small model is not trusted with one.
    if unreferenced := pending.without_reference(store, options.runs):
        obstacle = obstacle or (
            f"{len(unreferenced)} questions were not judged, because they have no reference and a local "
            "judge writes none; fill them in, or sync once with a served judge"
        )
    if obstacle:
        raise EdgeHeronError(obstacle)
    return summary


def _judge(
    store: Store, local: LocalJudge, task: Judge, prompts: list[str], summary: SyncSummary, on_event: Listener
) -> None:
    for done, prompt in enumerate(prompts, 1):
        if subject := pending.prompt_subject(store, prompt):
            run, question, answer = subject
            label = f"{run}, question {question.id}"
            verdict = local.verdict(question, answer, task.settles)
            verdicts.add_verdict(store, task, prompt, verdict)
            summary.marked += verdict.marks is not None
            summary.failed += verdict.marks is None
            if verdict.marks is None:
                on_event(Notice(f"No marks for {label}: {verdict.error}", "unmarked"))
            on_event(Judged(label, verdict.marks is not None))
        on_event(Progress("Judging", done, len(prompts)))
