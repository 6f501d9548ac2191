"""The models on this machine that edge-heron knows of."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from edge_heron.files.paths import data_dir
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.jsonfile import parse, read_object
from edge_heron_models.manifest import MANIFEST_FILE, Manifest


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
