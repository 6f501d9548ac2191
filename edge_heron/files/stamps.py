"""Telling whether a file is still the one that a result came from."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from edge_heron_models.hashing import content_key, file_sha256

_SMALL_BYTES = 8_000_000


def picture_digest(data: bytes) -> str:
    """The file's SHA-256, and after it `+NAME` for each correction that changed how this picture is decoded.

    Answers are filed under it. So a correction that is added here retires the answers that it affects.
    """
    from edge_heron.files.image_decoding import is_reduced, is_shown_otherwise  # loads Pillow

    corrections = {"reduced": is_reduced, "viewed": is_shown_otherwise}
    return "+".join(
        [hashlib.sha256(data).hexdigest(), *(n for n, affects in corrections.items() if affects(data))]
    )


DECODING_VERSION = 2
"""The number of those corrections. Digests that were remembered under another are worked out again."""


def file_stamp(path: Path) -> str:
    """A copy that keeps the old time of modification still moves the time of change."""
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def tables_stamp(files: Iterable[Path]) -> str:
    """Small files are read, since two quick edits can leave one time."""
    return content_key(
        [
            (file.name, file_sha256(file) if file.stat().st_size < _SMALL_BYTES else file_stamp(file))
            for file in sorted(files)
        ]
    )


def has_other_weights(path: str | None, stamp: str | None) -> bool:
    """Whether the model at `path` has changed since it had this stamp. One that is gone has not."""
    return bool(path and stamp and weights_stamp(Path(path)) not in (None, stamp))


def weights_stamp(model: Path) -> str | None:
    """Of a bundle's folder or a GGUF file. None where there is none."""
    files = [*model.glob("*.gguf"), *model.glob("*.onnx")] if model.is_dir() else [model]
    if not files:
        return None
    try:
        return content_key([(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in sorted(files)])
    except OSError:
        return None
