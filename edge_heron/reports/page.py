"""The leaderboard as one HTML file that needs no network and runs no script."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.records.questions import MODEL_WRITTEN, Question
from edge_heron.reports import charts, figures, published
from edge_heron.reports.leaderboard import RunReport, boards
from edge_heron.reports.pictures import images_of, thumbnail
from edge_heron.reports.recommendation import sweeps
from edge_heron.reports.transcript import TranscriptEntry, transcript
from edge_heron.store.database import Store
from edge_heron.store.runs import require_run
from edge_heron.text.inert import inert
from edge_heron.text.sizes import size_text

_PICTURE_SIDE = 560


@dataclass(frozen=True)
class _Picture:
    name: str
    url: str | None
    questions: list[tuple[Question, dict[str, TranscriptEntry]]]
    """Each with the runs that answered it."""


def render_page(store: Store, reports: Sequence[RunReport], images: Path | None = None) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("edge_heron.reports", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: inert(value.replace("\r\n", "\n")) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    ranked, benchmarks = boards(reports), dict[str, list[str]]()
    for entry in (entry for board in ranked for entry in board.entries):
        names = benchmarks.setdefault(entry.benchmark_key, [])
        names += [] if entry.name in names else [entry.name]
    return environment.get_template("page.html").render(
        boards=ranked,
        sweeps=sweeps(store, reports).values(),
        published=published.published_beside(reports),
        published_note=published.NOTE,
        benchmarks=[_pictures(store, names, images) for names in benchmarks.values()],
        charts=charts,
        figures=figures,
        size_text=size_text,
        model_written=MODEL_WRITTEN,
    )


def _pictures(store: Store, names: list[str], folder: Path | None) -> tuple[str, list[_Picture]]:
    runs = [require_run(store, name) for name in names]
    source, pictures = images_of(store, runs[0], folder), dict[str, _Picture]()
    for exchanges in zip(*(transcript(store, run) for run in runs), strict=True):
        question = exchanges[0].question
        if answered := {name: e for name, e in zip(names, exchanges, strict=True) if e.answer is not None}:
            if question.image not in pictures:
                pictures[question.image] = _Picture(question.image, _data_url(source, question.image), [])
            pictures[question.image].questions.append((question, answered))
    return runs[0].benchmark_name, list(pictures.values())


def _data_url(source: Benchmark, image: str) -> str | None:
    if (picture := thumbnail(source, image, _PICTURE_SIDE)) is None:
        return None
    picture.info.clear()  # no EXIF or comment leaves with the page
    data = io.BytesIO()
    picture.save(data, "JPEG", quality=78)
    return "data:image/jpeg;base64," + base64.b64encode(data.getvalue()).decode()
