"""Writing the folder that goes to a device. See docs/serving.md."""

import json
import shutil
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from edge_heron.benchmarks.drawn.pictures import draw
from edge_heron.benchmarks.drawn.tags import example_pictures
from edge_heron.engines.opening import open_weights
from edge_heron.engines.packages import CHECKS_FOLDER, MODEL_FOLDER, Package
from edge_heron.events import Confirm, Listener, Progress, ignore
from edge_heron.files.disk import require_space, staged_folder
from edge_heron.files.schemas import SCHEMA_FILE
from edge_heron.jobs.package import stock
from edge_heron.jobs.package.choice import Choice, card_of, choose, measured_model
from edge_heron.jobs.package.replay import record
from edge_heron.jobs.prepare import ModelSetup
from edge_heron.records.cards import Card
from edge_heron.records.model import Model
from edge_heron.reports.page import card_page
from edge_heron.reports.pictures import Pictures, pictures_of
from edge_heron.runtime.weights import Weights
from edge_heron.store.connection import Store
from edge_heron.text.language import language, tr
from edge_heron_models.errors import EdgeHeronError

CARD_FILE, UNIT_FILE = "card.html", "edge-heron.service"
_CHECKS = 3


@dataclass(frozen=True)
class PackageOptions:
    out: Path
    format: Literal["edge-heron", "llama.cpp"] = "edge-heron"
    with_photos: bool = False
    """Record the questions on the benchmark's own photos, in place of drawn pictures."""
    lang: str = "en"
    device: Model = field(default_factory=Model)
    """The device, threads and mmproj file. Its name is not used."""
    model: str | None = None
    """Where the run's weights are, if they have moved."""
    source: str | None = None
    """The checkpoint that a bundle was converted from, for the llama.cpp format."""
    limit: int = stock.USUAL_QUESTIONS


def package(
    store: Store,
    name: str | None,
    options: PackageOptions,
    on_event: Listener = ignore,
    confirm: Confirm | None = None,
) -> Card:
    out = options.out.expanduser()
    if out.exists() and (not out.is_dir() or any(out.iterdir()) or out.samefile(".")):
        raise EdgeHeronError(f"{out} already exists; choose a new folder as `out`")
    choice = choose(store, name)
    if options.format == "llama.cpp":
        stock.require_exportable(choice.run)
    given = replace(options.device, name=options.model or "")
    model = measured_model(store, choice, given, options.model is not None, confirm)
    weights = open_weights(model, on_event, confirm)
    require_space({out: sum(path.stat().st_size for path in weights.checksums)})
    pictures = pictures_of(store, choice.run)
    with language(options.lang), staged_folder(out) as folder:
        card = card_of(store, choice, weights.manifest.licence if weights.manifest else None)
        if options.format == "llama.cpp":
            export = stock.Export(choice, model, weights, folder, on_event, options.with_photos)
            card = export.write(store, card, pictures, options.source, options.limit)
        else:
            card = _write(
                choice, model, weights, card, pictures if options.with_photos else None, folder, on_event
            )
        if schema := choice.run.decoding.json_schema:
            text = json.dumps(schema, ensure_ascii=False, indent=2)
            (folder / SCHEMA_FILE).write_text(text + "\n", encoding="utf-8")
        (folder / CARD_FILE).write_text(card_page(card), encoding="utf-8")
    return card


def _write(
    choice: Choice,
    model: Model,
    weights: Weights,
    card: Card,
    photos: Pictures | None,
    folder: Path,
    on_event: Listener,
) -> Card:
    run, entry = choice.run, choice.entry
    inner, mmproj = _copy_model(weights, folder / MODEL_FOLDER, on_event)
    texts = {question.text for question in choice.questions}
    threshold = entry.confidence.threshold if entry.confidence else None
    if threshold:
        meaning = tr(
            "{value:g}, which keeps {kept:.0f} % of the answers, of which {precision:.1f} % were right",
            value=threshold.value,
            kept=threshold.kept,
            precision=threshold.precision,
        )
        card = replace(card, conditions=card.conditions | {tr("Confidence threshold"): meaning})
    by_field = entry.field_confidence or {}
    made = Package(
        run=run.name,
        model=inner,
        mmproj=mmproj,
        fingerprint=run.fingerprint,
        tiling=model.tiling,
        max_image_tokens=model.max_image_tokens,
        settings=replace(run.decoding, overlap=False).settings(),
        question=texts.pop() if len(texts) == 1 else None,
        image_counts=sorted({len(question.images) for question in choice.questions}),
        threshold=threshold.value if threshold else None,
        field_thresholds={name: each.threshold.value for name, each in by_field.items() if each.threshold},
        card=card,
    )
    setup, task = (
        ModelSetup(made.model_in(folder, model), made.decoding({}), made),
        "Recording test questions",
    )
    asked = list(_test_questions(choice, photos, folder))
    with closing(setup.open(on_event, None)) as engine:  # from the copy, which that checks
        for done, (images, question) in enumerate(asked):
            on_event(Progress(task, done, len(asked)))
            made.checks.append(record(engine, folder, images, question, setup.decoding))
    on_event(Progress(task, len(asked), len(asked)))
    made.write(folder)
    shutil.copyfile(Path(__file__).with_name(UNIT_FILE), folder / UNIT_FILE)
    return card


def _copy_model(weights: Weights, folder: Path, on_event: Listener) -> tuple[str, str | None]:
    """Returns the model's place in the package, and that of a GGUF model's mmproj file."""
    folder.mkdir()
    names = weights.manifest.file_names if weights.manifest else ()
    files = [weights.folder / name for name in names] or list(weights.checksums)
    for done, path in enumerate(files):
        on_event(Progress("Copying the model", done, len(files)))
        shutil.copyfile(path, folder / path.name)
    on_event(Progress("Copying the model", len(files), len(files)))
    if weights.manifest:
        return MODEL_FOLDER, None
    assert weights.encoder is not None
    return f"{MODEL_FOLDER}/{weights.path.name}", f"{MODEL_FOLDER}/{weights.encoder.name}"


def _test_questions(choice: Choice, photos: Pictures | None, folder: Path) -> Iterator[tuple[list[str], str]]:
    """Each one's image files, which this writes, and its text."""
    (folder / CHECKS_FOLDER).mkdir()
    questions = list({question.images: question for question in reversed(choice.questions)}.values())[::-1]
    for number, marks in enumerate(example_pictures(_CHECKS), 1):
        question = questions[(number - 1) % len(questions)]
        images = [photos.thumbnail(name, None) for name in question.images] if photos else [draw(marks)]
        names = []
        for view, image in enumerate(images, 1):
            if image is None:
                raise EdgeHeronError(
                    f"the photo {question.images[view - 1]} is not on this machine; drop `with_photos`"
                )
            names.append(
                f"{CHECKS_FOLDER}/{number}.png"
                if len(images) == 1
                else f"{CHECKS_FOLDER}/{number}-{view}.png"
            )
            image.info.clear()  # no place or time leaves with it
            image.save(folder / names[-1])
        yield names, question.text
