"""How `run` and `sync` grow with ten times the work.

python -m perf.scaling SMALL_BUNDLE
"""

import json
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from perf import large
from perf.measure import measure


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
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main(sys.argv[1])
