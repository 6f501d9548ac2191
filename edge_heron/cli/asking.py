"""`ask`."""

import json
import os
from dataclasses import asdict
from pathlib import Path

import click

from edge_heron import api
from edge_heron.cli import options
from edge_heron.cli.decoding_options import decoding_options, given_settings
from edge_heron.cli.display import Display
from edge_heron.events import Event, Failed, Text
from edge_heron.files.images import ImageError, image_files
from edge_heron.records.answers import Answer
from edge_heron.records.decoding import Decoding
from edge_heron.records.model import Model
from edge_heron.text.escaping import escaped, escaped_json, escaped_line
from edge_heron.text.flags import as_flags
from edge_heron_models.catalogue import DEFAULT_MODEL
from edge_heron_models.errors import EdgeHeronError


@click.command()
@click.argument("image", metavar="[IMAGE]...", type=options.PATH, nargs=-1)
@click.argument("question", type=options.TEXT)
@click.option("--together", is_flag=True, help="Ask once, about all the images at the same time.")
@click.option("--json", "--jsonl", "as_json", is_flag=True, help="Print a line of JSON for each answer.")
@options.model
@decoding_options("ask")
@options.yes
def ask(
    image: tuple[Path, ...],
    question: str,
    together: bool,
    as_json: bool,
    model: Model,
    yes: bool,
    decoding: Decoding,
) -> None:
    """Stream the answer to a question about an image, or about each of several.

    IMAGE may be a folder. Leave it out to ask a model that takes text alone. With a package,
    QUESTION may be left out.
    """
    from edge_heron.engines.packages import is_package, read_package

    is_packaged = model.base_url is None and is_package(model.name)
    asked = question
    if (
        is_packaged
        and os.path.lexists(question)
        and (own := read_package(Path(model.name).expanduser()).question)
    ):
        image, asked = (*image, Path(question)), own
    if not image and (os.path.lexists(question) or model.name == DEFAULT_MODEL):
        raise click.UsageError("give an image, and then a question about it")
    from edge_heron.files.image_decoding import open_images
    from edge_heron.jobs.ask import QuestionError
    from edge_heron.reports.figures import confidence_text

    def show(event: Event) -> None:
        if not isinstance(event, Text | Failed):
            display(event)
        elif isinstance(event, Text) and is_streamed:
            display.clear()
            click.echo(escaped(event.text), nl=False)

    paths = [path for given in image for path in _files(given.expanduser())]
    together = together or not paths
    groups = [paths] if together else [[path] for path in paths]
    failures = 0
    # A single image that cannot be used is refused before a model is downloaded for it.
    opened = open_images(paths) if len(groups) == 1 else None
    with (
        Display(yes) as display,
        api.load(model, on_event=display, confirm=display.confirm, **given_settings(decoding)) as loaded,
    ):
        is_streamed = not (as_json or loaded.decoding.enforced_schema)  # half an object is never printed
        for group in groups:
            row = {"image": list(map(str, group)) if together else str(group[0]), "question": asked}
            if opened is None and not as_json:
                click.echo(escaped_line(f"{group[0]}:"))
            try:
                answer = loaded.ask(opened or group, asked, on_event=show)
            except (ImageError, QuestionError) as error:
                if opened is not None:
                    raise
                failures += 1
                display.clear()
                click.echo(escaped_json(row | {"error": str(error)}) if as_json else "")
                display.say(f"Failed: {as_flags(str(error))}")
                continue
            display.clear()
            if is_streamed:
                click.echo("")
            else:
                click.echo(escaped_json(row | asdict(answer) if as_json else json.loads(answer.text)))
            cut = "" if answer.stop_reason == "stop" else f"; cut off by the {answer.stop_reason} limit"
            sure = f"; confidence {text}" if answer.fields and (text := confidence_text(answer)) else ""
            review = (
                "; below the threshold, so a person should check it"
                if getattr(answer, "needs_review", None)
                else ""
            )
            display.say(_speed(answer) + cut + sure + review)
    if failures:
        raise EdgeHeronError(f"{failures} of {len(groups)} images got no answer")


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if not (found := image_files(path)):
        raise EdgeHeronError(f"{path} holds no image files")
    return found


def _speed(answer: Answer) -> str:
    from edge_heron.reports.speed import run_speed

    speed = run_speed([answer])
    if speed is None or speed.tokens_per_s is None:
        return f"Answered in {answer.timing.total_ms / 1000:.1f} s"
    wait_s, rate = speed.first_token_s, speed.tokens_per_s
    return f"{answer.answer_tokens} tokens, the first after {wait_s:.1f} s, then {rate:.1f} tokens/s"
