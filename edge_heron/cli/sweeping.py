"""`sweep`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from edge_heron.cli import options
from edge_heron.cli.decoding_options import decoding_options
from edge_heron.cli.display import Display, print_json, print_sections
from edge_heron.records.model import Model
from edge_heron_models.precisions import AUTO_VISION, DEFAULT_MAX_KL, DEFAULT_SWEEP, VISION_CHOICES


def _listed(text: object) -> tuple[str, ...]:
    return tuple(dict.fromkeys(str(text).lower().replace(",", " ").split()))


class _Choices(click.Choice[Any]):
    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[str, ...]:
        if isinstance(value, tuple):
            return value
        one = super().convert
        return tuple(one(part, param, ctx) for part in _listed(value) or [""])


def _image_tokens(ctx: click.Context, param: click.Parameter, text: str) -> tuple[int | None, ...]:
    return tuple(
        None if part == "all" else options.POSITIVE(part, param, ctx) for part in _listed(text) or [""]
    )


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
    default=",".join(DEFAULT_SWEEP),
    show_default=True,
    metavar="LIST",
    help="What to try. A bundle or a GGUF file is quantized only if you give this.",
)
@click.option(
    "--vision",
    "visions",
    type=_Choices(VISION_CHOICES),
    default=AUTO_VISION,
    show_default=True,
    metavar="LIST",
    help=f"The encoder's precisions, of {', '.join(VISION_CHOICES)}.",
)
@options.tiling
@click.option("--both-tilings", is_flag=True, help="SmolVLM: try it with tiles and without.")
@click.option(
    "--max-image-tokens",
    "image_tokens",
    default="all",
    show_default=True,
    callback=_image_tokens,
    metavar="LIST",
    help="Limits on an image's tokens to try, such as 256,all.",
)
@options.calibrate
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
    models: tuple[str, ...], bench: str, quant: str, yes: bool, as_json: bool, db: Path, **chosen: Any
) -> None:
    """Try models at several quantizations, and recommend one; resumes by itself.

    MODEL is a checkpoint, a bundle, a GGUF file, or a hub or catalogue name such as heron-git-v1.
    """
    from edge_heron.benchmarks.load import load_benchmark
    from edge_heron.jobs.run import RunOptions
    from edge_heron.jobs.sweep.options import SweepOptions
    from edge_heron.jobs.sweep.sweep import sweep
    from edge_heron.reports.sweep_tables import advice_lines, sweep_tables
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
    if as_json:
        print_json(asdict(result))
    else:
        print_sections(sweep_tables(result), advice_lines(result))
