"""`import` and `export`."""

from pathlib import Path

import click

from edge_heron.cli import options
from edge_heron.cli.display import Display, say
from edge_heron.exchange.formats import FORMATS
from edge_heron.text.escaping import escaped_json
from edge_heron.text.quantities import counted
from edge_heron_models.errors import EdgeHeronError


@click.command("import")
@click.argument("answers", type=options.PATH)
@options.bench
@click.option("--name", type=options.TEXT, required=True, metavar="RUN", help="What to call the run.")
@click.option("--reviews", type=options.PATH, metavar="FILE", help="A judge's reviews of these answers.")
@click.option("--judge", type=options.TEXT, metavar="NAME", help="Who wrote those reviews.")
@click.option("--replace", is_flag=True, help="Replace what a run of this name holds.")
@click.option(
    "--format", "form", type=click.Choice(list(FORMATS)), help="Of ANSWERS.  [default: known by its columns]"
)
@options.columns
@options.scorer
@options.encoding
@options.db
def import_(
    answers: Path,
    bench: str,
    name: str,
    reviews: Path | None,
    judge: str | None,
    replace: bool,
    form: str | None,
    columns: dict[str, str],
    scorer: str | None,
    encoding: str | None,
    db: Path,
) -> None:
    """Take in answers and verdicts that were made elsewhere.

    With --column, the roles answer and id are those of ANSWERS, and the others are the benchmark's.
    """
    if (reviews is None) != (judge is None):
        raise click.UsageError("--reviews and --judge go together")
    from edge_heron.benchmarks.load import load_benchmark
    from edge_heron.exchange.importing import Reviews, read_import, store_import
    from edge_heron.store.database import open_store

    verdicts = Reviews(reviews, judge) if reviews and judge else None
    own: dict[str, str] = {role: columns.pop(role) for role in ("answer", "id") if role in columns}
    with Display() as display:
        benchmark = load_benchmark(
            bench, display, False, encoding, scorer=scorer, columns=columns, confirm=display.confirm
        )
        new = read_import(answers, benchmark, name, verdicts, display, encoding, form=form, columns=own)
    with open_store(db, on_event=Display()) as store:
        store_import(store, new, replace)
    summary = f"Run {name}: answers to {len(new.answers)} of {len(benchmark.questions)} questions"
    if new.judge:
        marked = sum(verdict.marks is not None for verdict in new.verdicts.values())
        summary += f", {marked} marked by {judge}, {len(new.verdicts) - marked} reviews unreadable"
    say(summary)


@click.command()
@click.argument("run", type=options.TEXT)
@click.option("--reviews", is_flag=True, help="The verdicts instead of the answers.")
@click.option(
    "--judge",
    type=options.TEXT,
    metavar="NAME",
    help="Whose verdicts, where several judges have marked the run.",
)
@click.option("--retired", is_flag=True, help="The answers that no longer count, each with the reason.")
@options.db
def export(run: str, reviews: bool, retired: bool, judge: str | None, db: Path) -> None:
    """Print a run's answers or verdicts in Heron-Bench's format."""
    if judge and not reviews:
        raise click.UsageError("--judge goes with --reviews")
    if retired and reviews:
        raise click.UsageError("choose one of --reviews and --retired")
    from edge_heron.exchange.exporting import export_answers, export_retired, export_reviews
    from edge_heron.store.database import open_store
    from edge_heron.store.following import require_current

    with Display() as display, open_store(db, False, display) as store:
        if retired:
            rows = export_retired(store, run)
        elif reviews:
            rows = export_reviews(store, run, judge, display)
        else:
            rows = export_answers(store, run, display)
        for row in rows:
            click.echo(escaped_json(row))
        require_current(store)


@click.command()
@click.argument("others", metavar="OTHER.db...", nargs=-1, required=True, type=options.PATH)
@click.option("--suffix", default="", metavar="TEXT", help="Add this to their run names, to keep them apart.")
@options.db
def merge(others: tuple[Path, ...], suffix: str, db: Path) -> None:
    """Take in other devices' caches; conflicts are reported, never overwritten."""
    from edge_heron.store.database import open_copy, open_store
    from edge_heron.store.merging import merge

    conflicts = 0
    for path in others:
        with open_copy(path) as other, open_store(db, on_event=Display()) as store:
            summary = merge(store, other, suffix)
        say(f"{path}: {summary.answers} new answers, {summary.verdicts} new verdicts")
        for line in summary.remarks:
            say(f"  Note: {line}")
        for line in summary.conflicts:
            say(f"  Conflict: {line}")
        conflicts += len(summary.conflicts)
    if conflicts:
        raise EdgeHeronError(
            f"{counted(conflicts, 'conflict')}, listed above; {db} has the rest. "
            "Where it is a run that conflicts, --suffix takes it in under another name"
        )


@click.command()
@options.bench
@options.db
def baselines(bench: str, db: Path) -> None:
    """Import the answers that ship with a benchmark, for your own judge to mark."""
    from edge_heron.benchmarks.load import load_benchmark
    from edge_heron.exchange.importing import read_import, store_import
    from edge_heron.store.database import open_store

    with Display() as display:
        benchmark = load_benchmark(bench, display, images=False)
        if not benchmark.baselines:
            raise EdgeHeronError(f"no answers ship with {bench}; edge-heron import takes in any answers file")
        found = [
            read_import(path, benchmark, f"{model}@{benchmark.name}", on_event=display)
            for model, path in benchmark.baselines.items()
        ]
    with open_store(db, on_event=Display()) as store, store.transaction():
        for new in found:
            store_import(store, new)
    for new in found:
        say(f"Run {new.run.name}: answers to {len(new.answers)} of {len(benchmark.questions)} questions")
    say(f"Next: {options.command('sync', db)}")
