"""`sync`."""

from pathlib import Path

import click

from edge_heron.cli import options
from edge_heron_models.errors import EdgeHeronError


@click.command()
@click.option(
    "--judge",
    type=options.TEXT,
    metavar="MODEL",
    help="The judge.  [default: the one used before, or the first GPT-4-class model served]",
)
@click.option(
    "--base-url", metavar="URL", help="An OpenAI-compatible API.  [default: $OPENAI_BASE_URL, or OpenAI]"
)
@click.option(
    "--run", "runs", type=options.TEXT, multiple=True, metavar="RUN", help="Only this run; may be repeated."
)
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
    type=options.POSITIVE,
    default=120,
    show_default=True,
    metavar="SECONDS",
    help="For one reply.",
)
@click.option("--retry-failed", is_flag=True, help="Ask again where a reply was refused or unreadable.")
@options.db
def sync(
    judge: str | None,
    base_url: str | None,
    runs: tuple[str, ...],
    concurrency: int,
    timeout: int,
    retry_failed: bool,
    db: Path,
) -> None:
    """Send pending answers to a judge; text only, never images.

    The API key is read from OPENAI_API_KEY. The exit status is 75 when the judge cannot be reached.
    """
    from edge_heron.cli.display import Display, say
    from edge_heron.store.database import open_store
    from edge_heron.sync import SyncOptions, sync

    with Display() as display, open_store(db, create=False) as store:
        summary = sync(store, SyncOptions(judge, base_url, runs, concurrency, retry_failed, timeout), display)
    if summary.judge is None:
        say(f"Nothing to judge: {db} holds no answers")
        return
    say(
        f"{summary.marked} new verdicts from {summary.judge}"
        if summary.marked or summary.failed
        else "Nothing is pending"
    )
    if summary.failed_before:
        say(f"{summary.failed_before} earlier requests gave no marks; --retry-failed sends them again")
    if summary.failed:
        raise EdgeHeronError(f"{summary.failed} requests gave no marks; --retry-failed sends them again")
    say(f"Next: {options.command('report', db)}")
