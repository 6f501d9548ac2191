"""`report`."""

from dataclasses import asdict
from pathlib import Path

import click

from edge_heron import api
from edge_heron.cli import options
from edge_heron.plaintext import inert_json


@click.command()
@options.as_json
@options.db
def report(as_json: bool, db: Path) -> None:
    """Show each run's scores and coverage, judge by judge."""
    from edge_heron.cli.display import say
    from edge_heron.cli.tables import print_reports

    reports = api.report(db=db)
    if not reports:
        say(f"No runs in {db} yet; start with edge-heron run or edge-heron import")
    if as_json:
        click.echo(inert_json({"runs": [asdict(entry) for entry in reports]}, indent=2))
    else:
        print_reports(reports, options.command("sync", db))
