"""Telling whether a bundle was made from a checkpoint as it is now."""

import functools
from collections.abc import Iterable
from pathlib import Path

from edge_heron_models.hashing import file_sha256
from edge_heron_models.manifest import Manifest, settings_files


class Checkpoint:
    """A folder may have been retrained or corrected since a bundle was made of it."""

    def __init__(self, source: str) -> None:
        self._source, self._folder = source, Path(source).expanduser()
        self._checksum = functools.cache(file_sha256)

    def has_the_weights_of(self, manifest: Manifest) -> bool:
        if not self._folder.is_dir():
            return self._source.lower() in (manifest.name.lower(), manifest.source.name.lower())
        return self._matches(
            manifest, (name for name in manifest.source.files if name.endswith((".safetensors", ".bin")))
        )

    def is_the_source_of(self, manifest: Manifest) -> bool:
        """A manifest of release 0.1.0 lists only the weights, so those are all that can be compared."""
        if not self.has_the_weights_of(manifest):
            return False
        if not self._folder.is_dir() or "config.json" not in manifest.source.files:
            return True
        return self._matches(
            manifest, {*manifest.source.files, *(path.name for path in settings_files(self._folder))}
        )

    def _matches(self, manifest: Manifest, names: Iterable[str]) -> bool:
        for name in names:
            entry, path = manifest.source.files.get(name), self._folder / name
            if not (
                entry
                and path.is_file()
                and path.stat().st_size == entry.bytes
                and self._checksum(path) == entry.sha256
            ):
                return False
        return True
