"""A card and a sweep's tables, for a terminal of 80 columns."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from edge_heron.records.cards import Card
from edge_heron.records.sweeps import COLUMNS, Candidate
from edge_heron.reports.cards import licence_name
from edge_heron.reports.figures import amount
from edge_heron.reports.sweeps import Sweep
from edge_heron.reports.tables import line, table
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
    return tr("Candidates on {benchmark} ({name})", benchmark=sweep.benchmark, name=sweep.name)


def prompt_notes(sweep: Sweep) -> list[str]:
    if len(sweep.prompts) < 2:
        return []
    return [
        tr("Prompt {n} is: {text}", n=number, text=text)
        if text
        else tr("Prompt {n} is the question alone.", n=number)
        for number, text in enumerate(sweep.prompts, 1)
    ]


def sweep_notes(sweep: Sweep) -> list[str]:
    candidates = sweep.candidates
    notes = prompt_notes(sweep)
    notes += [tr("{name} is out. {why}", name=c.name, why=c.excluded) for c in candidates if c.excluded]
    for c in (candidate for candidate in candidates if candidate.beaten_by and not candidate.excluded):
        notes.append(tr("× {name} is beaten on every count by {other}.", name=c.name, other=c.beaten_by))
    if sweep.questions:
        notes.append(
            tr("Every score is on the same questions ({n}), with its 95 % interval.", n=sweep.questions)
        )
    notes.append(
        tr(
            "Latency is for one question on a new image. Batched is the time for each answer when an image's "
            "questions are asked together."
        )
    )
    for quant in dict.fromkeys(c.reference for c in candidates if c.reference in UNQUANTIZED):
        notes.append(
            tr(
                "KL and top-1 show how far the answers drift from the same model at {reference}. "
                "A KL of 0 and a top-1 of 100 % mean no drift.",
                reference=quant,
            )
        )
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
    for model, licence in {c.model: licence_name(c.licence) for c in candidates if c.licence}.items():
        notes.append(tr("Licence of {model}: {licence}", model=model, licence=licence))
    return notes + sweep.remarks


def sweep_tables(sweep: Sweep, with_headline: bool = False) -> Iterator[RenderableType]:
    yield line(sweep_title(sweep), "bold")
    if with_headline:
        yield line(sweep.card.headline)
    for name, heading in TABLES.items():
        if (shown := columns_of(sweep, name)) or name == "main":
            rows = ([marked(sweep, c), *(cell(c) for cell in shown.values())] for c in sweep.candidates)
            yield table([heading, *shown], rows)
            yield Text()
    yield from (line(note, "dim") for note in sweep_notes(sweep))


def card_lines(card: Card) -> Iterator[Text]:
    def pairs(facts: Mapping[str, str]) -> str:
        return "   ".join(tr("{name}: {value}", name=name, value=text) for name, text in facts.items())

    yield line(card.headline, {"ship": "bold green", "open": "bold", "none": "bold red"}[card.tone])
    fields = {name: f"{score:.1f}" for name, score in card.fields.items()}
    by_field = fields and tr(
        "By field: {scores}", scores=tr(", ").join(f"{n} {s}" for n, s in fields.items())
    )
    texts = [card.result, by_field, pairs(card.facts), tr(" ").join(card.reasons), *card.comparisons]
    yield from (line(text) for text in texts if text)
    yield from (line(f"! {text}", "yellow") for text in card.cautions)
    yield from (line(text, "dim") for text in (card.subject, pairs(card.conditions)) if text)


def marked(sweep: Sweep, candidate: Candidate) -> str:
    if candidate.excluded:
        return tr("{name} (failed)" if candidate.failure else "{name} (out)", name=candidate.name)
    return candidate.name + (" ←" if candidate is sweep.choice else " ×" if candidate.beaten_by else "")


def letters(sweep: Sweep) -> list[str]:
    """What stands for each candidate in a chart."""
    return [chr(65 + n % 26) + (str(n // 26) if n >= 26 else "") for n in range(len(sweep.candidates))]
