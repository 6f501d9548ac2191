"""The models and benchmarks that the UI offers."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from edge_heron.benchmarks import sample
from edge_heron.benchmarks.catalogue import CATALOGUE as BENCHMARKS
from edge_heron.benchmarks.drawn import catalogue as drawn
from edge_heron.engines.installed import converted_bundles, converted_folder, installed_bundles, manifest_in
from edge_heron.files.paths import data_dir
from edge_heron.jobs.demo import DEMO_LIMIT
from edge_heron.remote.hub import downloaded_revisions
from edge_heron.reports.cards import licence_name
from edge_heron.text.language import tr, translated
from edge_heron.text.quantities import size_text
from edge_heron_models import catalogue
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key
from edge_heron_models.manifest import DECODER_FILE, Manifest, encoder_file
from edge_heron_tui.preferences import load_preferences

DEMO = "demo"


@dataclass(frozen=True)
class Choice:
    value: str
    title: str
    about: str


def model_choices(given: str | None) -> list[Choice]:
    choices, seen = _own(given, load_preferences().models), set[str]()
    places = {os.path.realpath(choice.value) for choice in choices}
    for each in sorted(installed_bundles(), key=lambda each: os.path.realpath(each.folder) not in places):
        manifest = each.manifest
        weights = content_key(
            [str(manifest.files.get(name)) for name in (DECODER_FILE, encoder_file(manifest.model))]
        )
        if weights not in seen and os.path.realpath(each.folder) not in places:
            size = size_text(sum(entry.bytes for entry in manifest.files.values()))
            about = tr(
                "ready, {size}, {vision}, {licence}",
                size=size,
                vision=manifest.vision,
                licence=licence_name(manifest.licence),
            )
            if manifest.source.revision:
                about += tr(", revision {revision}", revision=manifest.source.revision[:7])
            choices.append(Choice(str(each.folder), _bundle_title(manifest), about))
        seen.add(weights)
    abouts = {
        entry.name: tr("ready; follows the hub's newest revision")
        if converted_bundles(entry.name, converted_folder(entry.name))
        else _about(entry.repository, entry.bytes, entry.licence, tr("on disk, to convert"))
        for entry in catalogue.CATALOGUE
    }
    abouts |= {
        pair.name: _about(pair.repository, pair.bytes, pair.licence, tr("on disk"))
        for pair in catalogue.PAIRS
    }
    demo = Choice(DEMO, tr("Demo: SmolVLM on {n} questions", n=DEMO_LIMIT), abouts[catalogue.DEMO_MODEL])
    return [*choices, demo, *(Choice(name, name, about) for name, about in abouts.items())]


def bench_choices(given: str | None) -> list[Choice]:
    published = []
    for name, each in BENCHMARKS.items():
        is_here = (data_dir() / "benchmarks" / name / "images").is_dir()
        published.append(Choice(name, name if is_here else f"{name} ↓", translated(each.summary)))
    return [
        *_own(given, load_preferences().benchmarks),
        Choice(drawn.NAME, drawn.NAME, tr("built in; rules score it offline")),
        Choice(drawn.TAGS, drawn.TAGS, tr("built in; price tags and meters, as JSON")),
        *published,
        Choice(sample.NAME, sample.NAME, tr("built in; 12 questions for a judge")),
    ]


def _own(given: str | None, remembered: Iterable[str]) -> list[Choice]:
    first = [Choice(given, title_of(given), tr("from the command line"))] if given else []
    others = (
        path for path in remembered if os.path.lexists(path) and path != os.path.realpath(given or os.devnull)
    )
    return [
        *first,
        *(Choice(path, title_of(path), tr("in {folder}", folder=Path(path).parent)) for path in others),
    ]


def title_of(place: str) -> str:
    """A bundle's folder may be called no more than `q8_0`."""
    name = Path(place).name or place
    with suppress(EdgeHeronError):
        manifest = manifest_in(Path(place))
        return _bundle_title(manifest) + (f" ({name})" if name != manifest.quant else "")
    return name


def _bundle_title(manifest: Manifest) -> str:
    return f"{manifest.name} {manifest.quant}{' calibrated' if manifest.calibration else ''}"


def _about(repository: str, size: int | None, licence: str | None, when_here: str) -> str:
    names = (name for held in downloaded_revisions(repository) for name in held.sizes)
    here = any(name.endswith((".safetensors", ".bin", ".gguf")) for name in names)
    state = when_here if here else tr("{size} download", size=size_text(size)) if size else tr("a download")
    return f"{state}, {licence}" if licence else state
