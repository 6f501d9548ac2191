"""The models on this machine that edge-heron knows of."""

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


def installed_bundles() -> list[Installed]:
    """Anywhere in the data directory. One in a sweep's folder is named for that and its quantization."""
    found, root = dict[str, Installed](), data_dir()
    for folder in (
        p.parent for depth in ("*", "*/*", "*/*/*") for p in sorted(root.glob(f"{depth}/{MANIFEST_FILE}"))
    ):
        parts = folder.relative_to(root).parts
        name = "-".join(parts[1:] or parts)
        name = "-".join(parts) if name in found else name
        with suppress(EdgeHeronError):
            if not any(part.startswith(".") for part in parts):  # still being written
                found[name] = Installed(name, folder, manifest_in(folder))
    return list(found.values())


def disk_bytes(folders: Iterable[Path], freed: bool = False) -> int:
    """A file with several hard links counts once or, for what would be `freed`, only if all are in there."""
    links: dict[tuple[int, int], list[int]] = {}
    for status in (path.lstat() for folder in folders for path in folder.rglob("*") if not path.is_dir()):
        links.setdefault((status.st_dev, status.st_ino), [status.st_size, status.st_nlink])[1] -= 1
    return sum(size for size, elsewhere in links.values() if not (freed and elsewhere))
