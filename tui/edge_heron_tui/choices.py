"""The models and benchmarks that the UI offers."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from edge_heron.benchmarks import sample
from edge_heron.benchmarks.catalogue import CATALOGUE as BENCHMARKS
from edge_heron.disk import size_text
from edge_heron.model_names import converted_folder
from edge_heron.paths import data_dir
from edge_heron_models import catalogue, heron_git, idefics3
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key
from edge_heron_models.jsonfile import parse, read_object
from edge_heron_models.manifest import MANIFEST_FILE, Manifest

DEMO = "demo"


@dataclass(frozen=True)
class Choice:
    value: str
    title: str
    about: str


@dataclass(frozen=True)
class Conversion:
    """What must happen before a model can run."""

    source: str
    about: str
    default_quant: str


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


def conversion_for(model: str) -> Conversion | None:
    folder, published = Path(model).expanduser(), catalogue.look_up(model)
    if (folder / "config.json").is_file() and not any(folder.glob("*.gguf")):
        size = sum(
            path.stat().st_size for path in folder.iterdir() if path.suffix in (".safetensors", ".bin")
        )
        config = (folder / "config.json").read_text(encoding="utf-8", errors="replace")
        family = idefics3 if idefics3.MODEL_TYPE in config else heron_git
        return Conversion(str(folder), f"a checkpoint of {size_text(size)}", family.DEFAULT_QUANT)
    if published and not folder.exists() and not converted_folder(model).exists():
        about = f"a download of {size_text(published.bytes)}, licensed {published.licence}"
        family = idefics3 if published.name == catalogue.DEMO_MODEL else heron_git
        return Conversion(published.name, about, family.DEFAULT_QUANT)
    return None


def bundle_folder(conversion: Conversion, quant: str) -> Path:
    """A catalogue model at its default goes where `run --model NAME` looks for it."""
    folder = Path(conversion.source)
    if not folder.is_dir():
        usual = converted_folder(conversion.source)
        return usual if quant == conversion.default_quant else usual.with_name(f"{usual.name}-{quant}")
    # Another checkpoint of the same name, or this one retrained, must not find this bundle.
    files = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in sorted(folder.iterdir())]
    return (
        data_dir()
        / "models"
        / f"{folder.resolve().name}-{quant}-{content_key(str(folder.resolve()), files)[:6]}"
    )
