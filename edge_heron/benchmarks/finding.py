"""Choosing the table in a folder."""

from pathlib import Path

from edge_heron.benchmarks.layouts import HERON_BENCH
from edge_heron.benchmarks.rules import RULES
from edge_heron.files.workbook import WORKBOOK_SUFFIXES
from edge_heron_models.errors import EdgeHeronError


def find_table(folder: Path) -> Path:
    if (folder / HERON_BENCH.references).is_file() and not any(folder.glob("questions.*")):
        raise EdgeHeronError(f"{folder} is not a benchmark: {HERON_BENCH.questions} is missing")
    files = sorted(
        path for path in folder.iterdir() if path.is_file() and not path.name.startswith((".", "~"))
    )
    tables = [path for path in files if path.suffix.lower() in (".csv", ".tsv", ".jsonl")]
    tables = tables or [path for path in files if path.suffix.lower() in WORKBOOK_SUFFIXES]
    tables = tables or [path for path in files if path.suffix.lower() == ".json" and path.name != RULES]
    tables = tables or [
        path for path in files if path.suffix.lower() == ".txt" and "readme" not in path.name.lower()
    ]
    tables = [path for path in tables if path.stem.lower() == "questions"] or tables
    if len(tables) > 1:
        raise EdgeHeronError(
            f"{folder} holds {tables[0].name} and {tables[1].name}; give the table itself as the benchmark"
        )
    if tables:
        return tables[0]
    if (folder / "ja").is_dir():
        raise EdgeHeronError(
            f"{folder} holds a benchmark for each language; choose one, such as {folder / 'ja'}"
        )
    workbook = any(path.suffix.lower() in (".xls", ".numbers", ".ods") for path in files)
    hint = "save the workbook as .xlsx" if workbook else "edge-heron init makes one"
    raise EdgeHeronError(f"{folder} is not a benchmark: it has no table; {hint}")
