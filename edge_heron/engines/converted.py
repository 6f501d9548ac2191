"""The bundles of a checkpoint on the hub, and which of them hold what the hub holds now."""

from collections.abc import Mapping
from pathlib import Path

from edge_heron.engines.installed import bundle_at
from edge_heron.events import Listener
from edge_heron.files.paths import data_dir, taken_names
from edge_heron.remote import hub
from edge_heron_models import catalogue
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.manifest import MANIFEST_FILE, Manifest, is_settings_file

_WEIGHTS = (".safetensors", ".bin", ".index.json")


def converted_folder(source: str) -> Path:
    """Where the first bundle of a catalogue or hub name is kept. Those of later revisions go beside it."""
    name, revision = hub.split_revision(source)
    published = catalogue.look_up(name)
    stem = published.name if published else name.replace("/", "--")
    return data_dir() / "models" / (f"{stem}@{revision}" if revision else stem)


def converted_bundles(source: str, usual: Path) -> dict[Path, Manifest]:
    """Those at `usual` and beside it, of any revision."""
    manifests = {folder: manifest for folder in taken_names(usual) if (manifest := bundle_at(folder))}
    return _made_from(source, manifests)


def current_bundles(
    source: str, bundles: Mapping[Path, Manifest], on_event: Listener
) -> dict[Path, Manifest]:
    """If the hub cannot say, those of the revision that was converted last, which a notice names."""
    held = _made_from(source, bundles)
    newest_first = sorted(held, key=lambda path: (path / MANIFEST_FILE).stat().st_mtime_ns, reverse=True)
    revisions = list(dict.fromkeys(str(held[path].source.revision) for path in newest_first))
    current = _current_revision(source, revisions, on_event) if revisions else None
    return {path: manifest for path, manifest in held.items() if manifest.source.revision == current}


def _current_revision(source: str, revisions: list[str], on_event: Listener) -> str | None:
    name, wanted = _repository(source)
    if wanted in revisions:
        return wanted
    try:
        now = hub.open_repository(name, wanted, has_copy=True)
    except EdgeHeronError as error:
        if wanted:
            return None
        on_event(hub.revision_in_use(name, revisions[0], error))
        return revisions[0]
    if now.revision in revisions:
        return now.revision
    return next((revision for revision in revisions if _computes_the_same(revision, now)), None)


def _computes_the_same(revision: str, now: hub.Repository) -> bool:
    """A push that only edits the model card must not cost a conversion."""
    try:
        then = hub.open_repository(now.name, revision)
    except EdgeHeronError:  # its history has been rewritten
        return False
    return _checkpoint_key(then) == _checkpoint_key(now)


def _checkpoint_key(repository: hub.Repository) -> str:
    files = (file for file in repository.sizes if "/" not in file)
    return repository.content_key(file for file in files if file.endswith(_WEIGHTS) or is_settings_file(file))


def _made_from(source: str, bundles: Mapping[Path, Manifest]) -> dict[Path, Manifest]:
    name, _ = _repository(source)
    return {
        path: manifest
        for path, manifest in bundles.items()
        if manifest.source.revision and manifest.source.name.lower() == name.lower()
    }


def _repository(source: str) -> tuple[str, str | None]:
    name, revision = hub.split_revision(source)
    published = catalogue.look_up(name)
    return (published.repository if published else name), revision
