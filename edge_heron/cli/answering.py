"""`ask` and `run`."""

import re
from pathlib import Path
from typing import Any

import click

from edge_heron import api
from edge_heron.cli import options
from edge_heron.cli.model_options import model_options
from edge_heron.events import Event, Text
from edge_heron.records.answers import Answer
from edge_heron.records.model import Model
from edge_heron.text.inert import inert
from edge_heron_models.errors import EdgeHeronError


@click.command()
@click.argument("image", type=options.PATH)
@click.argument("question", type=options.TEXT)
@model_options
@options.decoding
@options.yes
def ask(image: Path, question: str, model: Model, yes: bool, **decoding: Any) -> None:
    """Stream the answer to one question about one image."""
    from edge_heron.cli.display import Display, say

    def show(event: Event) -> None:
        if isinstance(event, Text):
            display.clear()
            click.echo(inert(event.text), nl=False)
        else:
            display(event)

    with Display() as display:
        confirm = None if yes else display.confirm
        answer = api.ask(model, image, question, on_event=show, confirm=confirm, **decoding)
    click.echo()
    say(
        _speed(answer)
        + ("" if answer.stop_reason == "stop" else f"; cut off by the {answer.stop_reason} limit")
    )


def _speed(answer: Answer) -> str:
    from edge_heron.reports.speed import run_speed

    speed = run_speed([answer])
    if speed is None or speed.tokens_per_s is None:
        return f"Answered in {answer.timing.total_ms / 1000:.1f} s"
    wait_s, rate = speed.first_token_s, speed.tokens_per_s
    return f"{answer.answer_tokens} tokens, the first after {wait_s:.1f} s, then {rate:.1f} tokens/s"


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
@options.decoding
@options.constrained
@click.option(
    "--shard", default="1/1", callback=_shard, metavar="K/N", help="Only every Nth image, from the Kth."
)
@click.option("--replace", is_flag=True, help="Take over a name that another model or other settings hold.")
@model_options
@options.yes
@options.db
def run(model: Model, bench: str, yes: bool, db: Path, **chosen: Any) -> None:
    """Answer a benchmark and cache the answers; resumes by itself."""
    from edge_heron.cli.display import Display, say

    with Display() as display:
        summary = api.run(
            model, bench, db=db, on_event=display, confirm=None if yes else display.confirm, **chosen
        )
    say(f"Run {summary.name}: {summary.answered} answered, {summary.cached} from the cache")
    if summary.cut_off:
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
    step = "Next, once online: {}" if awaits_a_judge else "Next: {}"
    say(step.format(options.command("sync" if awaits_a_judge else "report", db)))


def _say_scores(name: str, db: Path) -> bool:
    """Returns whether any answer is left for a judge."""
    from edge_heron.cli.display import say
    from edge_heron.reports import figures
    from edge_heron.reports.leaderboard import report
    from edge_heron.store.database import open_store

    with open_store(db) as store:
        entries = report(store, [name])
    if signs := figures.signs_text(entries[0]):
        say(f"Signs of trouble in its answers: {signs}")
    for entry in (entry for entry in entries if entry.by_rule):
        interval = f" (95 % interval {figures.interval_text(entry.score_interval)})" * bool(
            entry.score_interval
        )
        say(f"Score by {', '.join(entry.scorers)}: {figures.tally_text(entry)}; {entry.score:.1f}{interval}")
    return any(not entry.by_rule and entry.judged + entry.failed < entry.answered for entry in entries)
