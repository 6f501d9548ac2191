"""`sync`."""

import signal
import threading
from pathlib import Path
from typing import Any

import click

from edge_heron.cli import options
from edge_heron.cli.display import Display, say
from edge_heron.jobs.sync.options import HOSTED_TIMEOUT_S, PRIVATE_TIMEOUT_S, SyncOptions, SyncSummary
from edge_heron.remote.money import dollars
from edge_heron.text.escaping import escaped_json
from edge_heron.text.quantities import counted
from edge_heron_models.errors import EdgeHeronError


@click.command()
@options.judge
@click.option("--unclear", is_flag=True, help="Also have the judge settle what the rules could not decide.")
@click.option("--batch", is_flag=True, help="Submit at half price; a later sync collects the results.")
@click.option("--watch", is_flag=True, help="Keep running, and judge whenever the endpoint can be reached.")
@click.option("--dry-run", is_flag=True, help="Print each request and the estimated cost; send nothing.")
@options.runs
@click.option(
    "--concurrency",
    type=click.IntRange(1, 64),
    default=4,
    show_default=True,
    metavar="N",
    help="Requests at once.",
)
@click.option(
    "--timeout",
    "timeout_s",
    type=options.POSITIVE,
    metavar="SECONDS",
    help=f"For one reply.  [default: {HOSTED_TIMEOUT_S:g}, or {PRIVATE_TIMEOUT_S:g} on a private address]",
)
@click.option("--retry-failed", is_flag=True, help="Ask again where a reply was refused or unreadable.")
@click.option("--abandon-batches", is_flag=True, help="Give up on batches that the endpoint does not know.")
@click.option("--rules", type=options.PATH, metavar="FILE", help="A rule.json, for runs that have no rubric.")
@options.db
def sync(watch: bool, dry_run: bool, db: Path, **chosen: Any) -> None:
    """Send pending answers to a judge; text only, never images.

    --judge may be a GGUF file, a bundle or a catalogue name. That model then judges on this device.

    OPENAI_API_KEY goes only to OpenAI or to $OPENAI_BASE_URL; for another host's key, give --api-key-env.
    The exit status is 75 when the judge cannot be reached.
    """
    if watch and dry_run:
        raise click.UsageError("--watch and --dry-run do not go together")
    (_preview if dry_run else _watch if watch else _once)(SyncOptions(**chosen), db)


def _once(chosen: SyncOptions, db: Path) -> None:
    from edge_heron.jobs.sync.job import sync
    from edge_heron.store.database import open_store
    from edge_heron.store.pending import only_for_rules

    with Display() as display, open_store(db, False, display) as store:
        for_rules = only_for_rules(store, chosen.runs)
        summary = sync(store, chosen, display, display.confirm)
    if for_rules and not chosen.unclear and not (summary.marked or summary.failed or summary.in_batches):
        say(f"Nothing to judge: rules score these answers, offline. Next: {options.command('report', db)}")
        say("If it shows unclear answers, --unclear has the judge settle them")
        return
    if summary.judge is None and for_rules:
        say("Nothing to judge: no answer is unclear")
        return
    if summary.judge is None:
        say(f"Nothing to judge: {db} holds no answers")
        return
    _say_done(summary)
    if summary.failed_before:
        say(f"{summary.failed_before} earlier requests gave no marks; --retry-failed sends them again")
    if summary.in_batches:
        say(f"{summary.in_batches} requests are in batches; sync again to collect them, within 30 days")
    if summary.waiting:
        say(f"{summary.waiting} requests are still to be submitted; sync --batch again")
    if summary.failed:
        raise EdgeHeronError(
            f"{counted(summary.failed, 'request')} gave no marks; --retry-failed sends them again"
        )
    if not summary.in_batches:
        say(f"Next: {options.command('report', db)}")


def _watch(chosen: SyncOptions, db: Path) -> None:
    from edge_heron.jobs.sync.watch import watch
    from edge_heron.store.database import open_store

    def terminate(*_: object) -> None:
        terminated.set()
        raise KeyboardInterrupt

    terminated = threading.Event()
    signal.signal(signal.SIGTERM, terminate)
    say(f"Watching {db}; Ctrl-C stops")
    try:
        with Display() as display, open_store(db, on_event=display) as store:
            watch(store, chosen, threading.Event(), display)
    except KeyboardInterrupt:
        if not terminated.is_set():
            raise
        say("Stopped; what has no verdict stays pending")  # with status 0, since this is how systemd asks


def _say_done(summary: SyncSummary) -> None:
    if summary.references:
        say(f"{summary.references} reference answers written by {summary.judge}, and labelled model-written")
    if summary.marked or summary.failed:
        cost = f", {'about ' * bool(summary.unstated)}{dollars(summary.cost_usd)}" if summary.cost_usd else ""
        is_counted = summary.input_tokens or summary.cost_usd
        usage = f"{summary.input_tokens:,} tokens in, {summary.output_tokens:,} out{cost}"
        say(f"{summary.marked} new verdicts from {summary.judge}{f' ({usage})' if is_counted else ''}")
    elif not summary.in_batches and not summary.waiting:
        say("Nothing is pending")


def _preview(chosen: SyncOptions, db: Path) -> None:
    from edge_heron.jobs.sync.choice import is_local
    from edge_heron.jobs.sync.preview import preview
    from edge_heron.store.database import open_copy, open_store

    if is_local(chosen):
        say(f"Would send nothing: {chosen.judge} runs on this device")
        return
    with open_copy(db) if db.exists() else open_store(db, create=False) as store:
        plan = preview(store, chosen, lambda body: click.echo(escaped_json(body)))
    guess = " (the likely default; the endpoint was not asked)" if plan.guessed else ""
    say(
        f"Would send {counted(plan.requests, 'request')} to {plan.judge.name}{guess} at {plan.judge.endpoint}"
    )
    if plan.later_requests:
        say(f"{plan.later_requests} more would follow, quoting the references that are to be written")
    assumed = "" if plan.priced else " at an assumed price (see --price)"
    say(
        f"Estimated cost: {dollars(plan.likely_usd)}{assumed} for about {plan.input_tokens:,} input tokens; "
        f"at most {dollars(plan.worst_usd)}; the cap is {dollars(chosen.max_cost)}"
    )
    if plan.obstacle:
        raise EdgeHeronError(plan.obstacle)
