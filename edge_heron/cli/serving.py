"""`serve`."""

from typing import Any

import click

from edge_heron.cli import options
from edge_heron.cli.decoding_options import decoding_options, given_settings
from edge_heron.cli.display import Display
from edge_heron.device.extras import require_serve
from edge_heron.records.decoding import Decoding
from edge_heron.records.model import Model
from edge_heron_models.catalogue import DEFAULT_MODEL


@click.command()
@options.local_model
@decoding_options("serve")
@click.option(
    "--host", type=options.TEXT, default="127.0.0.1", show_default=True, help="Any but loopback needs a key."
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    metavar="N",
    help="0 takes a free one.  [default: 8000]",
)
@click.option(
    "--api-key-env",
    metavar="NAME",
    help="Holds the key that clients must send.  [default: EDGE_HERON_API_KEY]",
)
@click.option(
    "--max-queue",
    type=click.IntRange(0, 1024),
    default=64,
    metavar="N",
    help="Requests that may wait.  [default: 64]",
)
@options.yes
def serve(model: str | None, yes: bool, decoding: Decoding, **chosen: Any) -> None:
    """Serve a package or a local model with OpenAI's chat API."""
    require_serve()
    from edge_heron.jobs.prepare import ModelSetup
    from edge_heron.jobs.serve.server import ServeOptions, serve

    listening = {name: chosen.pop(name) for name in ("host", "port", "max_queue", "api_key_env")}
    local = Model(model or DEFAULT_MODEL, **chosen)
    options.refuse_tiling_of_package(local)
    with Display(yes) as display:
        serve(
            ModelSetup.of(local, given_settings(decoding)),
            ServeOptions(**listening),
            display,
            display.confirm,
        )
