"""`run`."""

import re
from pathlib import Path
from typing import Any

import click

from edge_heron import api
from edge_heron.cli import options
from edge_heron.cli.decoding_options import decoding_options, given_settings
from edge_heron.cli.display import Display, say
from edge_heron.records.decoding import Decoding
from edge_heron.records.model import Model
from edge_heron.records.questions import JUDGE
from edge_heron_models.errors import EdgeHeronError


def _shard(ctx: click.Context, param: click.Parameter, text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise click.BadParameter("write it as K/N with K from 1 to N, such as 1/3")
    return int(found[1]), int(found[2])


@click.command()
@options.bench
@options.images
@options.encoding
@click.option(
    "--name", type=options.TEXT, metavar="RUN", help="What to call the run.  [default: MODEL@BENCH]"
)
@options.scorer
@options.columns
@options.limit
@options.sample
@decoding_options("run")
@click.option(
    "--shard", default="1/1", callback=_shard, metavar="K/N", help="Only every Nth image, from the Kth."
)
@click.option("--replace", is_flag=True, help="Take over a name that another model or other settings hold.")
@options.model
@options.yes
@options.db
def run(model: Model, bench: str, yes: bool, db: Path, decoding: Decoding, **chosen: Any) -> None:
    """Answer a benchmark and cache the answers; resumes by itself."""

    with Display(yes) as display:
        summary = api.run(
            model,
            bench,
            db=db,
            on_event=display,
            confirm=display.confirm,
            **chosen,
            **given_settings(decoding),
        )
    say(f"Run {summary.name}: {summary.answered} answered, {summary.cached} from the cache")
    if summary.cut_off and not summary.failures:
        say(f"Cut off by the length limit: {summary.cut_off} of the new answers (see --max-new-tokens)")
    if summary.unsupported:
        reason = next(iter(summary.unsupported.values()))
        say(f"Left out: {len(summary.unsupported)} of {summary.questions} questions, since {reason}")
    awaits_a_judge = _say_scores(summary.name, db)
    if summary.failures:
        first, reason = next(iter(summary.failures.items()))
        raise EdgeHeronError(
            f"{len(summary.failures)} of {summary.questions} questions failed; question {first}: {reason}"
        )
    if awaits_a_judge:
        say(f"Next, once online: {options.command('sync', db)}")
    else:
        say(f"Next: {options.command('report', db)}")


def _say_scores(name: str, db: Path) -> bool:
    """Returns whether any answer is left for a judge."""
    from edge_heron.reports import figures
    from edge_heron.reports.boards import about_references
    from edge_heron.reports.leaderboard import report
    from edge_heron.store.database import open_store
    from edge_heron.store.following import require_current

    with open_store(db) as store:
        entries = report(store, [name])
        require_current(store)
    if signs := figures.signs_text(entries[0]):
        say(f"Signs of trouble in its answers: {signs}")
    for entry in (entry for entry in entries if entry.by_rule):
        interval = ""
        if entry.score_interval:
            interval = f" (95 % interval {figures.interval_text(entry.score_interval)})"
        say(f"Score by {', '.join(entry.scorers)}: {figures.tally_text(entry)}; {entry.score:.1f}{interval}")
        if entry.fields:
            say("By field: " + ", ".join(f"{name} {score:.1f}" for name, score in entry.fields.items()))
    for remark in about_references(entries[0]):
        say(remark)
    return any(
        JUDGE in entry.scorers
        and not (entry.by_rule or entry.by_hand)
        and entry.judged + entry.failed < entry.answered
        for entry in entries
    )
