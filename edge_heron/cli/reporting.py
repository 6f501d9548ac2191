"""`report` and `compare`."""

import math
from dataclasses import asdict
from pathlib import Path

import click

from edge_heron.cli import options
from edge_heron.cli.display import existing_store, print_json, print_sections, say
from edge_heron.records.questions import JUDGE
from edge_heron.text.language import LANGUAGES
from edge_heron_models.errors import EdgeHeronError


@click.command()
@click.argument("about", metavar="[BENCH|SWEEP]", required=False, type=options.TEXT)
@options.as_json
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@click.option("--answers", is_flag=True, help="With --csv: a row for each answer, instead of each run.")
@click.option("--html", type=options.PATH, metavar="FILE", help="Write one page that works offline.")
@click.option("--lang", type=click.Choice(LANGUAGES), help="The page's language.  [default: en]")
@options.images
@click.option(
    "--wandb", type=options.TEXT, metavar="PROJECT", help="Log scores and answers to Weights & Biases."
)
@click.option(
    "--precision",
    type=click.FloatRange(1, 100, min_open=True, max_open=True),
    default=95,
    metavar="PERCENT",
    help="What a confidence threshold is to reach.  [default: 95]",
)
@options.runs
@options.db
def report(
    about: str | None,
    as_json: bool,
    as_csv: bool,
    answers: bool,
    html: Path | None,
    lang: str | None,
    images: Path | None,
    wandb: str | None,
    precision: float,
    runs: tuple[str, ...],
    db: Path,
) -> None:
    """Show the decision, and the scores behind it.

    Name a benchmark or a sweep to see only that. With neither, the decision is for the benchmark that was
    answered last, and every run is listed below it.
    """
    if about and runs:
        raise click.UsageError("name a benchmark or a sweep, or give --run, but not both")
    if sum(map(bool, (as_json, as_csv, html, wandb))) > 1:
        raise click.UsageError("choose one of --json, --csv, --html and --wandb")
    if (answers and not as_csv) or ((images or lang) and not html):
        raise click.UsageError("--answers goes with --csv, and --images and --lang with --html")
    from edge_heron.reports import leaderboard, published, rows, tables
    from edge_heron.reports.boards import boards
    from edge_heron.reports.overview import overview, require_subject
    from edge_heron.reports.sweep_tables import card_lines, sweep_tables
    from edge_heron.store.following import require_current
    from edge_heron.store.runs import require_run

    with existing_store(db) as store:
        subject = require_subject(store, about) if about else None
        reports = (
            []
            if subject and not subject.runs
            else leaderboard.report(store, subject.runs if subject else runs, precision)
        )
        chosen = [require_run(store, name) for name in dict.fromkeys(entry.name for entry in reports)]
        if not (reports or subject):
            say(f"No runs in {db} yet; start with edge-heron run or edge-heron import")
        if as_json:
            beside = [asdict(entry) for entry in published.published_beside(reports)]
            print_json({"runs": [asdict(entry) for entry in reports], "published": beside})
        elif answers:
            click.echo(rows.as_csv([row for run in chosen for row in rows.answer_rows(store, run)]), nl=False)
        elif as_csv:
            click.echo(rows.as_csv(list(rows.score_rows(reports))), nl=False)
        elif html:
            from edge_heron.reports.page import write_page

            write_page(html, store, reports, images, lang or "en", subject)
            say(f"Wrote {html}")
        elif wandb:
            from edge_heron.exchange.wandb_log import log_to_wandb

            say(f"Logged {log_to_wandb(store, reports, wandb)} boards to the W&B project {wandb}")
        else:
            shown = overview(store, reports, subject)
            is_sweep = subject and subject.is_sweep
            print_sections(
                card_lines(shown.card) if reports or shown.sweep else (),
                *(sweep_tables(sweep, sweep is not shown.sweep) for sweep in shown.sweeps),
                *(tables.field_tables(e) for e in reports if is_sweep and e.name == shown.card.run),
                *(() if is_sweep else map(tables.board_tables, boards(reports))),
                tables.signs_table(reports),
                tables.device_table(reports),
                tables.published_table(published.published_beside(reports)),
            )
            waiting = (entry for entry in reports if entry.judge is None and JUDGE in entry.scorers)
            if any(entry.answered and not entry.withheld for entry in waiting):
                say(f"To score what is not judged yet, run: {options.command('sync', db)}")
        require_current(store)


@click.command()
@click.argument("runs", metavar="RUN [RUN]...", nargs=-1, required=True, type=options.TEXT)
@click.option("--judge", type=options.TEXT, metavar="NAME", help="Only this judge's marks.")
@click.option(
    "--top", type=click.IntRange(min=0), default=5, show_default=True, metavar="N", help="Questions to list."
)
@click.option(
    "--fail-if-worse",
    type=click.FloatRange(0, 100),
    metavar="POINTS",
    help="With two runs, BASE and NEW: status 1 if NEW is lower by more than this, or cannot be compared.",
)
@options.as_json
@options.db
def compare(
    runs: tuple[str, ...], judge: str | None, top: int, fail_if_worse: float | None, as_json: bool, db: Path
) -> None:
    """Tell whether runs really differ, or fail a CI job if one got worse.

    With one run, it shows how far two judges of that run agree.
    """
    if fail_if_worse is not None and (len(runs) != 2 or math.isnan(fail_if_worse)):
        raise click.UsageError("--fail-if-worse takes a number of points, and two runs: BASE and then NEW")
    from edge_heron.reports.comparing import compare
    from edge_heron.reports.gate import gate, gate_lines
    from edge_heron.reports.tables import comparison_tables, other_answers

    with existing_store(db) as store:
        found = compare(store, runs, judge, top)
        checked = None if fail_if_worse is None else gate(store, runs[0], runs[1], fail_if_worse, judge)
    if as_json:
        print_json(asdict(found) | ({"gate": asdict(checked)} if checked else {}))
    else:
        scored = {(pair.a, pair.b) for pair in found.pairs}
        print_sections(
            *map(comparison_tables, found.pairs),
            *(other_answers(pair) for pair in found.answers if (pair.a, pair.b) not in scored),
            *map(comparison_tables, found.judges),
            gate_lines(checked) if checked else (),
        )
    if checked and not checked.passed:
        raise EdgeHeronError(checked.reason)


@click.command()
@options.db
def refresh(db: Path) -> None:
    """Read every run's benchmark again. Other commands do so when its files have changed."""
    from edge_heron.store.following import current_runs, require_current

    with existing_store(db) as store:
        current_runs(store, reread=True)
        require_current(store)
    for name, path in store.unchecked.items():
        say(f"{name} stays as it was stored, since {path} is not here")
    say(f"Every {'other ' if store.unchecked else ''}run is up to date with its benchmark")


@click.command()
@click.argument("run", type=options.TEXT)
@click.argument("question", metavar="ID", type=options.TEXT)
@click.argument("mark", type=options.TEXT)
@options.db
def mark(run: str, question: str, mark: str, db: Path) -> None:
    """Mark an answer yourself; the UI does it blind, with one key.

    MARK is 0 to 10 where a judge scores the question, and otherwise right or wrong. none takes it away.
    """
    from edge_heron.jobs.marking import mark_answer

    with existing_store(db) as store:
        if remark := mark_answer(store, run, question, mark):
            say(remark)
