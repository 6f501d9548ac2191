"""Scores as tables for a terminal. Runs share a table only where their scores can be compared."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from edge_heron.plaintext import inert_line
from edge_heron.scores import RunReport


def print_reports(reports: Sequence[RunReport], sync_command: str) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 1000  # in a file or a pipe, one run stays on one line
    groups: dict[object, list[RunReport]] = {}
    for entry in sorted(reports, key=lambda entry: (entry.benchmark, entry.judge is None, entry.judge or "")):
        key = (entry.benchmark_key, entry.judge, entry.judge_endpoint, str(entry.judge_parameters))
        groups.setdefault(key, []).append(entry)
    for number, group in enumerate(groups.values()):
        first = group[0]
        state = f"judged by {first.judge} ({first.judge_endpoint})" if first.judge else "not judged yet"
        console.print(("\n" if number else "") + inert_line(f"{first.benchmark}, {state}"), style="bold")
        group.sort(
            key=lambda entry: (entry.judged < entry.questions, -((entry.scores or {}).get("average") or 0))
        )
        console.print(_categories(group))
        if any(entry.subcategories for entry in group):
            console.print()
            console.print(_subcategories(group))
        if any(0 < entry.judged < entry.questions for entry in group):
            console.print(
                "* From the judged questions only, so not comparable with a whole run.", style="dim"
            )
        if first.judge is None:
            console.print(inert_line(f"To score these, run: {sync_command}"), style="dim", soft_wrap=True)


def _categories(group: list[RunReport]) -> Table:
    names = sorted(_columns([entry.scores for entry in group]), key=lambda name: name != "average")
    table = _table([*names, "answered", *(["judged", "failed"] if group[0].judge else [])])
    for entry in group:
        counts = [
            f"{entry.answered}/{entry.questions}",
            *([str(entry.judged), str(entry.failed)] if entry.judge else []),
        ]
        table.add_row(_label(entry), *(_score(entry.scores, name) for name in names), *counts)
    return table


def _subcategories(group: list[RunReport]) -> Table:
    names = _columns([entry.subcategories for entry in group])
    table = _table(names)
    for entry in group:
        table.add_row(_label(entry), *(_score(entry.subcategories, name) for name in names))
    return table


def _table(columns: list[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("run", overflow="fold")
    for name in columns:
        table.add_column(inert_line(name), justify="right", no_wrap=True)
    return table


def _columns(rows: list[dict[str, float | None] | None]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row or ()))


def _label(entry: RunReport) -> str:
    return inert_line(entry.name) + (" *" if 0 < entry.judged < entry.questions else "")


def _score(scores: dict[str, float | None] | None, name: str) -> str:
    value = (scores or {}).get(name)
    return "-" if value is None else f"{value:.2f}"
