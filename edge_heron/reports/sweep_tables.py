"""A sweep as Rich tables that fit 80 columns."""

from collections.abc import Callable, Iterator

from rich.console import RenderableType
from rich.text import Text

from edge_heron.reports.candidates import Candidate
from edge_heron.reports.figures import amount
from edge_heron.reports.sweeps import Sweep
from edge_heron.reports.tables import line, table
from edge_heron.text.language import tr
from edge_heron.text.sizes import size_text

Columns = dict[str, Callable[[Candidate], str]]
NO_FIGURE = "-"


def _score(candidate: Candidate) -> str:
    if candidate.score is None:
        return NO_FIGURE
    spread = f" ({candidate.interval[0]:.0f}–{candidate.interval[1]:.0f})" if candidate.interval else ""
    return f"{candidate.score:.1f}{spread}"


DECIDING: Columns = {
    "score": _score,
    "size": lambda c: size_text(c.bytes) if c.bytes else NO_FIGURE,
    "memory": lambda c: size_text(c.peak_memory_bytes) if c.peak_memory_bytes else NO_FIGURE,
    "latency": lambda c: amount(c.latency_s, " s"),
    "J/answer": lambda c: amount(c.joules_per_answer),
    "KL": lambda c: NO_FIGURE if c.mean_kl is None else f"{c.mean_kl:.1e}",
    "top-1": lambda c: NO_FIGURE if c.top1_agreement is None else f"{c.top1_agreement:.1%}",
}
TIMING: Columns = {
    "answer, p95": lambda c: (
        f"{amount(c.latency_s)}, {amount(c.latency_p95_s)}" if c.latency_s else NO_FIGURE
    ),
    "1st token, p95": lambda c: (
        f"{amount(c.first_token_s)}, {amount(c.first_token_p95_s)}" if c.latency_s else NO_FIGURE
    ),
    "cold start": lambda c: amount(c.cold_start_s),
    "batched": lambda c: amount(c.seconds_per_answer),
}


def sweep_title(sweep: Sweep) -> str:
    title = tr("{models} on {benchmark}", models=sweep.source, benchmark=sweep.benchmark)
    judge = tr(", scores by {judge}", judge=sweep.judge) if sweep.judge else ""
    return title + judge + (tr(", on {machine}", machine=sweep.machine) if sweep.machine else "")


def sweep_notes(sweep: Sweep) -> list[str]:
    candidates, licences = sweep.candidates, {c.model: c.licence for c in sweep.candidates if c.licence}
    notes = [
        tr("Seconds are for one question on a new image, alone; batched is for each of an image's questions.")
    ]
    if any(candidate.mean_kl is not None for candidate in candidates):
        notes.append(
            tr("KL and top-1 are the drift from the same model at {reference}.", reference=sweep.reference)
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


def filled(sweep: Sweep, columns: Columns) -> Columns:
    return {
        name: cell for name, cell in columns.items() if any(cell(c) != NO_FIGURE for c in sweep.candidates)
    }


def sweep_tables(sweep: Sweep) -> Iterator[RenderableType]:
    yield line(sweep_title(sweep), "bold")
    for heading, columns in (("candidate", DECIDING), ("seconds", TIMING)):
        shown = filled(sweep, columns)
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
        yield line(f"  {choice.serve}")


def marked(sweep: Sweep, candidate: Candidate) -> str:
    return candidate.name + (" ←" if candidate is sweep.choice else " ×" if candidate.beaten_by else "")
