"""Telling which bundles were made from a checkpoint as it is now."""

import functools
from collections.abc import Mapping
from pathlib import Path

from edge_heron.engines.converted import current_bundles
from edge_heron.engines.resolve import NeedsConversion
from edge_heron.events import Listener, ignore
from edge_heron_convert.source import open_source
from edge_heron_models.hashing import file_sha256
from edge_heron_models.manifest import Manifest


def reusable(
    checkpoint: NeedsConversion, bundles: Mapping[Path, Manifest], on_event: Listener
) -> dict[Path, Manifest]:
    """A folder's bundle must record exactly the files that converting would read today.

    A manifest of format 1 records only the weights, so it never does.
    """
    if not checkpoint.local:
        return current_bundles(checkpoint.source, bundles, on_event)
    files = {path.name: path for path in open_source(checkpoint.source, ignore).files()}
    sizes = {name: path.stat().st_size if path.is_file() else None for name, path in files.items()}
    checksum = functools.cache(file_sha256)

    def is_current(manifest: Manifest) -> bool:
        recorded = manifest.source.files
        if {name: entry.bytes for name, entry in recorded.items()} != sizes:
            return False
        return all(checksum(files[name]) == entry.sha256 for name, entry in recorded.items())

    return {path: manifest for path, manifest in bundles.items() if is_current(manifest)}
