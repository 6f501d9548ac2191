"""`sweep`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from edge_heron.cli import options
from edge_heron.records.answers import Decoding
from edge_heron.records.model import Model
from edge_heron.text.inert import inert_json
from edge_heron_models.precisions import DEFAULT_MAX_KL, DEFAULT_SWEEP


@click.command()
@click.argument("source")
@options.bench
@options.images
@options.encoding
@click.option(
    "--quant", default=",".join(DEFAULT_SWEEP), show_default=True, metavar="LIST", help="What to try."
)
@options.vision
@options.calibrate
@options.max_memory
@click.option(
    "--max-kl",
    type=float,
    default=DEFAULT_MAX_KL,
    show_default=True,
    metavar="NATS",
    help="The most drift to accept.",
)
@click.option(
    "--out", type=options.PATH, metavar="DIR", help="Keeps the bundles.  [default: in the data directory]"
)
@options.limit
@options.max_new_tokens
@options.no_repeat_ngram
@options.tiling
@options.device
@options.threads
@options.yes
@options.as_json
@options.db
def sweep(
    source: str,
    bench: str,
    images: Path | None,
    encoding: str | None,
    quant: str,
    yes: bool,
    as_json: bool,
    db: Path,
    **chosen: Any,
) -> None:
    """Run a model at several quantizations, and recommend one; resumes by itself.

    SOURCE is a folder, a hub name, or a catalogue name such as heron-git-v1.
    """
    from edge_heron.benchmarks.load import load_benchmark
    from edge_heron.cli.display import Display, print_sections
    from edge_heron.jobs.run import RunOptions
    from edge_heron.jobs.sweep.sweep import SweepOptions, sweep
    from edge_heron.reports.tables import sweep_tables
    from edge_heron.store.database import open_store

    model = Model(**{name: chosen.pop(name) for name in ("tiling", "device", "threads", "max_memory")})
    decoding = Decoding(chosen.pop("max_new_tokens"), chosen.pop("no_repeat_ngram"))
    run = RunOptions(limit=chosen.pop("limit"), decoding=decoding)
    plan = SweepOptions(tuple(quant.lower().replace(",", " ").split()), model=model, run=run, **chosen)
    with Display() as display:
        benchmark = load_benchmark(bench, display, images or True, encoding)
        with open_store(db) as store:
            result = sweep(source, benchmark, store, plan, display, None if yes else display.confirm)
    if as_json:
        click.echo(inert_json(asdict(result), indent=2))
    else:
        print_sections(sweep_tables(result))
