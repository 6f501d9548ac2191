"""`demo`."""

from pathlib import Path

import click

from edge_heron import api
from edge_heron.cli import options
from edge_heron.cli.display import Display
from edge_heron.jobs.demo import DEMO_BENCH, DEMO_LIMIT, DEMO_MAX_NEW_TOKENS, demo_model
from edge_heron.records.model import Device, Model
from edge_heron.records.questions import by_image
from edge_heron.text.escaping import escaped_line
from edge_heron_models.catalogue import DEMO_MODEL
from edge_heron_models.errors import EdgeHeronError


@click.command()
@options.device
@options.threads
@options.db
def demo(device: Device, threads: int | None, db: Path) -> None:
    """Score a small model on drawn pictures; needs no API key.

    The first time, this downloads SmolVLM-256M (0.5 GB, Apache-2.0) and converts it.
    """

    model = demo_model(Model(device=device, threads=threads))
    with Display() as display:
        summary = api.run(
            model, DEMO_BENCH, db=db, limit=DEMO_LIMIT, max_new_tokens=DEMO_MAX_NEW_TOKENS, on_event=display
        )
    if summary.failures:
        raise EdgeHeronError(f"the demo failed: {next(iter(summary.failures.values()))}")
    _show_examples(summary.name, db)
    _show_score(summary.name, db)
    _show_next_steps(db)


def _show_examples(name: str, db: Path) -> None:
    """The last question on each picture, with the two languages taking turns."""
    from rich.console import Console
    from rich.table import Table

    from edge_heron.benchmarks.load import load_benchmark
    from edge_heron.scoring.rules.lookup import score_by_rule
    from edge_heron.store.database import open_store
    from edge_heron.store.runs import run_answers

    benchmark = load_benchmark(DEMO_BENCH)
    with open_store(db) as store:
        answers = run_answers(store, name)
    console = Console(markup=False, emoji=False, highlight=False)
    for turn, (image, questions) in enumerate(by_image(benchmark.questions[:DEMO_LIMIT]).items()):
        question = questions[turn % 2 - 2]
        answer = answers[question.id].text
        score = score_by_rule(question, answer)
        console.print("\n" + escaped_line(str(benchmark.image_path(image))), style="bold", soft_wrap=True)
        lines = Table.grid(padding=(0, 1))
        lines.add_column(style="dim")
        lines.add_column(overflow="fold")
        lines.add_row("  Q", " ".join(question.text.split()), style="cyan")
        lines.add_row("  A", escaped_line(" ".join(answer.split())))
        verdict, colour = ("Right", "green") if score.points else ("Wrong", "red")
        lines.add_row("", f"{verdict}. {score.explanation}", style=colour)
        console.print(lines)


def _show_score(name: str, db: Path) -> None:
    entry = next(entry for entry in api.report(db=db) if entry.name == name and entry.by_rule)
    click.echo("\nSmolVLM-256M is tiny, and weak in Japanese: it shows the job, not what to ship.")
    if speed := entry.speed:
        rate = f", then {speed.tokens_per_s:.0f} tokens/s" if speed.tokens_per_s else ""
        click.echo(
            f"Speed on {entry.backends[0]['decoder']}: {speed.first_token_s:.1f} s to read an image{rate}."
        )
    score = f"{entry.correct} of {entry.judged} right: a score of {entry.average:.0f}"
    if interval := entry.average_interval:
        score += f" (95 % interval {interval[0]:.0f} to {interval[1]:.0f})"
    click.secho(f"{score}.", bold=True)


def _show_next_steps(db: Path) -> None:

    run = f"{options.command('run', db)} --model {DEMO_MODEL} --no-tiling"
    click.echo("\nNext, still with no API key:")
    for purpose, command in (
        ("see every answer beside its picture", f"{options.command('report', db)} --html report.html"),
        (
            "answer the rest, for a narrower interval",
            f"{run} --bench {DEMO_BENCH} --max-new-tokens {DEMO_MAX_NEW_TOKENS}",
        ),
        ("ask about your own picture", f'edge-heron ask --model {DEMO_MODEL} photo.jpg "What is this?"'),
        ("start a benchmark of your own pictures", "edge-heron init photos"),
    ):
        click.secho(f"  # {purpose}", dim=True)
        click.echo(escaped_line(f"  {command}"))
