"""Peak memory of reading a large data set that holds its images. It needs twice its size on disk.

python -m perf.parquet [--gigabytes 2]
"""

import argparse
import base64
import io
import multiprocessing
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
from PIL import Image

from perf.measure import measure

IMAGE_BYTES = 500_000
FORMS = ("groups-of-100.parquet", "one-group.parquet", "one-group-large-pages.parquet", "base64.tsv")


def images(count: int) -> Iterator[bytes]:
    """A small picture, padded with noise so that the file does not compress."""
    picture, noise = io.BytesIO(), np.random.default_rng(0)
    Image.new("RGB", (64, 64), "red").save(picture, "PNG")
    return (picture.getvalue() + noise.bytes(IMAGE_BYTES) for _ in range(count))


def write(path: Path, size: float) -> None:
    if path.suffix == ".tsv":
        with path.open("w") as file:
            file.write("index\timage\tquestion\tanswer\n")
            for index, data in enumerate(images(int(0.75 * size / IMAGE_BYTES))):
                file.write(f"{index}\t{base64.b64encode(data).decode()}\tWhat colour?\tred\n")
        return
    rows = (
        {"image": {"bytes": data, "path": ""}, "question": "What colour?", "answer": "red"}
        for data in images(int(size / IMAGE_BYTES))
    )
    table = pyarrow.Table.from_pylist(list(rows)).combine_chunks()
    # A page is the least that can be read. The writer ends one only between batches, by default of 1,024.
    pyarrow.parquet.write_table(
        table,
        path,
        row_group_size=100 if "100" in path.name else len(table),
        write_batch_size=1024 if "large-pages" in path.name else 100,
    )


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("forms", nargs="*", default=FORMS)
    options = parser.parse_args()
    for form in options.forms:
        with tempfile.TemporaryDirectory() as folder:
            path, os.environ["EDGE_HERON_HOME"] = Path(folder) / form, folder
            # In another process, or this one's peak would count as the command's.
            writer = multiprocessing.Process(target=write, args=(path, options.gigabytes * 1e9))
            writer.start()
            writer.join()
            first, again = measure("check", path), measure("check", path)
            print(f"{form}, {path.stat().st_size / 1e9:.2f} GB: first {first}, again {again}", flush=True)


if __name__ == "__main__":
    main()
