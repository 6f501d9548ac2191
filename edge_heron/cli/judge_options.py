"""The options that choose a judge, which `sync` and the terminal UI share."""

import click

from edge_heron.cli import options
from edge_heron.jobs.sync.options import DEFAULT_MAX_COST


def parse_price(ctx: click.Context, param: click.Parameter, text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        first, second = map(float, text.split("/"))
    except ValueError:
        raise click.BadParameter("write it as IN/OUT, such as 2.5/10") from None
    return first, second


judge_options = options.together(
    click.option(
        "--judge",
        type=options.TEXT,
        metavar="MODEL",
        help="The judge.  [default: the one used before, or the first GPT-4-class model served]",
    ),
    click.option(
        "--base-url", metavar="URL", help="An OpenAI-compatible API.  [default: $OPENAI_BASE_URL, or OpenAI]"
    ),
    click.option("--azure", is_flag=True, help="Use $AZURE_OPENAI_ENDPOINT and $AZURE_OPENAI_API_KEY."),
    options.api_key_env,
    click.option("--preset", metavar="MODEL", help="Take the parameters and price of this known model."),
    options.parameters,
    click.option("--price", metavar="IN/OUT", callback=parse_price, help="Dollars for a million tokens."),
    click.option(
        "--max-cost",
        type=click.FloatRange(min=0),
        default=DEFAULT_MAX_COST,
        show_default=True,
        metavar="USD",
        help="Stop before spending more than this.",
    ),
)
