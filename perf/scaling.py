"""How `run` and `sync` grow with ten times the work, and how fast the UI opens the larger cache.

python -m perf.scaling SMALL_BUNDLE
"""

import json
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path
from statistics import median

from perf import large
from perf.measure import measure
from perf.terminal import Terminal


def main(bundle: str) -> None:
    figures: dict[str, object] = {}
    with tempfile.TemporaryDirectory() as scratch, large.instant_judge() as url:
        for count in (103, 1030):
            bench = large.write_benchmark(Path(scratch, f"run{count}"), count, images=True)
            options = ("--bench", bench, "--max-new-tokens", 16, "--db", bench / "cache.db")
            figures[f"run {count}"] = asdict(measure("run", "--model", bundle, *options))
        for count in (1000, 10_000):
            db = large.pending_cache(Path(scratch, f"sync{count}"), count)
            figures[f"sync {count}"] = asdict(
                measure("sync", "--judge", "any", "--base-url", url, "--db", db)
            )
        starts = [open_ui(db) for _ in range(5)]
        figures["ui_median_s"] = {step: median(start[step] for start in starts) for step in starts[0]}
    print(json.dumps(figures, indent=2))


def open_ui(db: Path) -> dict[str, float]:
    with Terminal("--db", db) as ui:
        return {
            "start": ui.seconds_until("10,000 judged"),
            "read": ui.seconds_until("10,000 questions", press="3"),
            "scores": ui.seconds_until("75.00", press="4"),
        }


if __name__ == "__main__":
    main(sys.argv[1])
