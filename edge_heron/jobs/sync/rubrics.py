"""Finding the rule.json that a benchmark was answered without."""

from dataclasses import replace
from pathlib import Path

from edge_heron.benchmarks.layouts import layout_named
from edge_heron.benchmarks.rules import RULES, Rules, find_rules
from edge_heron.events import Listener, Notice
from edge_heron.jobs.sync.options import SyncOptions
from edge_heron.store.database import Store
from edge_heron.store.questions import load_questions
from edge_heron.store.rubrics import awaiting_rubrics, supply_rubrics
from edge_heron_models.errors import EdgeHeronError


def find_rubrics(store: Store, options: SyncOptions, on_event: Listener) -> str | None:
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
