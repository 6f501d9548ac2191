"""Options and exit statuses that several commands share."""

import functools
import json
import shlex
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from edge_heron.benchmarks.catalogue import DEFAULT_BENCHMARK
from edge_heron.files.paths import default_cache
from edge_heron.records.model import Model
from edge_heron.records.questions import SCORERS
from edge_heron.remote.money import DEFAULT_MAX_COST
from edge_heron.text.quantities import parse_size
from edge_heron_models.catalogue import DEFAULT_MODEL
from edge_heron_models.precisions import AUTO_VISION, VISION_CHOICES

EXIT_FAILED = 1
EXIT_OFFLINE = 75
EXIT_INTERRUPTED = 130

POSITIVE = click.IntRange(min=1, max=2**31 - 1)
PATH = click.Path(path_type=Path, readable=False)  # the library reports on what is there


class _Text(click.types.StringParamType):
    """Words that will be stored or sent, so they must be real text."""

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> str:
        text = str(value)
        if not text.strip():
            self.fail("it is empty", param, ctx)
        try:
            text.encode()
        except UnicodeEncodeError:
            self.fail("it is not UTF-8; check the terminal's encoding", param, ctx)
        return text


TEXT = _Text()


def _cache_path(ctx: click.Context, param: click.Parameter, value: Path | None) -> Path:
    return (value or ctx.obj or default_cache()).expanduser()


def _parameters(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    parsed = {}
    for pair in pairs:
        name, found, value = pair.partition("=")
        if not name or not found:
            raise click.BadParameter("write it as NAME=VALUE")
        try:
            parsed[name] = json.loads(value, parse_constant=str)
        except ValueError:
            parsed[name] = value
    return parsed


def _columns(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    """A bare NAME is the column of the answers."""
    return {role or "answer": name for role, _, name in (pair.rpartition("=") for pair in pairs)}


def _size(ctx: click.Context, param: click.Parameter, text: str | None) -> int | None:
    try:
        return None if text is None else parse_size(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _price(ctx: click.Context, param: click.Parameter, text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        first, second = map(float, text.split("/"))
    except ValueError:
        raise click.BadParameter("write it as IN/OUT, such as 2.5/10") from None
    return first, second


max_memory = click.option(
    "--max-memory",
    callback=_size,
    metavar="SIZE",
    help="Stay within this, such as 5.2GB.  [default: what is free]",
)
db = click.option(
    "--db",
    type=PATH,
    metavar="FILE",
    callback=_cache_path,
    help="The cache.  [default: $EDGE_HERON_DB, or cache.db in the data directory]",
)
bench = click.option(
    "--bench",
    default=DEFAULT_BENCHMARK,
    show_default=True,
    metavar="BENCH",
    help="A known name, a folder or a table.",
)
images = click.option("--images", type=PATH, metavar="DIR", help="Take the benchmark's images from here.")
encoding = click.option(
    "--encoding",
    metavar="NAME",
    help="Of tables that are not UTF-8, such as cp932.  [default: a guess, which is shown]",
)
columns = click.option(
    "--column",
    "columns",
    type=TEXT,
    multiple=True,
    callback=_columns,
    metavar="ROLE=NAME",
    help="The column that holds something, such as question=prompt. May be repeated.",
)
scorer = click.option("--scorer", type=click.Choice(SCORERS), help="For the rows that name none.")
limit = click.option("--limit", type=POSITIVE, metavar="N", help="Only the first N questions.")
sample = click.option("--sample", type=POSITIVE, metavar="N", help="Only N questions, drawn by category.")
device = click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "gpu"]),
    default="auto",
    show_default=True,
    help="Where to run.",
)
threads = click.option(
    "--threads", type=click.IntRange(1, 512), metavar="N", help="CPU threads.  [default: the usable cores]"
)
tiling = click.option(
    "--tiling/--no-tiling", default=True, help="SmolVLM: read the image in tiles too.  [default: on]"
)
mmproj = click.option(
    "--mmproj", metavar="FILE", help="A GGUF model's vision encoder, or none.  [default: the one beside it]"
)
api_key_env = click.option(
    "--api-key-env", metavar="NAME", help="The environment variable that holds the API key."
)
parameters = click.option(
    "--param",
    "parameters",
    type=TEXT,
    multiple=True,
    callback=_parameters,
    metavar="NAME=VALUE",
    help="Set a request parameter; null removes it. May be repeated.",
)
vision = click.option(
    "--vision",
    type=click.Choice(VISION_CHOICES, case_sensitive=False),
    default=AUTO_VISION,
    show_default=True,
    help="The encoder's precision. auto is int8 for a quantized model other than Heron-GIT; otherwise it is "
    "fp16 for an mmproj file, and fp32 for ONNX.",
)
calibrate = click.option(
    "--calibrate", metavar="BENCH", help="Quantize with an importance matrix from this benchmark's images."
)
yes = click.option("--yes", "-y", is_flag=True, help="Download weights without asking.")
runs = click.option(
    "--run", "runs", type=TEXT, multiple=True, metavar="RUN", help="Only this run; may be repeated."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def together(*decorators: Callable[[Any], Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def command(name: str, cache: Path) -> str:
    """A command to suggest, which names the cache unless it is the default one."""
    return f"edge-heron {name}" + ("" if cache == default_cache() else f" --db {shlex.quote(str(cache))}")


judge = together(
    click.option(
        "--judge",
        type=TEXT,
        metavar="MODEL",
        help="The judge.  [default: the one used before, or the first GPT-4-class model served]",
    ),
    click.option(
        "--base-url", metavar="URL", help="An OpenAI-compatible API.  [default: $OPENAI_BASE_URL, or OpenAI]"
    ),
    click.option("--azure", is_flag=True, help="Use $AZURE_OPENAI_ENDPOINT and $AZURE_OPENAI_API_KEY."),
    api_key_env,
    click.option("--preset", metavar="MODEL", help="Take the parameters and price of this known model."),
    parameters,
    click.option("--price", metavar="IN/OUT", callback=_price, help="Dollars for a million tokens."),
    click.option(
        "--max-cost",
        type=click.FloatRange(min=0),
        default=DEFAULT_MAX_COST,
        show_default=True,
        metavar="USD",
        help="Stop before spending more than this.",
    ),
)


local_model = together(
    click.option(
        "--model",
        metavar="MODEL",
        type=TEXT,
        help=f"A package, bundle, checkpoint or GGUF file, or a model's name.  [default: {DEFAULT_MODEL}]",
    ),
    tiling,
    click.option("--max-image-tokens", type=POSITIVE, metavar="N", help="Scale each image down to this."),
    mmproj,
    device,
    threads,
    max_memory,
)
_any_model = together(
    local_model,
    click.option(
        "--base-url", metavar="URL", help="Ask MODEL at this OpenAI-compatible API. Sends the images."
    ),
    api_key_env,
    parameters,
    click.option("--tag", type=TEXT, help="Tells a served model's versions apart in the cache."),
    click.option(
        "--price", metavar="IN/OUT", callback=_price, help="A served model's dollars for a million tokens."
    ),
    click.option(
        "--max-cost",
        type=click.FloatRange(min=0),
        metavar="USD",
        help=f"Stop before a served model costs more than this.  [default: {DEFAULT_MAX_COST:g}]",
    ),
)
_MODEL_FIELDS = [each.name for each in fields(Model) if each.name != "name"]


def refuse_tiling_of_package(model: Model) -> None:
    """Tiling is the default, so only the command line can tell that it was asked for."""
    if (
        model.tiling
        and click.get_current_context().get_parameter_source("tiling") is ParameterSource.COMMANDLINE
    ):
        from edge_heron.engines.packages import fixed_images, unpack

        if not unpack(model)[0].tiling:
            raise fixed_images(Path(model.name))


def model(command: Callable[..., None]) -> Callable[..., None]:
    """The command receives a `Model` as `model`."""

    @functools.wraps(command)
    def gathered(model: str | None, **others: Any) -> None:
        if others["base_url"] is not None and model is None:
            raise click.UsageError("--base-url needs --model, the name that the server knows the model by")
        chosen = {name: others.pop(name) for name in _MODEL_FIELDS}
        given = Model(model or DEFAULT_MODEL, **chosen)
        refuse_tiling_of_package(given)
        command(model=given, **others)

    return _any_model(gathered)
