"""`pull`, `ask` and `run`."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edge_heron.answers import Decoding
from edge_heron.benchmarks.catalogue import CATALOGUE, DEFAULT_BENCHMARK
from edge_heron.cli import options
from edge_heron.events import Event, Text
from edge_heron.plaintext import inert, inert_line
from edge_heron_models.errors import EdgeHeronError

if TYPE_CHECKING:
    from edge_heron.runtime.devices import Device


@click.command()
@click.argument("bench", default=DEFAULT_BENCHMARK)
def pull(bench: str) -> None:
    """Download a benchmark for offline use, and print its folder."""
    from edge_heron.benchmarks.load import load_benchmark
    from edge_heron.cli.display import Display, say

    if bench not in CATALOGUE:
        raise EdgeHeronError(f"{bench} is not a known benchmark; pull knows {', '.join(CATALOGUE)}")
    with Display() as display:
        benchmark = load_benchmark(bench, display)
    say(f"{bench} is ready for offline use: {len(benchmark.questions)} questions")
    click.echo(inert_line(str(benchmark.images.parent)))


@click.command()
@click.argument("image", type=options.PATH)
@click.argument("question", type=options.TEXT)
@options.model
@options.max_new_tokens
@options.no_repeat_ngram
@options.device
@options.threads
@options.yes
def ask(
    image: Path,
    question: str,
    model: str,
    max_new_tokens: int | None,
    no_repeat_ngram: int,
    device: "Device",
    threads: int | None,
    yes: bool,
) -> None:
    """Stream the answer to one question about one image."""
    from edge_heron.asking import ask_one
    from edge_heron.cli.display import Display, say
    from edge_heron.model_names import open_engine
    from edge_heron.runtime.devices import Hardware
    from edge_heron.runtime.images import decode_image, read_image_file

    def show(event: Event) -> None:
        if isinstance(event, Text):
            display.clear()
            click.echo(inert(event.text), nl=False)
        else:
            display(event)

    picture = decode_image(read_image_file(image), image)
    with Display() as display:
        engine = open_engine(model, Hardware(device, threads), display, None if yes else display.confirm)
        with closing(engine):
            answer = ask_one(engine, picture, question, Decoding(max_new_tokens, no_repeat_ngram), show)
    click.echo()
    timing = answer.timing
    wait_s = (timing.encode_ms + timing.prefill_ms) / 1000
    summary = f"{answer.answer_tokens} tokens, the first after {wait_s:.1f} s"
    if answer.answer_tokens > 1:
        summary += f", then {(answer.answer_tokens - 1) * 1000 / timing.decode_ms:.1f} tokens/s"
    say(summary if answer.stop_reason == "stop" else f"{summary}; cut off by the {answer.stop_reason} limit")


@click.command()
@options.model
@options.bench
@click.option(
    "--name", type=options.TEXT, metavar="RUN", help="What to call the run.  [default: MODEL@BENCH]"
)
@options.limit
@options.max_new_tokens
@options.no_repeat_ngram
@options.device
@options.threads
@click.option("--replace", is_flag=True, help="Take over a name that another model or other settings hold.")
@options.yes
@options.db
def run(
    model: str,
    bench: str,
    name: str | None,
    limit: int | None,
    max_new_tokens: int | None,
    no_repeat_ngram: int,
    device: "Device",
    threads: int | None,
    replace: bool,
    yes: bool,
    db: Path,
) -> None:
    """Answer a benchmark and cache the answers; resumes by itself."""
    from edge_heron.benchmarks.load import load_benchmark
    from edge_heron.cli.display import Display, say
    from edge_heron.model_names import open_engine
    from edge_heron.runner import RunOptions, run_benchmark
    from edge_heron.runtime.devices import Hardware
    from edge_heron.store.database import open_store

    chosen = RunOptions(name, limit, Decoding(max_new_tokens, no_repeat_ngram), replace)
    with Display() as display:
        benchmark = load_benchmark(bench, display)
        with open_store(db) as store:  # before a conversion that may take half an hour
            engine = open_engine(model, Hardware(device, threads), display, None if yes else display.confirm)
            with closing(engine):
                summary = run_benchmark(store, engine, benchmark, chosen, display)
    say(f"Run {summary.name}: {summary.answered} answered, {summary.cached} from the cache")
    if summary.failures:
        first, reason = next(iter(summary.failures.items()))
        raise EdgeHeronError(
            f"{len(summary.failures)} of {summary.questions} questions failed; question {first}: {reason}"
        )
    say(f"Next, once online: {options.command('sync', db)}")
