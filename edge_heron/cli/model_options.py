"""The options that choose a model under test, gathered into one argument."""

import functools
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import click

from edge_heron.cli import options
from edge_heron.cli.judge_options import parse_price
from edge_heron.jobs.sync.options import DEFAULT_MAX_COST
from edge_heron.records.model import Model
from edge_heron_models.catalogue import DEFAULT_MODEL

local_options = options.together(
    click.option(
        "--model",
        metavar="MODEL",
        type=options.TEXT,
        help=f"A bundle, a GGUF file, or a hub or catalogue name.  [default: {DEFAULT_MODEL}]",
    ),
    options.tiling,
    click.option(
        "--max-image-tokens", type=options.POSITIVE, metavar="N", help="Scale each image down to this."
    ),
    options.mmproj,
    options.device,
    options.threads,
    options.max_memory,
)
_options = options.together(
    local_options,
    click.option(
        "--base-url", metavar="URL", help="Ask MODEL at this OpenAI-compatible API. Sends the images."
    ),
    options.api_key_env,
    options.parameters,
    click.option("--tag", type=options.TEXT, help="Tells a served model's versions apart in the cache."),
    click.option(
        "--price",
        metavar="IN/OUT",
        callback=parse_price,
        help="A served model's dollars for a million tokens.",
    ),
    click.option(
        "--max-cost",
        type=click.FloatRange(min=0),
        metavar="USD",
        help=f"Stop before a served model costs more than this.  [default: {DEFAULT_MAX_COST:g}]",
    ),
)
_FIELDS = [each.name for each in fields(Model) if each.name != "name"]


def model_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command receives a `Model` as `model`."""

    @functools.wraps(command)
    def gathered(model: str | None, **others: Any) -> None:
        if others["base_url"] is not None and model is None:
            raise click.UsageError("--base-url needs --model, the name that the server knows the model by")
        chosen = {name: others.pop(name) for name in _FIELDS}
        command(model=Model(model or DEFAULT_MODEL, **chosen), **others)

    return _options(gathered)
