"""Making runs ready for a judge: up to date, and with the rule.json that they were answered without."""

from dataclasses import replace
from pathlib import Path

from edge_heron.benchmarks.layouts import RULES, layout_named
from edge_heron.benchmarks.rules import Rules, find_rules
from edge_heron.events import Listener, Notice
from edge_heron.jobs.sync.options import SyncOptions
from edge_heron.records.questions import JUDGE
from edge_heron.records.runs import Run
from edge_heron.store.connection import Store
from edge_heron.store.following import current_runs
from edge_heron.store.questions import load_questions
from edge_heron.store.rubrics import awaiting_rubrics, supply_rubrics
from edge_heron.store.runs import find_run
from edge_heron_models.errors import EdgeHeronError


def prepare_runs(store: Store, options: SyncOptions, on_event: Listener) -> str | None:
    """Bring the chosen runs up to date, so that nothing is sent that the benchmark no longer holds.

    Returns what to tell the user where some of them cannot be judged.
    """
    chosen = current_runs(store, [name for name in options.runs if find_run(store, name)])
    request = _find_rubrics(store, options, on_event)
    for run in chosen:
        if (cause := store.withheld.get(run.name)) and not _needs_no_judge(store, run):
            return f"the run {run.name!r} was not judged: {cause}"
    return request


def _needs_no_judge(store: Store, run: Run) -> bool:
    return all(question.scorer != JUDGE for question in load_questions(store, run.benchmark))


def _find_rubrics(store: Store, options: SyncOptions, on_event: Listener) -> str | None:
    """Returns what to tell the user where some of the chosen runs still have none."""
    given, request = Rules(Path(options.rules).expanduser()) if options.rules else None, None
    for entry in awaiting_rubrics(store):
        if not (names := [name for name in entry.runs if name in (options.runs or entry.runs)]):
            continue
        layout = layout_named(entry.rules.layout)
        if (rules := given or find_rules(entry.rules.folder, layout)) is None:
            request = request or (
                f"the run {names[0]!r} cannot be judged without a rubric; run `edge-heron pull {layout.name} "
                f"--no-images` for the usual one, put a {RULES} in {entry.rules.folder}, "
                "or give sync `rules`"
            )
            continue
        questions = []
        for question in load_questions(store, entry.benchmark):
            if (rubric := rules.rubric_in(layout, question.category)) is None:
                raise EdgeHeronError(
                    f"{rules.path} has no rubric {layout.rubric_prefix + question.category!r}, "
                    f"which the run {names[0]!r} needs"
                )
            questions.append(replace(question, rubric=rubric))
        if questions:  # or another process was first
            supply_rubrics(store, entry.benchmark, questions)
            on_event(Notice(f"Taking the rubric for {', '.join(entry.runs)} from {rules.path}"))
    return request


def unused_rules_warning(store: Store, options: SyncOptions) -> str | None:
    waiting = {name for entry in awaiting_rubrics(store) for name in entry.runs}
    if options.rules and not waiting.intersection(options.runs or waiting):
        return f"Warning: {options.rules} is not used, because each run keeps the rubric that it has"
    return None
