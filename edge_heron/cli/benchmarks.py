"""`pull`, `init` and `check`."""

import shlex
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import click

from edge_heron.benchmarks.catalogue import DEFAULT_BENCHMARK
from edge_heron.cli import options
from edge_heron.cli.display import Display, say
from edge_heron.files.row import excerpt
from edge_heron.text.escaping import escaped_line
from edge_heron.text.flags import as_flags
from edge_heron.text.quantities import counted
from edge_heron_models.errors import EdgeHeronError


@click.command()
@click.argument("bench", default=DEFAULT_BENCHMARK)
@click.option("--no-images", is_flag=True, help="Only the text, which is enough to import, judge and report.")
@options.columns
@click.option("--yes", "-y", is_flag=True, help="Download without asking.")
def pull(bench: str, no_images: bool, columns: dict[str, str], yes: bool) -> None:
    """Download a benchmark for offline use, and print its folder."""
    from edge_heron.benchmarks.datasets import HUB_PREFIX
    from edge_heron.benchmarks.load import KNOWN_NAMES, load_benchmark

    if bench not in KNOWN_NAMES and not bench.startswith(HUB_PREFIX):
        raise EdgeHeronError(
            f"{bench} is not a known benchmark; pull knows {', '.join(KNOWN_NAMES)}, and "
            f"{HUB_PREFIX}OWNER/NAME"
        )
    with Display(yes) as display:
        benchmark = load_benchmark(
            bench, display, images=not no_images, columns=columns, confirm=display.confirm
        )
    say(f"{bench} is ready for offline use: {counted(len(benchmark.questions), 'question')}")
    click.echo(escaped_line(str(benchmark.images.parent)))


@click.command()
@click.argument("folder", type=options.PATH)
@click.option("--question", type=options.TEXT, help="What to ask about every image.")
@click.option(
    "--fields",
    type=options.TEXT,
    metavar="NAME:TYPE,...",
    help="Answers are JSON with these fields. The types are text, integer, number, boolean and date.",
)
def init(folder: Path, question: str | None, fields: str | None) -> None:
    """Start a table of questions for a folder of photos.

    With no photos and no --question, it writes example rows.
    """
    if fields is not None and not question:
        raise click.UsageError("--fields needs --question, such as 'Read the price tag.'")
    from edge_heron.benchmarks.scaffold import TABLE, scaffold
    from edge_heron.files.schemas import SCHEMA_FILE

    found = scaffold(folder, question or "", fields)
    rows = f"a row for each image ({found})" if found else "example rows to replace with your own"
    say(f"Wrote {folder / TABLE}, with {rows}.")
    if fields:
        say(f"Wrote {folder / SCHEMA_FILE}, which answers will be held to.")
        say("Fill in each field's column. Write - for what is not in the picture.")
    else:
        say("Each row needs a question and a reference: its right answer, which is scored offline.")
        say("For an open question, add a context: a description of the image, from which a judge marks it.")
    name = shlex.quote(str(folder))
    say(f"To do that beside each picture, run: edge-heron tui --bench {name}")
    say(f"Next: edge-heron check {name}")


@click.command()
@click.argument("bench")
@options.images
@options.encoding
@options.scorer
@options.columns
def check(
    bench: str, images: Path | None, encoding: str | None, scorer: str | None, columns: dict[str, str]
) -> None:
    """List every problem in a benchmark."""
    from edge_heron.benchmarks.labelling import photos_without_rows
    from edge_heron.benchmarks.load import check_benchmark

    with Display() as display:
        findings = check_benchmark(
            bench, images, encoding, display, scorer=scorer, columns=columns, confirm=display.confirm
        )
    for problem in findings.problems:
        click.echo(escaped_line(as_flags(problem)))
    if findings.problems or findings.benchmark is None:
        raise EdgeHeronError(f"{counted(len(findings.problems), 'problem')} in {bench}")
    questions = findings.benchmark.questions
    pictures = len({image for question in questions for image in question.images})
    categories = _tally(question.category for question in questions)
    extent = f"{counted(len(questions), 'question')} on {counted(pictures, 'image')}"
    click.echo(escaped_line(f"No problems: {extent} ({categories})"))
    say(f"Scorers: {_tally(question.scorer for question in questions)}")
    if missing := sum(not question.reference for question in questions):
        say(f"Questions with no reference: {missing}. sync will have the judge's model write them")
    flags = ["--scorer", scorer] if scorer else []
    flags += [word for role, name in columns.items() for word in ("--column", f"{role}={name}")]
    if left_out := photos_without_rows(findings.benchmark):
        say(
            f"The table has no row for {counted(len(left_out), 'image')}, such as {left_out[0]}. Add the "
            "rows, "
            f"or run: edge-heron tui --bench {shlex.quote(bench)}"
        )
    say(f"Next: edge-heron sweep MODEL [MODEL...] --bench {shlex.join([bench, *flags])}")


def _tally(names: Iterable[str]) -> str:
    return ", ".join(f"{excerpt(name)} {count}" for name, count in sorted(Counter(names).items()))
