"""Choosing the table in a folder, or the files of one split in a data set."""

import glob
import re
import shlex
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from edge_heron.benchmarks.columns import ROLES, required_columns
from edge_heron.benchmarks.layouts import HERON_BENCH, RULES
from edge_heron.events import Listener, Notice
from edge_heron.files.parquet import PARQUET
from edge_heron.files.row import listed
from edge_heron.files.schemas import SCHEMA_FILE
from edge_heron.files.tables import TableReader
from edge_heron.files.workbook import WORKBOOK_SUFFIXES
from edge_heron_models.errors import EdgeHeronError

_TEXT_KINDS = ((".csv", ".tsv", ".jsonl"), (".txt",), WORKBOOK_SUFFIXES)
TABLE_SUFFIXES = (*(suffix for kind in _TEXT_KINDS for suffix in kind), ".json", PARQUET)
_RESULT_COLUMNS = {"answer_mark", "prediction"}
"""A table of results repeats the questions: `report --csv --answers` writes one, and so does VLMEvalKit."""
_SHARD = re.compile(r"(-\d+-of-\d+(-\w+)?|(?<![^/])\d+)\.parquet$")


class NoTableError(EdgeHeronError):
    """The folder may hold photos that are still to be labelled."""


def find_table(folder: Path, on_event: Listener) -> list[Path]:
    """One file, or a Parquet table's shards."""
    if (folder / HERON_BENCH.references).is_file() and not any(folder.glob("questions.*")):
        raise EdgeHeronError(f"{folder} is not a benchmark: {HERON_BENCH.questions} is missing")
    files = [
        path
        for path in sorted(folder.iterdir())
        if path.is_file() and not path.name.startswith((".", "~")) and path.name not in (RULES, SCHEMA_FILE)
        if not (path.suffix.lower() == ".txt" and "readme" in path.name.lower())
    ]
    for suffixes in _TEXT_KINDS:
        if tables := [path for path in files if path.suffix.lower() in suffixes]:
            return [_only(folder, tables, files)]
    if names := [path.relative_to(folder).as_posix() for path in parquet_files(folder)]:
        return [folder / name for name in one_split(names, str(folder), on_event)]
    if tables := [path for path in files if path.suffix.lower() == ".json"]:  # a data set's are its metadata
        return [_only(folder, tables, files)]
    if (folder / "ja").is_dir():
        raise EdgeHeronError(
            f"{folder} holds a benchmark for each language; choose one, such as {folder / 'ja'}"
        )
    workbook = any(path.suffix.lower() in (".xls", ".numbers", ".ods") for path in files)
    name = shlex.quote(str(folder))
    hint = f"edge-heron init {name} --question TEXT makes one, and so does edge-heron tui --bench {name}"
    hint = "save the workbook as .xlsx" if workbook else hint
    raise (EdgeHeronError if workbook else NoTableError)(
        f"{folder} is not a benchmark: it has no table; {hint}"
    )


def parquet_files(folder: Path) -> list[Path]:
    found = (path for depth in range(3) for path in folder.glob("*/" * depth + f"*{PARQUET}"))
    return [
        path for path in found if not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]


def _only(folder: Path, tables: list[Path], files: list[Path]) -> Path:
    """A second table of questions may be the one that the user edits, so neither is preferred."""
    table, *rivals = [path for path in tables if path.stem.lower() == "questions"] or tables
    others = (path for path in files if path != table and path.suffix.lower() in TABLE_SUFFIXES)
    rivals = rivals or [p for p in others if p.stem.lower() == table.stem.lower() or _holds_questions(p)]
    if rivals:
        raise EdgeHeronError(
            f"{folder} holds {table.name} and {rivals[0].name}; give the table itself as the benchmark, "
            "or move the other one out"
        )
    return table


def _holds_questions(path: Path) -> bool:
    reader, required = TableReader(keep_going=True), required_columns({})
    try:
        rows = (
            reader.stream(path, required) if path.suffix.lower() == PARQUET else reader.rows(path, required)
        )
        present = next((row.columns.keys() for row in rows), set[str]())
    except EdgeHeronError:
        return False
    needed = (*required, (*ROLES["reference"], *ROLES["context"]))
    return all(present & set(names) for names in needed) and not present & _RESULT_COLUMNS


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
