"""`package`."""

import shlex
from pathlib import Path
from typing import Any

import click

from edge_heron.cli import options
from edge_heron.cli.display import Display, existing_store, print_sections, say
from edge_heron.records.model import Model
from edge_heron.text.language import LANGUAGES, language


@click.command()
@click.argument("run", required=False, type=options.TEXT)
@click.option("--out", type=options.PATH, required=True, metavar="FOLDER", help="The new folder to write.")
@click.option(
    "--format",
    type=click.Choice(["edge-heron", "llama.cpp"]),
    default="edge-heron",
    show_default=True,
    help="llama.cpp writes stock files for llama-server and Ollama.",
)
@click.option(
    "--with-photos",
    is_flag=True,
    help="Record the test questions on three of your own photos. "
    "For llama.cpp: list the answers about your photos.",
)
@click.option(
    "--lang", type=click.Choice(LANGUAGES), default="en", show_default=True, help="The card's language."
)
@click.option(
    "--model", type=options.TEXT, metavar="MODEL", help="Where the run's weights are, if they have moved."
)
@options.mmproj
@click.option(
    "--source",
    type=options.TEXT,
    metavar="FOLDER",
    help="For llama.cpp: the checkpoint of a fine-tuned SmolVLM.",
)
@click.option(
    "--limit",
    type=options.POSITIVE,
    default=32,
    metavar="N",
    help="For llama.cpp: measure its resizing on N questions.  [default: 32]",
)
@options.device
@options.threads
@options.yes
@options.db
def package(run: str | None, yes: bool, db: Path, **chosen: Any) -> None:
    """Write a folder with the model and the settings that were measured.

    RUN is a run. A sweep's or a benchmark's name means the candidate that the sweep chose. Without RUN, it is
    the last sweep's choice.
    """
    from edge_heron.jobs.package.package import PackageOptions, package
    from edge_heron.reports.sweep_tables import card_lines

    device = Model(**{name: chosen.pop(name) for name in ("mmproj", "device", "threads")})
    wanted = PackageOptions(device=device, **chosen)
    with Display(yes) as display, existing_store(db) as store:
        card = package(store, run, wanted, display, display.confirm)
    with language(wanted.lang):
        print_sections(card_lines(card))
    out = shlex.quote(str(wanted.out))
    if wanted.format == "llama.cpp":
        say(f"Wrote {wanted.out}. To start llama-server, run: sh {out}/serve.sh")
    else:
        say(f"Wrote {wanted.out}. Copy it to the device, and there run:")
        say(f"  edge-heron doctor --model {out}")
        say(f"  edge-heron serve --model {out}")
