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


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of the job, not of the alphabet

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
    """Evaluate Japanese vision-language models on a device, and have them judged once it is online.

    With no command, this starts the terminal UI.
    """
    ctx.obj = db  # --db may stand before the subcommand too


for _command in (
    tui.tui,
    demo.demo,
    converting.convert,
    converting.verify,
    benchmarks.pull,
    benchmarks.init,
    benchmarks.check,
    asking.ask,
    answering.run,
    judging.sync,
    reporting.report,
    reporting.compare,
    reporting.mark,
    reporting.refresh,
    sweeping.sweep,
    packaging.package,
    serving.serve,
    exchanging.import_,
    exchanging.baselines,
    exchanging.export,
    exchanging.merge,
    housekeeping.list_,
    housekeeping.show,
    housekeeping.rename,
    housekeeping.remove,
    doctor.doctor,
):
    cli.add_command(_command)


def main() -> None:
    # The data formats are UTF-8, whatever code page a redirected stream has.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as Ctrl-C, so that nothing paid for is lost
    cli(prog_name="edge-heron")
