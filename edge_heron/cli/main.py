"""The `edge-heron` command. Each subcommand imports its libraries as it runs, so --help is instant."""

import errno
import io
import signal
import sys
from pathlib import Path
from typing import Any

import click

from edge_heron.cli import (
    answering,
    asking,
    benchmarks,
    converting,
    demo,
    doctor,
    exchanging,
    housekeeping,
    judging,
    packaging,
    reporting,
    serving,
    sweeping,
    tui,
)
from edge_heron.cli.options import EXIT_FAILED, EXIT_INTERRUPTED, EXIT_OFFLINE
from edge_heron.text.escaping import escaped_line
from edge_heron.text.flags import as_flags
from edge_heron_models.errors import EdgeHeronError, OfflineError

_JOBS: dict[str, list[click.Command]] = {
    "Get started": [tui.tui, demo.demo, doctor.doctor],
    "Make a benchmark": [benchmarks.init, benchmarks.check, benchmarks.pull],
    "Try models": [asking.ask, answering.run, sweeping.sweep, converting.convert, converting.verify],
    "Score and decide": [
        reporting.report,
        housekeeping.show,
        reporting.compare,
        reporting.mark,
        judging.sync,
    ],
    "Ship": [packaging.package, serving.serve],
    "Exchange results": [exchanging.import_, exchanging.baselines, exchanging.export, exchanging.merge],
    "Tidy up": [housekeeping.list_, housekeeping.rename, housekeeping.remove, reporting.refresh],
}


class _Commands(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """By job. A line that is too long for the terminal wraps, and is never cut."""
        width = max(map(len, self.commands))
        for job, commands in _JOBS.items():
            with formatter.section(job):
                formatter.write_dl(
                    [(f"{each.name:<{width}}", each.get_short_help_str(1000)) for each in commands]
                )

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """With no command, the options are the UI's."""
        ours = {*self.commands, "--help", "-h", "--version"}
        if not args or (args[0].startswith("-") and not ours & set(args)):
            tui.tui.make_context("tui", list(args), ctx)  # a mistyped option is an error, terminal or not
            args = ["tui", *args] if tui.has_terminal() else ["--help"]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except OfflineError as error:
            status, message = EXIT_OFFLINE, f"Offline: {error}"
        except EdgeHeronError as error:
            status, message = EXIT_FAILED, f"Error: {error}"
        except KeyboardInterrupt:
            status, message = EXIT_INTERRUPTED, "Interrupted. Finished answers and verdicts are kept."
        except MemoryError:
            status, message = EXIT_FAILED, "Error: out of memory; close other programs or use a smaller model"
        except BrokenPipeError:
            raise  # click ends quietly, as `| head` expects
        except OSError as error:
            status, message = EXIT_FAILED, f"Error: {_describe(error)}"
        click.echo(escaped_line(as_flags(message)), err=True)
        raise click.exceptions.Exit(status)


def _describe(error: OSError) -> str:
    place = f"{error.filename}: " if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{place}the disk is full; free some space and run the command again"
    return f"{place}{error.strerror or error}"


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="edge-heron")
@click.option("--db", type=click.Path(dir_okay=False, path_type=Path), hidden=True)
@click.pass_context
def cli(ctx: click.Context, db: Path | None) -> None:
    """Find out which vision-language model to ship on a device, and ship it.

    With no command, this starts the terminal UI. From a folder of photos, the way is init, sweep, package and
    serve; docs/tutorial.md walks through it.
    """
    ctx.obj = db  # --db may stand before the subcommand too


for _commands in _JOBS.values():
    for _command in _commands:
        cli.add_command(_command)


def main() -> None:
    # The data formats are UTF-8, whatever code page a redirected stream has.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as Ctrl-C, so that nothing paid for is lost
    cli(prog_name="edge-heron")
