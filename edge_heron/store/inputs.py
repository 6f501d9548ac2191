"""Which pictures each run saw, and where its benchmark came from."""

import json
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from pydantic import TypeAdapter

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.files.images import ImageError
from edge_heron.files.stamps import DECODING_VERSION, file_stamp, picture_digest
from edge_heron.records.runs import Run, RunInputs
from edge_heron.store.connection import Store, damaged, explained
from edge_heron.store.questions import image_folder
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key

_INPUTS = TypeAdapter(RunInputs)
_SETTLED_S = 2.0
"""FAT keeps times to two seconds, so a younger file could change again and keep its stamp."""


def run_inputs(store: Store, run: str) -> RunInputs:
    if not (rows := store.column("SELECT inputs FROM run_inputs WHERE run = ?", [run])):
        return RunInputs()
    fields = json.loads(rows[0])
    if fields.pop("checksum", None) not in (None, content_key(fields)):  # or damage would pass for an edit
        raise damaged(store.path, f"the pictures of the run {run!r} have changed")
    return _INPUTS.validate_python(fields)


def pictures_folder(store: Store, run: Run, inputs: RunInputs) -> Path | None:
    """Where the run's pictures were last seen. A run that recorded no folder has its benchmark's."""
    return Path(inputs.folder) if inputs.folder else image_folder(store, run.benchmark)


def save_inputs(store: Store, run: str, inputs: RunInputs) -> None:
    fields = asdict(inputs)
    # The default `ensure_ascii` escapes a path that is not UTF-8.
    text = json.dumps(fields | {"checksum": content_key(fields)}, sort_keys=True)
    sql = "INSERT INTO run_inputs VALUES (?, ?) ON CONFLICT (run) DO UPDATE SET inputs = excluded.inputs"
    store.write(sql, [run, text])


def current_pictures(store: Store, benchmark: Benchmark, images: Iterable[str]) -> dict[str, str]:
    """The digests of those that can be read. A file is read only if it has changed since the last time."""
    folder = os.fsencode(benchmark.images.resolve()).decode(errors="backslashreplace")
    sql = "SELECT image, stamp, digest FROM picture_digests WHERE folder = ?"
    known = {image: (stamp, digest) for image, stamp, digest in store.db.execute(sql, [folder]).fetchall()}
    found, new = {}, []
    for image in dict.fromkeys(images):
        with suppress(OSError, ImageError):
            path = benchmark.image_path(image)
            is_settled = abs(time.time() - path.stat().st_ctime) > _SETTLED_S
            state = (DECODING_VERSION, file_stamp(path))
            stamp, digest = known.get(image, ("", ""))
            if stamp != content_key(state, digest):
                digest = picture_digest(benchmark.read_image(image))
                new += [(folder, image, content_key(state, digest), digest)] if is_settled else []
            found[image] = digest
    if new:
        with suppress(EdgeHeronError), explained(store.path), store.transaction():  # it may be read-only
            store.db.conn.executemany("INSERT OR REPLACE INTO picture_digests VALUES (?, ?, ?, ?)", new)
    return found
