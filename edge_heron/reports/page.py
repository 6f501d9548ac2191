"""A decision and its evidence, as one HTML file that needs no network and runs no script."""

import base64
import io
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from edge_heron.files.disk import write_whole
from edge_heron.records.cards import Card
from edge_heron.records.questions import Question
from edge_heron.reports import charts, figures, published, sweep_tables
from edge_heron.reports.boards import boards, lead_of
from edge_heron.reports.field_tables import sections_of
from edge_heron.reports.leaderboard import RunReport
from edge_heron.reports.overview import Subject, overview
from edge_heron.reports.pictures import Pictures, pictures_of
from edge_heron.reports.results import TranscriptEntry, transcript
from edge_heron.store.connection import Store
from edge_heron.store.runs import require_run
from edge_heron.text.escaping import escaped
from edge_heron.text.language import current_language, language, tr
from edge_heron_models.errors import EdgeHeronError

_PICTURE_SIDE = 560


@dataclass(frozen=True)
class _Picture:
    urls: dict[str, str | None]
    questions: list[tuple[Question, dict[str, TranscriptEntry]]]
    """Each with the runs that answered it."""


def write_page(
    path: Path,
    store: Store,
    reports: Sequence[RunReport],
    images: Path | None = None,
    lang: str = "en",
    subject: Subject | None = None,
) -> None:
    if path.exists() and path.suffix.lower() not in (".html", ".htm"):
        raise EdgeHeronError(f"{path} exists and is not a page; give a name that ends in .html")
    with language(lang):
        write_whole(path, _render(store, reports, images, subject))


def card_page(card: Card) -> str:
    """The top of the page, alone."""
    return _environment().get_template("frame.html").render(card=card)


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("edge_heron.reports", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: escaped(value.replace("\r\n", "\n")) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"tr": tr, "charts": charts, "figures": figures, "sweep_tables": sweep_tables}
    environment.globals |= {
        "sections_of": sections_of,
        "record_text": _record_text,
        "lang": current_language(),
    }
    return environment


def _render(store: Store, reports: Sequence[RunReport], images: Path | None, subject: Subject | None) -> str:
    shown = overview(store, reports, subject)
    ranked = boards(reports)
    entries = [entry for board in ranked for entry in board.entries]
    benchmarks: dict[object, dict[str, None]] = {}
    for entry in sorted(entries, key=lambda entry: entry.name != shown.card.run):
        benchmarks.setdefault((entry.benchmark_key, entry.pictures), {})[entry.name] = None
    order = [name for names in benchmarks.values() for name in names]
    environment = _environment()
    environment.globals["colours"] = {name: f"c{number}" for number, name in enumerate(order)}
    environment.globals["titles"] = {c.run: c.name for c in shown.sweep.candidates} if shown.sweep else {}
    is_sweep = subject and subject.is_sweep
    return environment.get_template("page.html").render(
        card=shown.card,
        chosen=next((entry for entry in entries if entry.name == shown.card.run), None),
        sweeps=shown.sweeps,
        boards=[] if is_sweep else [(board, lead_of(store, board)) for board in ranked],
        published=published.published_beside(reports),
        published_note=tr(published.NOTE),
        benchmarks=[_pictures(store, list(names), images) for names in benchmarks.values()],
    )


def _record_text(entry: RunReport) -> str:
    """Under the keys of `report --json`."""
    versions = entry.device.versions if entry.device else {}
    record = {"model": entry.model, "backends": entry.backends, "versions": versions}
    return json.dumps(record, ensure_ascii=False, indent=2)


def _pictures(store: Store, names: list[str], folder: Path | None) -> tuple[str, list[_Picture]]:
    """The first run's worst answers come first."""
    runs = [require_run(store, name) for name in names]
    sources, pictures = [pictures_of(store, run, folder) for run in runs], dict[tuple[str, ...], _Picture]()
    digests = {name: digest for each in sources for name, digest in each.digests.items()}
    places = {place.images: place for each in sources for place in each.places}
    source = Pictures(tuple(places.values()), digests)
    rows = zip(*(transcript(store, run) for run in runs), strict=True)
    for exchanges in sorted(rows, key=lambda row: math.inf if row[0].share is None else row[0].share):
        question = exchanges[0].question
        if answered := {name: e for name, e in zip(names, exchanges, strict=True) if e.answer is not None}:
            if question.images not in pictures:
                urls = {name: _data_url(source, name) for name in question.images}
                pictures[question.images] = _Picture(urls, [])
            pictures[question.images].questions.append((question, answered))
    return runs[0].benchmark_name, list(pictures.values())


def _data_url(source: Pictures, image: str) -> str | None:
    if (picture := source.thumbnail(image, _PICTURE_SIDE)) is None:
        return None
    picture.info.clear()  # no EXIF or comment leaves with the page
    data = io.BytesIO()
    picture.save(data, "JPEG", quality=78)
    return "data:image/jpeg;base64," + base64.b64encode(data.getvalue()).decode()
