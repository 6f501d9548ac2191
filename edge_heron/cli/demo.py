"""`demo`."""

from pathlib import Path

import click

from edge_heron import api
from edge_heron.cli import options
from edge_heron.records.model import Device, Model
from edge_heron.text.inert import inert_line
from edge_heron_models.catalogue import DEMO_MODEL
from edge_heron_models.errors import EdgeHeronError


@click.command()
@options.device
@options.threads
@options.db
def demo(device: Device, threads: int | None, db: Path) -> None:
    """See the whole job on a small model; needs no API key.

    The first time, this downloads SmolVLM-256M (0.5 GB, Apache-2.0) and converts it.
    """
    from edge_heron.cli.display import Display
    from edge_heron.jobs.demo import DEMO_BENCH, DEMO_MAX_NEW_TOKENS, demo_model

    model = demo_model(Model(device=device, threads=threads))
    with Display() as display:
        summary = api.run(model, DEMO_BENCH, db=db, max_new_tokens=DEMO_MAX_NEW_TOKENS, on_event=display)
    if summary.failures:
        raise EdgeHeronError(f"the demo failed: {next(iter(summary.failures.values()))}")
    _show(summary.name, db)


def _show(name: str, db: Path) -> None:
    from rich.console import Console
    from rich.table import Table

    from edge_heron.benchmarks.load import load_benchmark
    from edge_heron.jobs.demo import DEMO_BENCH
    from edge_heron.records.questions import by_image
    from edge_heron.reports.speed import run_speed
    from edge_heron.store.database import open_store
    from edge_heron.store.runs import run_answers

    benchmark = load_benchmark(DEMO_BENCH)
    with open_store(db) as store:
        answers = {key: held.generated for key, held in run_answers(store, name).items() if held.generated}
    console = Console(markup=False, emoji=False, highlight=False)
    for image, questions in by_image(benchmark.questions).items():
        console.print("\n" + inert_line(str(benchmark.image_path(image))), style="bold", soft_wrap=True)
        lines = Table.grid(padding=(0, 1))
        lines.add_column(style="dim")
        lines.add_column(overflow="fold")
        for question in questions:
            answer = answers[question.id]
            cut = "" if answer.stop_reason == "stop" else "…"
            lines.add_row("  Q", question.text, style="cyan")
            lines.add_row("  A", inert_line(" ".join(answer.text.split())) + cut)
        console.print(lines)
    console.print("\nSmolVLM-256M is tiny, and weak in Japanese: it shows the job, not what to ship.")
    if speed := run_speed(answers.values()):
        rate = f", then {speed.tokens_per_s:.0f} tokens/s" if speed.tokens_per_s else ""
        backend = next(iter(answers.values())).backend.decoder
        console.print(f"Speed on {backend}: {speed.first_token_s:.1f} s to read an image{rate}.")
    judged = max(entry.judged for entry in api.report(db=db) if entry.name == name)
    console.print(f"{len(answers)} answers are cached; {len(answers) - judged} await a judge.\n\nNext:")
    for purpose, command in (
        ("have them judged (needs OPENAI_API_KEY)", options.command("sync", db)),
        ("see the scores", options.command("report", db)),
        ("ask about your own picture", f'edge-heron ask --model {DEMO_MODEL} photo.jpg "What is this?"'),
        ("run Heron-GIT on Heron-Bench (a 14.6 GB download)", options.command("run", db)),
    ):
        console.print(f"  # {purpose}", style="dim")
        console.print(inert_line(f"  {command}"), soft_wrap=True)
