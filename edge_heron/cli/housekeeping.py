"""`list`, `show`, `rename` and `remove`."""

import sys
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path

import click

from edge_heron.cli import options
from edge_heron.cli.display import existing_store, print_json, print_sections, say
from edge_heron.text.escaping import escaped_line
from edge_heron.text.quantities import size_text
from edge_heron_models.errors import EdgeHeronError


@click.command("list")
@click.argument("kind", type=click.Choice(("runs", "models", "benchmarks", "catalogue")), required=False)
@options.as_json
@options.db
def list_(kind: str | None, as_json: bool, db: Path) -> None:
    """List the runs, models and benchmarks here, with their disk use."""
    from edge_heron.engines.installed import disk_bytes
    from edge_heron.files.paths import data_dir
    from edge_heron.jobs import inventory
    from edge_heron.reports.tables import line, table

    with existing_store(db) as store:
        listers: dict[str, Callable[[], list[inventory.Item]]] = {
            "runs": partial(inventory.run_items, store),
            "models": inventory.model_items,
            "benchmarks": inventory.benchmark_items,
            "catalogue": inventory.published_items,
        }
        found = {name: items() for name, items in listers.items() if kind in (None, name)}
    if as_json:
        print_json({name: list(map(asdict, items)) for name, items in found.items()})
        return
    sections = []
    for name, items in found.items():
        rows = [
            [item.name, item.about, size_text(item.bytes) if item.path or name == "runs" else "-"]
            for item in items
        ]
        sections.append([table([name, "", "on disk"], rows, texts=2) if rows else line(f"No {name} yet.")])
    print_sections(*sections)
    held = size_text(disk_bytes(data_dir().rglob("*")))
    say(f"{data_dir()} holds {held}; a sweep's bundles share their encoder")


@click.command()
@click.argument("name", metavar="RUN", type=options.TEXT)
@click.argument("question", metavar="[ID]", required=False, type=options.TEXT)
@click.option("--wrong", is_flag=True, help="List only the answers that score below their reference.")
@click.option("--unclear", is_flag=True, help="List only the answers that a rule could not decide.")
@options.db
def show(name: str, question: str | None, wrong: bool, unclear: bool, db: Path) -> None:
    """Show a run's answers, one of them in full, or a model."""
    from edge_heron.engines.installed import manifest_in
    from edge_heron.jobs.housekeeping import find_item
    from edge_heron.records.questions import question_id
    from edge_heron.reports import tables
    from edge_heron.reports.boards import boards
    from edge_heron.reports.leaderboard import report
    from edge_heron.reports.results import transcript
    from edge_heron.store import runs
    from edge_heron.store.following import require_current
    from edge_heron.store.retired import retired_answers

    with existing_store(db) as store:
        if question is None and (item := find_item(store, name)).path:
            facts = asdict(item) | (
                manifest_in(Path(item.path)).model_dump() if item.kind == "bundle" else {}
            )
            for key in ("name", "kind", "about", "path", "converted_with", "check"):
                if facts.get(key):
                    click.echo(escaped_line(f"{key + ':':<16}{facts[key]}"))
            click.echo(f"{'on disk:':<16}{size_text(item.bytes)}")
            return
        run = runs.require_run(store, name if question else item.name)
        reports, entries = report(store, [run.name]), transcript(store, run)
        if question is None:
            listed = [entry for entry in entries if entry.is_wrong or not wrong]
            scores = map(tables.board_tables, boards(reports))
            answers = (tables.unclear_answers if unclear else tables.answers_table)(listed)
            print_sections(answers, *scores, tables.signs_table(reports))
        else:
            wanted = question_id(question)
            retired = [each for each in retired_answers(store, run.name) if each.question_id == wanted]
            entry = next((each for each in entries if each.question.id == wanted), None)
            if entry is None and not retired:
                raise EdgeHeronError(f"{run.name} has no question {question}; leave the id out to list them")
            stored = runs.run_answers(store, run.name).get(wanted)
            generated = stored.generated if stored else None
            print_sections(
                tables.answer_in_full(entry, generated) if entry else (), tables.retired_in_full(retired)
            )
        require_current(store)


@click.command()
@click.argument("name", metavar="RUN", type=options.TEXT)
@click.argument("new", type=options.TEXT)
@options.db
def rename(name: str, new: str, db: Path) -> None:
    """Give a run or a bundle another name."""
    from edge_heron.jobs import housekeeping

    with existing_store(db) as store:
        target = housekeeping.find_whole(store, name)
        housekeeping.rename(store, target, new)
    say(f"The {housekeeping.kind_of(target)} {target.name} is now called {new}")


@click.command()
@click.argument("name", type=options.TEXT)
@click.option("--yes", "-y", is_flag=True, help="Remove it without asking.")
@options.db
def remove(name: str, yes: bool, db: Path) -> None:
    """Remove a run, a model or a downloaded benchmark; asks first."""
    from edge_heron.jobs import housekeeping

    with existing_store(db) as store:
        removal = housekeeping.plan_removal(store, housekeeping.find_whole(store, name))
        say(removal.description)
        try:
            agreed = yes or (sys.stdin is not None and click.confirm("Remove it?", err=True))
        except click.Abort:
            agreed = False
            say("")
        if not agreed:
            raise EdgeHeronError("nothing was removed; --yes removes it without asking")
        housekeeping.remove(store, removal)
    say(f"Removed {removal.target.name}")
