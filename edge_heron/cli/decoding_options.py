"""A flag for each of a run's settings."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, get_args, get_origin

import click
from click.core import ParameterSource

from edge_heron.cli import options
from edge_heron.files.schemas import with_schema_read
from edge_heron.records.decoding import (
    SAMPLING_FILTERS,
    SETTINGS,
    TYPES,
    Decoding,
    Job,
    SettingError,
    settings_of,
)
from edge_heron.text.escaping import escaped_line
from edge_heron.text.flags import as_flags

Command = Callable[..., None]


def decoding_options(job: Job) -> Callable[[Command], Command]:
    """The command receives a `Decoding` as `decoding`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gathered(**others: Any) -> None:
            try:
                decoding = Decoding(**with_schema_read({name: others.pop(name) for name in settings_of(job)}))
            except SettingError as error:
                raise click.UsageError(escaped_line(as_flags(str(error)))) from None
            idle = [f"`{name}`" for name in decoding.settings() if name in SAMPLING_FILTERS]
            if idle and not decoding.temperature and job != "serve":  # a request may give a temperature
                warning = f"Warning: without `temperature`, decoding is greedy and ignores {', '.join(idle)}"
                click.echo(as_flags(warning), err=True)
            command(decoding=decoding, **others)

        return options.together(*(setting_option(name, job == "sweep") for name in settings_of(job)))(
            gathered
        )

    return decorate


def given_settings(decoding: Decoding) -> dict[str, Any]:
    """Those that the user typed, even at their defaults. They replace a package's."""
    ctx = click.get_current_context()
    typed = (name for name in SETTINGS if ctx.get_parameter_source(name) is ParameterSource.COMMANDLINE)
    return {name: getattr(decoding, name) for name in typed}


def setting_option(name: str, once: bool = False) -> Callable[[Any], Any]:
    """With `once`, a second value is refused, where it would otherwise replace the first."""
    setting = SETTINGS[name]
    flag = functools.partial(click.option, f"--{name.replace('_', '-')}", metavar=setting.metavar)
    kinds = {get_origin(each) or each for each in (TYPES[name], *get_args(TYPES[name]))}
    repeatable = f"{setting.help} May be repeated."
    if bool in kinds:
        return flag(is_flag=True, help=setting.help)
    if Mapping in kinds:
        return flag(multiple=True, callback=_pairs, help=repeatable)
    if tuple in kinds:
        return flag(multiple=True, help=repeatable)
    if once:
        flag = functools.partial(flag, multiple=True, callback=_only_one)
    if str in kinds:
        return flag(type=options.TEXT, help=setting.help)
    kind: Any = click.IntRange if int in kinds else click.FloatRange
    usual = "" if "[default" in setting.help else " Off by default."
    return flag(type=kind(setting.low, setting.high), help=setting.help + usual)


def _only_one(ctx: click.Context, param: click.Parameter, given: tuple[object, ...]) -> object:
    if len(set(given)) > 1:
        raise click.BadParameter("a sweep tries only one value of this; run a sweep for each")
    return given[0] if given else None


def _pairs(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair for pair in given):
        raise click.BadParameter(f"write it as {param.metavar}")
    return {key: value for key, _, value in (pair.partition("=") for pair in given)}
