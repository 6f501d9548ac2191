"""How `remove`, `list`, `show` and `rename` grow with the cache.

python -m perf.housekeeping
"""

import json
import shutil
import tempfile
import time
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


def seconds(cache: Path, *command: str) -> float:
    """In this process, so that no start-up time hides the growth. Each repeat has a fresh copy."""
    times = []
    for _ in range(1 + _REPEATS):  # the first loads the libraries
        copy = shutil.copy(cache, cache.with_name("copy.db"))
        start = time.perf_counter()
        result = CliRunner().invoke(cli, [*command, "--db", str(copy)], catch_exceptions=False)
        times.append(time.perf_counter() - start)
        if result.exit_code:
            raise SystemExit(result.output)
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
            times = {f"{count} {unit}": seconds(cache, *command) for count, cache in caches.items()}
            small, large = times.values()
            figures[command[0]] = {
                name: round(s, 3) for name, s in (times | {"ratio": large / small}).items()
            }
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
