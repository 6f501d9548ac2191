"""`pull`, `init` and `check`."""

import shlex
from collections import Counter
from pathlib import Path

import click

from edge_heron.benchmarks.catalogue import CATALOGUE, DEFAULT_BENCHMARK
from edge_heron.cli import options
from edge_heron.text.flags import as_flags
from edge_heron.text.inert import inert_line
from edge_heron_models.errors import EdgeHeronError


@click.command()
@click.argument("bench", default=DEFAULT_BENCHMARK)
@click.option("--no-images", is_flag=True, help="Only the text, which is enough to import, judge and report.")
def pull(bench: str, no_images: bool) -> None:
    """Download a benchmark for offline use, and print its folder."""
    from edge_heron.benchmarks.load import load_benchmark
    from edge_heron.cli.display import Display, say

    if bench not in CATALOGUE:
        raise EdgeHeronError(f"{bench} is not a known benchmark; pull knows {', '.join(CATALOGUE)}")
    with Display() as display:
        benchmark = load_benchmark(bench, display, images=not no_images)
    say(f"{bench} is ready for offline use: {len(benchmark.questions)} questions")
    click.echo(inert_line(str(benchmark.images.parent)))


@click.command()
@click.argument("folder", type=options.PATH)
def init(folder: Path) -> None:
    """Start a benchmark of your own: a table for the images in FOLDER, or examples."""
    from edge_heron.benchmarks.scaffold import TABLE, scaffold
    from edge_heron.cli.display import say

    found = scaffold(folder)
    rows = f"a row for each of {found} images" if found else "example rows to replace with your own"
    say(f"Wrote {folder / TABLE}, with {rows}.")
    say("Each row needs a question, and a context: a description of the image, which is all the judge sees.")
    say(f"Next: edge-heron check {shlex.quote(str(folder))}")


@click.command()
@click.argument("bench")
@options.images
@options.encoding
def check(bench: str, images: Path | None, encoding: str | None) -> None:
    """List every problem in a benchmark."""
    from edge_heron.benchmarks.checking import check_benchmark
    from edge_heron.cli.display import Display, say

    with Display() as display:
        findings = check_benchmark(bench, images, encoding, display)
    for problem in findings.problems:
        click.echo(inert_line(as_flags(problem)))
    if findings.problems or findings.benchmark is None:
        raise EdgeHeronError(f"{len(findings.problems)} problems in {bench}")
    questions = findings.benchmark.questions
    categories = ", ".join(
        f"{name} {n}" for name, n in sorted(Counter(q.category for q in questions).items())
    )
    pictures = len({question.image for question in questions})
    click.echo(inert_line(f"No problems: {len(questions)} questions on {pictures} images ({categories})"))
    if missing := sum(not question.reference for question in questions):
        say(f"{missing} questions have no reference; sync will have the judge's model write them")
    say(f"Next: edge-heron run --bench {shlex.quote(bench)} --model MODEL")
