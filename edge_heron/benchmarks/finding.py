"""Choosing the table in a folder, or the files of one split in a data set."""

import glob
import re
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from edge_heron.benchmarks.layouts import HERON_BENCH
from edge_heron.benchmarks.rules import RULES
from edge_heron.events import Listener, Notice
from edge_heron.files.parquet import PARQUET
from edge_heron.files.row import listed
from edge_heron.files.workbook import WORKBOOK_SUFFIXES
from edge_heron_models.errors import EdgeHeronError

# The first kind that a folder has counts, so that a workbook may stay beside the CSV saved from it.
_TEXT_KINDS = ((".csv", ".tsv", ".jsonl"), (".txt",), WORKBOOK_SUFFIXES)
_SHARD = re.compile(r"(-\d+-of-\d+(-\w+)?|(?<![^/])\d+)\.parquet$")


def find_table(folder: Path, on_event: Listener) -> list[Path]:
    """One file, or a Parquet table's shards."""
    if (folder / HERON_BENCH.references).is_file() and not any(folder.glob("questions.*")):
        raise EdgeHeronError(f"{folder} is not a benchmark: {HERON_BENCH.questions} is missing")
    files = [
        path
        for path in sorted(folder.iterdir())
        if path.is_file() and not path.name.startswith((".", "~")) and path.name != RULES
        if not (path.suffix.lower() == ".txt" and "readme" in path.name.lower())
    ]
    for suffixes in _TEXT_KINDS:
        if tables := [path for path in files if path.suffix.lower() in suffixes]:
            return [_only(folder, tables)]
    shards = [
        path.relative_to(folder) for depth in range(3) for path in folder.glob("*/" * depth + f"*{PARQUET}")
    ]
    if names := [path.as_posix() for path in shards if not any(part.startswith(".") for part in path.parts)]:
        return [folder / name for name in one_split(names, str(folder), on_event)]
    if tables := [path for path in files if path.suffix.lower() == ".json"]:  # a data set's are its metadata
        return [_only(folder, tables)]
    if (folder / "ja").is_dir():
        raise EdgeHeronError(
            f"{folder} holds a benchmark for each language; choose one, such as {folder / 'ja'}"
        )
    workbook = any(path.suffix.lower() in (".xls", ".numbers", ".ods") for path in files)
    hint = "save the workbook as .xlsx" if workbook else "edge-heron init makes one"
    raise EdgeHeronError(f"{folder} is not a benchmark: it has no table; {hint}")


def _only(folder: Path, tables: list[Path]) -> Path:
    tables = [path for path in tables if path.stem.lower() == "questions"] or tables
    if len(tables) > 1:
        raise EdgeHeronError(
            f"{folder} holds {tables[0].name} and {tables[1].name}; give the table itself as the benchmark"
        )
    return tables[0]


def matching_shards(pattern: Path) -> list[Path]:
    found = glob.glob(str(pattern)) if "*" in str(pattern) else []  # noqa: PTH207 (which takes no whole path)
    return sorted(Path(name) for name in found if name.endswith(PARQUET))


def one_split(names: Collection[str], place: str, on_event: Listener) -> list[str]:
    """The shards of the only table, or else of the only test or validation split."""
    splits: dict[str, list[str]] = {}
    for name in sorted(names):
        splits.setdefault(_SHARD.sub(f"*{PARQUET}", name), []).append(name)
    chosen = list(splits)
    for wanted in ("test", "val"):
        if found := [
            s for s in splits if any(part.startswith(wanted) for part in PurePosixPath(s).parts[-2:])
        ]:
            chosen = found
            break
    if len(chosen) > 1:
        raise EdgeHeronError(
            f"{place} holds several tables ({listed(chosen, 4)}); choose one, such as '{place}/{chosen[0]}'"
        )
    if len(splits) > 1:
        on_event(
            Notice(f"{place}: read {chosen[0]}, and ignored {listed(s for s in splits if s not in chosen)}")
        )
    return splits[chosen[0]]
