"""`sweep`."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

import click
from click.core import ParameterSource

from edge_heron.cli import options
from edge_heron.cli.decoding_options import decoding_options
from edge_heron.cli.display import Display, print_json, print_sections, say
from edge_heron.records.decoding import QUESTION_FIELD
from edge_heron.records.model import Model
from edge_heron.records.sweeps import Preference
from edge_heron.text.quantities import counted
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.precisions import AUTO_VISION, DEFAULT_MAX_KL, DEFAULT_SWEEP, VISION_CHOICES


def _listed(texts: Iterable[str]) -> tuple[str, ...]:
    """A flag may be repeated, and each may hold a list."""
    return tuple(dict.fromkeys(" ".join(texts).lower().replace(",", " ").split()))


def _visions(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(click.Choice(VISION_CHOICES)(part, param, ctx) for part in _listed(texts) or [""])


def _image_tokens(
    ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]
) -> tuple[int | None, ...]:
    return tuple(
        None if part == "all" else options.POSITIVE(part, param, ctx) for part in _listed(texts) or [""]
    )


def _prompts(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> tuple[str | None, ...]:
    if any(QUESTION_FIELD not in text for text in texts):
        raise click.BadParameter(f"each must hold {QUESTION_FIELD}, where the question goes")
    return tuple(dict.fromkeys(None if text == QUESTION_FIELD else text for text in texts)) or (None,)


@click.command()
@click.argument("models", metavar="MODEL [MODEL]...", nargs=-1, required=True)
@options.bench
@options.images
@options.encoding
@options.scorer
@options.columns
@options.limit
@options.sample
@click.option(
    "--quant",
    multiple=True,
    default=[",".join(DEFAULT_SWEEP)],
    show_default=True,
    metavar="LIST",
    help="The quantizations to try. A bundle or a GGUF file is quantized only if you give this.",
)
@click.option(
    "--vision",
    "visions",
    multiple=True,
    callback=_visions,
    default=[AUTO_VISION],
    show_default=True,
    metavar="LIST",
    help=f"The encoder's precisions, of {', '.join(VISION_CHOICES)}.",
)
@options.tiling
@click.option("--both-tilings", is_flag=True, help="SmolVLM: try it with tiles and without.")
@click.option(
    "--max-image-tokens",
    "image_tokens",
    multiple=True,
    default=["all"],
    show_default=True,
    callback=_image_tokens,
    metavar="LIST",
    help="Limits on an image's tokens to try, such as 256,all.",
)
@click.option(
    "--prompt",
    "prompts",
    type=options.TEXT,
    multiple=True,
    callback=_prompts,
    help="Text around each question, with {question} in its place. Repeat it to try several.",
)
@options.calibrate
@click.option(
    "--min-score", type=float, metavar="N", help="The score that is good enough to ship, from 0 to 100."
)
@click.option(
    "--prefer",
    type=click.Choice(get_args(Preference)),
    help="Let this decide among all candidates whose scores cannot be told apart.",
)
@options.max_memory
@click.option("--max-latency", type=float, metavar="SECONDS", help="The longest that one question may take.")
@click.option(
    "--max-kl",
    type=float,
    default=DEFAULT_MAX_KL,
    show_default=True,
    metavar="NATS",
    help="The most drift to accept.",
)
@click.option(
    "--out",
    type=options.PATH,
    metavar="DIR",
    help="Keeps what it converts and quantizes.  [default: in the data directory]",
)
@decoding_options("sweep")
@options.mmproj
@options.device
@options.threads
@options.yes
@options.as_json
@options.db
def sweep(
    models: tuple[str, ...],
    bench: str,
    quant: tuple[str, ...],
    yes: bool,
    as_json: bool,
    db: Path,
    **chosen: Any,
) -> None:
    """Try models, quantizations and prompts, and say which to ship.

    MODEL is a checkpoint, a LoRA adapter, a bundle, a GGUF file, or a hub or catalogue name. The same command
    resumes a sweep that was stopped. The status is 1 if nothing can be recommended.
    """
    from edge_heron.benchmarks.load import load_benchmark
    from edge_heron.jobs.run import RunOptions
    from edge_heron.jobs.sweep.options import SweepOptions
    from edge_heron.jobs.sweep.sweep import sweep
    from edge_heron.reports.sweep_tables import card_lines, sweep_tables
    from edge_heron.store.database import open_store

    def taken(*names: str) -> dict[str, Any]:
        return {name: chosen.pop(name) for name in names}

    images = chosen.pop("images")
    reading = taken("encoding", "scorer", "columns", "sample")
    tiling = chosen.pop("tiling")
    given = click.get_current_context().get_parameter_source("quant") is not ParameterSource.DEFAULT
    plan = SweepOptions(
        quants=_listed(quant) if given else None,
        tilings=(True, False) if chosen.pop("both_tilings") else (tiling,),
        model=Model(**taken("mmproj", "device", "threads", "max_memory")),
        run=RunOptions(**taken("limit", "decoding")),
        **chosen,
    )
    with Display(yes) as display:
        benchmark = load_benchmark(bench, display, images or True, confirm=display.confirm, **reading)
        with open_store(db, on_event=display) as store:
            result = sweep(models, benchmark, store, plan, display, display.confirm)
    found = result.sweep
    if as_json:
        print_json(asdict(found))
    else:
        print_sections(sweep_tables(found), card_lines(found.card))
    if result.unanswered:
        key, cause = next(iter(result.unanswered.items()))
        count = counted(len(result.unanswered), "question")
        raise EdgeHeronError(f"no candidate could answer {count}; question {key}: {cause}")
    if not found.passed:
        raise EdgeHeronError(f"the sweep recommends nothing. {found.card.headline}")
    if found.recommended_path:
        say(f"Next: {options.command(f'package {found.name} --out FOLDER', db)}")
