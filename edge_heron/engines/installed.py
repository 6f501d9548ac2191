"""The bundles on this machine, and which of them hold what the hub holds now."""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from edge_heron.events import Listener
from edge_heron.files.paths import data_dir, taken_names
from edge_heron.remote import hub
from edge_heron_models import catalogue
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.jsonfile import parse, read_object
from edge_heron_models.manifest import MANIFEST_FILE, Manifest, is_settings_file

_WEIGHTS = (".safetensors", ".bin", ".index.json")


@dataclass(frozen=True)
class Installed:
    name: str
    folder: Path
    manifest: Manifest


def manifest_in(folder: Path) -> Manifest:
    return parse(Manifest, read_object(folder / MANIFEST_FILE), folder / MANIFEST_FILE)


def bundle_at(folder: Path) -> Manifest | None:
    with suppress(EdgeHeronError):
        return manifest_in(folder)
    return None


def bundles_in(folder: Path, *patterns: str) -> dict[Path, Manifest]:
    """Those in the folders that match, apart from any that is still being written."""
    found = {}
    for pattern in patterns:
        for path in sorted(folder.glob(f"{pattern}/{MANIFEST_FILE}")):
            is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
            if not is_hidden and (manifest := bundle_at(path.parent)):
                found[path.parent] = manifest
    return found


def installed_bundles() -> list[Installed]:
    """Anywhere in the data directory. One in a sweep's folder is named for that and its quantization."""
    root = data_dir()
    bundles = bundles_in(root, "*", "*/*", "*/*/*")
    paths = {folder: folder.relative_to(root).parts for folder in bundles}
    short = {folder: "-".join(parts[1:] or parts) for folder, parts in paths.items()}
    uses = Counter(short.values())
    # Neither of two keeps a shared name, or removing one would hand its name to the other.
    return [
        Installed(name if uses[name] == 1 else "/".join(paths[folder]), folder, bundles[folder])
        for folder, name in short.items()
    ]


def find_installed(name: str) -> Installed | None:
    """By its whole name."""
    return next((each for each in installed_bundles() if each.name == name), None)


def disk_bytes(paths: Iterable[Path], freed: bool = False) -> int:
    """A file with several hard links counts once or, for what would be `freed`, only if all are in there."""
    links: dict[tuple[int, int], list[int]] = {}
    for status in (path.lstat() for path in paths if not path.is_dir()):
        links.setdefault((status.st_dev, status.st_ino), [status.st_size, status.st_nlink])[1] -= 1
    return sum(size for size, elsewhere in links.values() if not (freed and elsewhere))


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
