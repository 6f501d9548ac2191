"""Which pictures each run saw, and where its benchmark came from."""

import json
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict

from pydantic import TypeAdapter

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.files.images import ImageError
from edge_heron.files.stamps import DECODING_VERSION, file_stamp, picture_digest
from edge_heron.records.runs import RunInputs
from edge_heron.store.connection import Store, explained
from edge_heron_models.errors import EdgeHeronError

_INPUTS = TypeAdapter(RunInputs)
_SETTLED_S = 2.0
"""FAT keeps times to two seconds, so a younger file could change again and keep its stamp."""


def run_inputs(store: Store, run: str) -> RunInputs:
    rows = store.query("SELECT inputs FROM run_inputs WHERE run = ?", [run])
    return _INPUTS.validate_python(json.loads(rows[0]["inputs"])) if rows else RunInputs()


def save_inputs(store: Store, run: str, inputs: RunInputs) -> None:
    text = json.dumps(asdict(inputs), sort_keys=True)  # escapes a path that is not UTF-8
    with store.transaction():
        store.db.execute(
            "INSERT INTO run_inputs VALUES (?, ?) ON CONFLICT (run) DO UPDATE SET inputs = excluded.inputs",
            [run, text],
        )


def current_pictures(store: Store, benchmark: Benchmark, images: Iterable[str]) -> dict[str, str]:
    """The digests of those that can be read. A file is read only if it has changed since the last time."""
    folder = os.fsencode(benchmark.images.resolve()).decode(errors="backslashreplace")
    sql = "SELECT image, stamp, digest FROM picture_digests WHERE folder = ?"
    known = {(image, stamp): digest for image, stamp, digest in store.db.execute(sql, [folder]).fetchall()}
    found, new = {}, []
    for image in dict.fromkeys(images):
        with suppress(OSError, ImageError):
            path = benchmark.image_path(image)
            is_settled = abs(time.time() - path.stat().st_ctime) > _SETTLED_S
            stamp = f"{DECODING_VERSION} {file_stamp(path)}"
            found[image] = known.get((image, stamp)) or picture_digest(benchmark.read_image(image))
            if is_settled and (image, stamp) not in known:
                new.append((folder, image, stamp, found[image]))
    if new:
        with suppress(EdgeHeronError), explained(store.path), store.transaction():  # it may be read-only
            store.db.conn.executemany("INSERT OR REPLACE INTO picture_digests VALUES (?, ?, ?, ?)", new)
    return found
