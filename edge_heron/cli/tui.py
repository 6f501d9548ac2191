"""`tui`, which is also what the bare command starts."""

import gc
import sys
from pathlib import Path
from typing import Any

import click

from edge_heron.cli import options
from edge_heron.cli.decoding_options import setting_option
from edge_heron.jobs.sync.options import SyncOptions
from edge_heron.records.model import Model
from edge_heron.text.language import LANGUAGES, language, language_of_locale
from edge_heron_models.errors import EdgeHeronError


def has_terminal() -> bool:
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stdout))


@click.command()
@click.option("--model", type=options.TEXT, metavar="MODEL", help="Offer this model first.")
@click.option(
    "--bench", type=options.TEXT, metavar="BENCH", help="Offer this benchmark first, or label these photos."
)
@click.option("--lang", type=click.Choice(LANGUAGES), help="The language.  [default: that of your locale]")
@options.encoding
@setting_option("max_new_tokens")
@options.tiling
@options.device
@options.threads
@options.max_memory
@options.judge
@click.option("--no-sync", is_flag=True, help="Start with background sync off.")
@click.option("--sync", "unasked", is_flag=True, help="Send answers to the judge without asking first.")
@options.db
def tui(
    model: str | None,
    bench: str | None,
    max_new_tokens: int | None,
    lang: str | None,
    no_sync: bool,
    unasked: bool,
    db: Path,
    **chosen: Any,
) -> None:
    """Label photos, try models and ship one, all from one screen."""
    if no_sync and unasked:
        raise click.UsageError("choose one of --sync and --no-sync")
    if not has_terminal():
        raise EdgeHeronError(
            "the UI needs a terminal (over SSH, try ssh -t); edge-heron --help lists the commands"
        )
    settings = Model(**{name: chosen.pop(name) for name in ("tiling", "device", "threads", "max_memory")})
    encoding = chosen.pop("encoding")
    sync = SyncOptions(**chosen)
    gc.set_threshold(50_000)  # at the default of 700, collecting slows the start and every large table
    from edge_heron_tui.terminal import probe_graphics

    probe_graphics()
    from edge_heron_tui.app import HeronApp
    from edge_heron_tui.launch import Launch

    with language(lang or language_of_locale()):
        app = HeronApp(
            Launch(db, model, bench, settings, max_new_tokens, sync, not no_sync, encoding, unasked)
        )
        app.run()
    sys.exit(app.return_code)
