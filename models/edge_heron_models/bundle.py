"""Opening a bundle: a folder whose files are exactly what its manifest says."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.gguf_models import LlamaCppSpec
from edge_heron_models.hashing import content_key, file_sha256
from edge_heron_models.jsonfile import parse, read_object
from edge_heron_models.manifest import (
    DECODER_FILE,
    FORMAT_VERSION,
    MANIFEST_FILE,
    PROBE_FILE,
    Manifest,
    encoder_file,
)

_REMEDY = "copy the bundle again or rerun edge-heron convert"


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest
    fingerprint: str
    """Covers all in the bundle that can change an answer, and neither its name nor its place."""


def open_bundle(folder: Path) -> Bundle:
    """Read the manifest and check every file against it.

    Checksums are computed on every opening, because cached answers are filed under them.
    """
    path = folder / MANIFEST_FILE
    if not path.is_file():
        raise EdgeHeronError(_why_not_a_bundle(folder))
    try:
        raw = read_object(path)
    except EdgeHeronError as error:
        raise EdgeHeronError(f"{error}; {_REMEDY}") from None
    version = raw.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise EdgeHeronError(
            f"{path} has format version {version} and this release reads up to {FORMAT_VERSION}; "
            "upgrade edge-heron"
        )
    manifest = parse(Manifest, raw, path)
    _check_files(folder, manifest)
    # From the JSON as written, so that a field which a later release adds leaves the value alone.
    # The probe changes no answer, and holds the rounding of the machine that recorded it.
    files = {name: entry for name, entry in raw["files"].items() if name != PROBE_FILE}
    return Bundle(folder, manifest, content_key(raw["model"], files))


def _why_not_a_bundle(folder: Path) -> str:
    if not folder.exists():
        return f"{folder} does not exist; a bundle is a folder made by edge-heron convert"
    if not folder.is_dir():
        return f"{folder} is a file; a bundle is a folder made by edge-heron convert"
    return f"{folder} is not a bundle: {MANIFEST_FILE} is missing; {_REMEDY}"


def _check_files(folder: Path, manifest: Manifest) -> None:
    spec = manifest.model
    needed = [DECODER_FILE, encoder_file(spec)]
    if not isinstance(spec, LlamaCppSpec):
        needed.append(spec.tokenizer_file)
    if manifest.format_version > 1:
        needed.append(PROBE_FILE)
    for name in needed:
        if name not in manifest.files:
            raise EdgeHeronError(f"{folder / MANIFEST_FILE} does not list {name}; {_REMEDY}")
    # Sizes first: a copy that was cut short is the usual fault, and shows at once.
    for name, entry in manifest.files.items():
        path = folder / name
        if not path.is_file():
            raise EdgeHeronError(f"{path} is missing; {_REMEDY}")
        size = path.stat().st_size
        if size != entry.bytes:
            fault = "is truncated" if size < entry.bytes else "does not match its manifest"
            raise EdgeHeronError(f"{path} {fault} ({size:,} bytes, not {entry.bytes:,}); {_REMEDY}")
    with ThreadPoolExecutor() as pool:
        checksums = list(pool.map(file_sha256, (folder / name for name in manifest.files)))
    for (name, entry), checksum in zip(manifest.files.items(), checksums, strict=True):
        if checksum != entry.sha256:
            raise EdgeHeronError(f"{folder / name} does not match its manifest's checksum; {_REMEDY}")
