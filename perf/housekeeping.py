"""How `remove`, `list`, `show` and `rename` grow with the cache.

python -m perf.housekeeping
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

from click.testing import CliRunner

from edge_heron.benchmarks.load import load_benchmark
from edge_heron.cli.main import cli
from edge_heron.exchange.importing import Reviews, read_import, store_import
from edge_heron.store.database import open_store

_REPEATS = 5


def write_cache(folder: Path, runs: int, answers: int) -> Path:
    """Imported runs that share no answer, each answer with a verdict."""

    def write(name: str, rows: list[dict[str, object]]) -> Path:
        (folder / name).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
        return folder / name

    folder.mkdir()
    ids = range(answers)
    rows: list[dict[str, object]] = [
        {"id": n, "image": f"{n}.png", "question": f"質問 {n}", "context": "店", "reference": "赤"}
        for n in ids
    ]
    benchmark = load_benchmark(write("questions.jsonl", rows), images=False)
    reviews = Reviews(write("reviews", [{"question_id": n, "tuple": [8, 6]} for n in ids]), "judge")
    with open_store(folder / "cache.db") as store:
        for run in range(runs):
            given = write("answers", [{"question_id": n, "text": f"{run} {n} " + "答え" * 50} for n in ids])
            store_import(store, read_import(given, benchmark, f"run{run}", reviews))
    return folder / "cache.db"


def whole_command(arguments: list[str]) -> None:
    subprocess.run([sys.executable, "-m", "edge_heron", *arguments], check=True, capture_output=True)


def without_start_up(arguments: list[str]) -> None:
    result = CliRunner().invoke(cli, arguments, catch_exceptions=False)
    if result.exit_code:
        raise SystemExit(result.output)


def seconds(cache: Path, command: Sequence[str], call: Callable[[list[str]], None]) -> float:
    """The median. Each repeat has a fresh copy, which is on the disk before the clock starts."""
    times = []
    for _ in range(1 + _REPEATS):  # the first loads the libraries
        copy = shutil.copy(cache, cache.with_name("copy.db"))
        os.sync()
        start = time.perf_counter()
        call([*command, "--db", str(copy)])
        times.append(time.perf_counter() - start)
    return median(times[1:])


def main() -> None:
    figures = {}
    with tempfile.TemporaryDirectory() as scratch:
        by_answers = {n: write_cache(Path(scratch, f"answers{n}"), 1, n) for n in (5000, 50_000)}
        by_runs = {n: write_cache(Path(scratch, f"runs{n}"), n, 100) for n in (20, 200)}
        for caches, unit, command in (
            (by_answers, "answers", ("remove", "run0", "--yes")),
            (by_runs, "runs", ("list", "runs")),
            (by_runs, "runs", ("show", "run0")),
            (by_runs, "runs", ("rename", "run0", "other")),
        ):
            for call in (whole_command, without_start_up):
                times = {f"{count} {unit}": seconds(cache, command, call) for count, cache in caches.items()}
                small, large = times.values()
                times["ratio"] = large / small
                figures[f"{command[0]}, {call.__name__}"] = {name: round(s, 2) for name, s in times.items()}
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
