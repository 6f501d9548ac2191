"""A sweep as Rich tables that fit 80 columns."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from edge_heron.records.sweeps import COLUMNS, Candidate
from edge_heron.reports.figures import amount
from edge_heron.reports.sweeps import Sweep
from edge_heron.reports.tables import line, table
from edge_heron.text.escaping import pasteable
from edge_heron.text.language import tr
from edge_heron.text.quantities import size_text
from edge_heron_models.precisions import UNQUANTIZED

Columns = dict[str, Callable[[Candidate], str]]
TABLES = {"main": "candidate", "timing": "seconds"}
"""The heading of each one's first column."""
_NO_FIGURE = "-"
_FORMATS: dict[str, Callable[[Any], str]] = {
    "score": "{:.1f}".format,
    "bytes": lambda size: size_text(size) if size else _NO_FIGURE,
    "seconds": lambda seconds: amount(seconds, " s"),
    "number": amount,
    "nats": "{:.1e}".format,
    "share": "{:.1%}".format,
}


def columns_of(sweep: Sweep, table_name: str) -> Columns:
    """By heading. One that no candidate has a figure for is left out."""
    return {
        column.heading: partial(_cell, name)
        for name, column in COLUMNS.items()
        if column.table == table_name and any(_cell(name, c) != _NO_FIGURE for c in sweep.candidates)
    }


def _cell(name: str, candidate: Candidate) -> str:
    column = COLUMNS[name]
    values = [getattr(candidate, each) for each in (column.after, name) if each]
    if None in values:
        return _NO_FIGURE
    text = ", ".join(map(_FORMATS[column.unit], values))
    if column.unit == "score" and candidate.interval:
        text += " ({:.0f}–{:.0f})".format(*candidate.interval)
    return text


def sweep_title(sweep: Sweep) -> str:
    title = tr("{models} on {benchmark}", models=sweep.source, benchmark=sweep.benchmark)
    judge = tr(", scores by {judge}", judge=sweep.judge) if sweep.judge else ""
    return title + judge + (tr(", on {machine}", machine=sweep.machine) if sweep.machine else "")


def sweep_notes(sweep: Sweep) -> list[str]:
    candidates, licences = sweep.candidates, {c.model: c.licence for c in sweep.candidates if c.licence}
    notes = [
        tr("Seconds are for one question on a new image, alone; batched is for each of an image's questions.")
    ]
    for quant in dict.fromkeys(c.reference for c in candidates if c.reference in UNQUANTIZED):
        notes.append(tr("KL and top-1 are the drift from the same model at {reference}.", reference=quant))
    for model, reference in dict.fromkeys((c.model, c.reference) for c in candidates if c.run):
        if reference and reference not in UNQUANTIZED:
            notes.append(
                tr(
                    "No f16 of {model} is at hand. The drift of its {reference} is unknown, "
                    "and any other is measured from that.",
                    model=model,
                    reference=reference,
                )
            )
    if all(candidate.joules_per_answer is None for candidate in candidates):
        notes.append(tr("Energy was not measured."))
    notes += [
        tr("Licence of {model}: {licence}", model=model, licence=each) for model, each in licences.items()
    ]
    for c in (candidate for candidate in candidates if candidate.beaten_by):
        notes.append(tr("× {name} is beaten on every count by {other}.", name=c.name, other=c.beaten_by))
    notes += [tr("{name} is out: {why}", name=c.name, why=c.excluded) for c in candidates if c.excluded]
    return notes + sweep.remarks


def sweep_tables(sweep: Sweep) -> Iterator[RenderableType]:
    yield line(sweep_title(sweep), "bold")
    for name, heading in TABLES.items():
        shown = columns_of(sweep, name)
        rows = ([marked(sweep, c), *(cell(c) for cell in shown.values())] for c in sweep.candidates)
        yield table([heading, *shown], rows)
        yield Text()
    yield from (line(note, "dim") for note in sweep_notes(sweep))


def advice_lines(sweep: Sweep) -> Iterator[RenderableType]:
    choice = sweep.choice
    yield line(f"Ship {choice.name}. {sweep.reason}" if choice else sweep.reason, "bold")
    yield from map(line, sweep.evidence)
    if choice and choice.serve:
        yield line(f"It is in {choice.path}. To serve it:")
        yield line(f"  {pasteable(choice.serve)}")


def marked(sweep: Sweep, candidate: Candidate) -> str:
    return candidate.name + (" ←" if candidate is sweep.choice else " ×" if candidate.beaten_by else "")
