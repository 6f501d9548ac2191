"""Reading a Parquet file a few rows at a time, whatever the size of its row groups."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from edge_heron.files.row import TableRow
from edge_heron_models.errors import EdgeHeronError, one_line

PARQUET = ".parquet"
_BATCH_BYTES = 8_000_000
_BATCH_ROWS = 32  # an image that many rows share is stored once, so the average can mislead


def require_pyarrow(what: object) -> None:
    try:
        import pyarrow.parquet  # noqa: F401
    except ImportError:
        raise EdgeHeronError(
            f"{what} is Parquet, which needs an extra; "
            'in your clone of edge-heron, run: pip install ".[parquet]"'
        ) from None


def stream_parquet(path: Path) -> Iterator[TableRow]:
    require_pyarrow(path)
    import pyarrow

    try:
        for number, values in enumerate(_records(path), 1):
            yield TableRow(path, number, values, "row")
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise EdgeHeronError(
            f"{path} is not a readable Parquet file ({one_line(error, 150)}); download or copy it again"
        ) from None
    finally:
        pyarrow.default_memory_pool().release_unused()  # a model is loaded next


def _records(path: Path) -> Iterator[dict[str, Any]]:
    from pyarrow import default_memory_pool, parquet

    # With no buffer size, pyarrow reads a row group's whole column at once. With one, it reads a page.
    with (
        path.open("rb") as source,
        parquet.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False) as file,
    ):
        row_bytes = path.stat().st_size // max(1, file.metadata.num_rows) + 1
        size = max(1, min(_BATCH_ROWS, _BATCH_BYTES // row_bytes))
        for batch in file.iter_batches(size, use_threads=False):
            yield from batch.to_pylist()
            default_memory_pool().release_unused()


def as_json(values: object) -> str:
    """Dates and decimals become text, and binary data is left out."""
    return json.dumps(values, ensure_ascii=False, default=lambda v: None if isinstance(v, bytes) else str(v))
