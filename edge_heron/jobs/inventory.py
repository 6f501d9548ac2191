"""What edge-heron keeps on this machine, and the disk that it takes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from huggingface_hub import constants

from edge_heron.benchmarks.catalogue import CATALOGUE
from edge_heron.engines.installed import disk_bytes, installed_bundles
from edge_heron.files.paths import data_dir
from edge_heron.store import runs
from edge_heron.store.database import Store
from edge_heron.store.housekeeping import holdings
from edge_heron.store.integrity import verify
from edge_heron.text.sizes import size_text
from edge_heron_models import catalogue

Kind = Literal["run", "bundle", "sweep folder", "download", "published", "benchmark"]


@dataclass(frozen=True)
class Item:
    """The field names are the keys of `list --json`."""

    name: str
    kind: Kind
    about: str
    bytes: int
    path: str | None = None


def run_items(store: Store) -> list[Item]:
    verify(store)
    items = []
    for run in runs.list_runs(store):
        about = f"{len(runs.answer_texts(store, run.name))} answers to {run.benchmark_name}"
        items.append(Item(run.name, "run", about, holdings(store, run.name).bytes))
    return items


def model_items() -> list[Item]:
    """Downloads are in the hub's own cache, which other programs may share."""
    bundles, items = installed_bundles(), []
    for each in bundles:
        about = f"{each.manifest.quant}, {each.manifest.vision} encoder, {each.manifest.licence}"
        items.append(_on_disk(each.name, "bundle", about, each.folder))
    for folder in sorted(data_dir().glob("sweeps/[!.]*/")):
        if inside := sum(each.folder.parent == folder for each in bundles):
            items.append(
                _on_disk(f"sweeps/{folder.name}", "sweep folder", f"{inside} of the bundles above", folder)
            )
    ours = {entry.repository for entry in catalogue.CATALOGUE} | {
        each.manifest.source.name for each in bundles
    }
    for folder in sorted(Path(constants.HF_HUB_CACHE).glob("models--*")):
        name, is_gguf = (
            folder.name.removeprefix("models--").replace("--", "/"),
            any(folder.glob("snapshots/*/*mmproj*.gguf")),
        )
        if is_gguf or name in ours:
            about = "GGUF files" if is_gguf else "a checkpoint, needed only to convert"
            items.append(_on_disk(name, "download", about, folder))
    return items


def published_items() -> list[Item]:
    """The models that can be given by a short name."""

    def item(name: str, kind: str, size: int | None, licence: str | None) -> Item:
        facts = (kind, size and f"{size_text(size)} to download", licence or "licence stated on the hub")
        return Item(name, "published", ", ".join(fact for fact in facts if fact), 0)

    return [
        *(item(each.name, "a checkpoint", each.bytes, each.licence) for each in catalogue.CATALOGUE),
        *(item(each.name, f"GGUF at {each.quant}", each.bytes, each.licence) for each in catalogue.PAIRS),
    ]


def benchmark_items() -> list[Item]:
    """Those on disk, and then those that can be downloaded."""
    abouts = {name: entry.summary for name, entry in CATALOGUE.items()}
    folders = sorted(path for path in data_dir().glob("benchmarks/[!.]*") if path.is_dir())
    here = [_on_disk(folder.name, "benchmark", abouts.pop(folder.name, ""), folder) for folder in folders]
    return [*here, *(Item(name, "benchmark", about, 0) for name, about in abouts.items())]


def _on_disk(name: str, kind: Kind, about: str, folder: Path) -> Item:
    return Item(name, kind, about, disk_bytes([folder]), str(folder))
