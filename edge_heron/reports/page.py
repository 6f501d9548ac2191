"""The leaderboard as one HTML file that needs no network and runs no script."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from edge_heron.files.disk import write_whole
from edge_heron.records.questions import MODEL_WRITTEN, Question
from edge_heron.reports import charts, figures, published, sweep_tables
from edge_heron.reports.boards import boards, lead_of
from edge_heron.reports.field_tables import sections_of
from edge_heron.reports.leaderboard import RunReport
from edge_heron.reports.pictures import Pictures, pictures_of
from edge_heron.reports.results import TranscriptEntry, transcript
from edge_heron.reports.sweeps import sweeps
from edge_heron.store.connection import Store
from edge_heron.store.runs import require_run
from edge_heron.text.escaping import escaped
from edge_heron.text.language import language, tr
from edge_heron_models.errors import EdgeHeronError

_PICTURE_SIDE = 560


@dataclass(frozen=True)
class _Picture:
    urls: dict[str, str | None]
    questions: list[tuple[Question, dict[str, TranscriptEntry]]]
    """Each with the runs that answered it."""


def write_page(
    path: Path, store: Store, reports: Sequence[RunReport], images: Path | None = None, lang: str = "en"
) -> None:
    if path.exists() and path.suffix.lower() not in (".html", ".htm"):
        raise EdgeHeronError(f"{path} exists and is not a page; give a name that ends in .html")
    with language(lang):
        write_whole(path, _render(store, reports, images, lang))


def _render(store: Store, reports: Sequence[RunReport], images: Path | None, lang: str) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("edge_heron.reports", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: escaped(value.replace("\r\n", "\n")) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    ranked, benchmarks = boards(reports), dict[object, list[str]]()
    for entry in (entry for board in ranked for entry in board.entries):
        names = benchmarks.setdefault((entry.benchmark_key, entry.pictures), [])
        names += [] if entry.name in names else [entry.name]
    order = dict.fromkeys(name for names in benchmarks.values() for name in names)
    environment.globals |= {"tr": tr, "charts": charts, "figures": figures, "sweep_tables": sweep_tables}
    environment.globals["sections_of"] = sections_of
    environment.globals["colours"] = {name: f"c{number}" for number, name in enumerate(order)}
    return environment.get_template("page.html").render(
        lang=lang,
        boards=ranked,
        leads=[lead for board in ranked if (lead := lead_of(store, board))],
        sweeps=list(reversed(sweeps(store, reports).values())),
        published=published.published_beside(reports),
        published_note=tr(published.NOTE),
        benchmarks=[_pictures(store, names, images) for names in benchmarks.values()],
        model_written=MODEL_WRITTEN,
    )


def _pictures(store: Store, names: list[str], folder: Path | None) -> tuple[str, list[_Picture]]:
    runs = [require_run(store, name) for name in names]
    sources, pictures = [pictures_of(store, run, folder) for run in runs], dict[tuple[str, ...], _Picture]()
    digests = {name: digest for each in sources for name, digest in each.digests.items()}
    places = {place.images: place for each in sources for place in each.places}
    source = Pictures(tuple(places.values()), digests)
    for exchanges in zip(*(transcript(store, run) for run in runs), strict=True):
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
