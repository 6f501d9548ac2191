"""What edge-heron keeps on this machine, and the disk that it takes."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from edge_heron.benchmarks.catalogue import CATALOGUE
from edge_heron.benchmarks.on_disk import benchmark_files, folder_names
from edge_heron.engines.installed import Installed, bundles_in, disk_bytes, find_installed, installed_bundles
from edge_heron.files.owned import ANY_CONTENT, RECORD, present, recorded_files
from edge_heron.files.paths import data_dir
from edge_heron.jobs.sweep.notes import note_files
from edge_heron.remote import downloads
from edge_heron.store import runs
from edge_heron.store.connection import Store
from edge_heron.store.housekeeping import holdings
from edge_heron.store.integrity import verify
from edge_heron.text.quantities import counted, size_text
from edge_heron_models import catalogue
from edge_heron_models.manifest import Manifest

Kind = Literal["run", "bundle", "pair", "sweep folder", "download", "published", "benchmark"]
_SWEEPS = "sweeps/"
_DATA_SETS = "datasets/"


@dataclass(frozen=True)
class Item:
    """The field names are the keys of `list --json`."""

    name: str
    kind: Kind
    about: str
    bytes: int
    path: str | None = None


@dataclass(frozen=True)
class OnDisk:
    """Something that edge-heron made, in a folder that may hold other files too."""

    name: str
    kind: Kind
    about: str
    folder: Path
    files: Mapping[Path, str]
    """Those in its record, with their checksums. The record comes last, so that a removal can resume."""

    def item(self) -> Item:
        return Item(self.name, self.kind, self.about, disk_bytes(self.files), str(self.folder))


def run_items(store: Store) -> list[Item]:
    verify(store)
    items = []
    for run in runs.list_runs(store):
        about = f"{counted(len(runs.answer_texts(store, run.name)), 'answer')} to {run.benchmark_name}"
        items.append(Item(run.name, "run", about, holdings(store, run.name).bytes))
    return items


def model_items() -> list[Item]:
    return [each.item() for each in _models()]


def published_items() -> list[Item]:
    """The models that can be given by a short name."""

    def item(name: str, kind: str, size: int | None, licence: str | None) -> Item:
        facts = (kind, size and f"{size_text(size)} to download", licence or "licence stated on the hub")
        return Item(name, "published", ", ".join(fact for fact in facts if fact), 0)

    def gguf(pair: catalogue.PublishedPair) -> str:
        return f"GGUF at {pair.quant}" + (f", from {pair.checkpoint}" if pair.checkpoint else "")

    return [
        *(item(each.name, "a checkpoint", each.bytes, each.licence) for each in catalogue.CATALOGUE),
        *(item(each.name, gguf(each), each.bytes, each.licence) for each in catalogue.PAIRS),
    ]


def benchmark_items() -> list[Item]:
    """Those on disk, and then those that can be downloaded."""
    here = {each.name: each.item() for each in _benchmarks()}
    others = (
        Item(name, "benchmark", entry.summary, 0) for name, entry in CATALOGUE.items() if name not in here
    )
    return [*here.values(), *others]


def all_on_disk() -> list[OnDisk]:
    return [*_models(), *_benchmarks()]


def called(name: str) -> list[OnDisk]:
    """What has this whole name. Nothing else is read."""
    found = [pair for pair in _pairs() if pair.name == name]
    if bundle := find_installed(name):
        found.append(_bundle(bundle))
    if name in folder_names():
        found.append(_benchmark(name))
    if name in _sweep_names():
        found.append(_sweep_folder(name))
    if name in downloads.recorded("model"):
        found.append(_download(name))
    if name.startswith(_DATA_SETS) and name.removeprefix(_DATA_SETS) in downloads.recorded("dataset"):
        found.append(_data_set_download(name.removeprefix(_DATA_SETS)))
    return list(_with_files(found))


def _models() -> Iterator[OnDisk]:
    yield from map(_bundle, installed_bundles())
    yield from _pairs()
    yield from _with_files(map(_sweep_folder, _sweep_names()))
    yield from _with_files(map(_download, downloads.recorded("model")))


def _benchmarks() -> Iterator[OnDisk]:
    yield from _with_files(map(_benchmark, folder_names()))
    yield from _with_files(map(_data_set_download, downloads.recorded("dataset")))


def _with_files(found: Iterable[OnDisk]) -> Iterator[OnDisk]:
    return (each for each in found if each.files)


def _bundle(bundle: Installed) -> OnDisk:
    manifest = bundle.manifest
    about = f"{manifest.quant}, {manifest.vision} encoder, {manifest.licence}"
    if manifest.source.revision:
        about += f", revision {manifest.source.revision[:7]}"
    return OnDisk(bundle.name, "bundle", about, bundle.folder, _bundle_files(bundle.folder, manifest))


def _bundle_files(folder: Path, manifest: Manifest) -> dict[Path, str]:
    """By name alone, or a damaged bundle could not be removed."""
    return present(folder, dict.fromkeys(manifest.file_names, ANY_CONTENT))


def _sweep_names() -> list[str]:
    return [_SWEEPS + folder.name for folder in sorted(data_dir().glob(f"{_SWEEPS}[!.]*")) if folder.is_dir()]


def _sweep_folder(name: str) -> OnDisk:
    folder = data_dir() / name
    bundles = {path: manifest for path, manifest in bundles_in(folder, "*").items() if not path.is_symlink()}
    files = present(folder, {path.name: ANY_CONTENT for path in note_files(folder)})
    for path, manifest in bundles.items():
        files |= _bundle_files(path, manifest)
    pairs = [pair for pair in _pairs() if pair.folder.parent == folder]
    for pair in pairs:
        files |= pair.files
    about = f"{len(pairs)} of the pairs above" if pairs else f"{len(bundles)} of the bundles above"
    return OnDisk(name, "sweep folder", about, folder, files)


def _pairs() -> Iterator[OnDisk]:
    """The GGUF pairs that sweeps have quantized."""
    for folder in (path.parent for path in sorted(data_dir().glob(f"{_SWEEPS}[!.]*/[!.]*/{RECORD}"))):
        if not folder.is_symlink() and (files := recorded_files(folder)):
            about = ", ".join(sorted(path.name for path in files if path.name != RECORD))
            yield OnDisk(folder.relative_to(data_dir()).as_posix(), "pair", about, folder, files)


def _download(name: str) -> OnDisk:
    storage = downloads.storage_of(name)
    files = dict.fromkeys(downloads.own_files(storage), ANY_CONTENT)
    is_gguf = any(path.suffix == ".gguf" for path in files)
    about = "GGUF files" if is_gguf else "a checkpoint, needed only to convert"
    return OnDisk(name, "download", about, storage, files)


def _data_set_download(name: str) -> OnDisk:
    storage = downloads.storage_of(name, "dataset")
    files = dict.fromkeys(downloads.own_files(storage), ANY_CONTENT)
    return OnDisk(_DATA_SETS + name, "download", "a data set's files, needed only to unpack", storage, files)


def _benchmark(name: str) -> OnDisk:
    about = CATALOGUE[name].summary if name in CATALOGUE else ""
    return OnDisk(name, "benchmark", about, data_dir() / "benchmarks" / name, benchmark_files(name))
