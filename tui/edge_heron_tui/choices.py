"""The models and benchmarks that the UI offers."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from edge_heron.benchmarks import sample
from edge_heron.benchmarks.catalogue import CATALOGUE as BENCHMARKS
from edge_heron.engines.resolve import converted_folder
from edge_heron.files.paths import data_dir
from edge_heron.text.sizes import size_text
from edge_heron_models import catalogue
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.jsonfile import parse, read_object
from edge_heron_models.manifest import MANIFEST_FILE, Manifest

DEMO = "demo"


@dataclass(frozen=True)
class Choice:
    value: str
    title: str
    about: str


def model_choices(given: str | None) -> list[Choice]:
    choices = [Choice(given, Path(given).name or given, "from the command line")] if given else []
    for path in sorted(
        [*data_dir().glob(f"models/*/{MANIFEST_FILE}"), *data_dir().glob(f"sweeps/*/*/{MANIFEST_FILE}")]
    ):
        with suppress(EdgeHeronError):
            manifest = parse(Manifest, read_object(path), path)
            size = size_text(sum(entry.bytes for entry in manifest.files.values()))
            title = f"{manifest.name} {manifest.quant}{' calibrated' if manifest.calibration else ''}"
            if not path.parent.name.startswith("."):  # still being written
                choices.append(Choice(str(path.parent), title, f"ready, {size}, {manifest.licence}"))
    abouts = {
        entry.name: f"{size_text(entry.bytes)} download, {entry.licence}"
        for entry in catalogue.CATALOGUE
        if not converted_folder(entry.name).exists()
    }
    demo = Choice(DEMO, "Demo: SmolVLM on 12 questions", abouts.get(catalogue.DEMO_MODEL, "ready"))
    return [*choices, demo, *(Choice(name, name, about) for name, about in abouts.items())]


def bench_choices(given: str | None) -> list[Choice]:
    choices = [Choice(given, Path(given).name or given, "from the command line")] if given else []
    for name, published in BENCHMARKS.items():
        here = (data_dir() / "benchmarks" / name / "images").is_dir()
        choices.append(Choice(name, name + ("" if here else " ↓"), published.summary))
    return [*choices, Choice(sample.NAME, sample.NAME, "12 questions, built in")]
