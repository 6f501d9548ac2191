"""Reading a Parquet file a few rows at a time, whatever the size of its row groups."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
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


def stream_parquet(path: Path, label_names: bool = True) -> Iterator[TableRow]:
    """With `label_names`, a class label is its name in the file's own metadata, and not its number."""
    require_pyarrow(path)
    import pyarrow

    try:
        for number, values in enumerate(_records(path, label_names), 1):
            yield TableRow(path, number, values, "row")
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise EdgeHeronError(
            f"{path} is not a readable Parquet file ({one_line(error, 150)}); download or copy it again"
        ) from None
    finally:
        pyarrow.default_memory_pool().release_unused()  # a model is loaded next


def _class_names(metadata: Mapping[bytes, bytes] | None) -> dict[str, dict[int, str]]:
    """By column. Names that are themselves the numbers say nothing."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        features = json.loads((metadata or {})[b"huggingface"])["info"]["features"]
        return {
            column: dict(enumerate(each["names"]))
            for column, each in features.items()
            if isinstance(each, dict) and each.get("_type") == "ClassLabel"
            if each["names"] != [str(number) for number in range(len(each["names"]))]
        }
    return {}


def _records(path: Path, label_names: bool) -> Iterator[dict[str, Any]]:
    from pyarrow import default_memory_pool, parquet

    # With no buffer size, pyarrow reads a row group's whole column at once. With one, it reads a page.
    with (
        path.open("rb") as source,
        parquet.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False) as file,
    ):
        row_bytes = path.stat().st_size // max(1, file.metadata.num_rows) + 1
        size = max(1, min(_BATCH_ROWS, _BATCH_BYTES // row_bytes))
        classes = _class_names(file.schema_arrow.metadata) if label_names else {}
        for batch in file.iter_batches(size, use_threads=False):
            for row in batch.to_pylist():  # -1 marks a row with no label
                yield row | {name: names.get(row[name]) for name, names in classes.items() if name in row}
            default_memory_pool().release_unused()


def as_json(values: object) -> str:
    """Dates and decimals become text, and binary data is left out."""
    return json.dumps(values, ensure_ascii=False, default=lambda v: None if isinstance(v, bytes) else str(v))
