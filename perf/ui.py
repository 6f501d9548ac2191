"""What the UI costs a SmolVLM run, and how fast it answers keys while a 7B decoder reads an image.

python -m perf.ui SMOLVLM_BUNDLE BUNDLE_7B
"""

import json
import sys
import tempfile
from pathlib import Path

from perf import large
from perf.measure import measure
from perf.terminal import Terminal


def key_seconds(heron: str, bench: Path, db: Path) -> tuple[list[float], bool]:
    """Beside them, whether llama.cpp's log reached the screen."""
    with Terminal("--model", heron, "--bench", bench, "--db", db) as ui:
        ui.seconds_until("pending")
        ui.seconds_until("Reading the image 128", press="\r")
        keys = (("Benchmark", "1"), ("Reading", "2"), ("Help:", "?"))
        return [ui.seconds_until(text, key) for text, key in keys], b"llama_" in ui.output


def main(small: str, heron: str) -> None:
    times: dict[str, list[float]] = {"headless": [], "ui": []}
    with tempfile.TemporaryDirectory() as scratch:
        bench = large.write_benchmark(Path(scratch, "bench"), 30, images=True)
        for number, kind in enumerate(("headless", "ui", "ui", "headless") * 3):
            options = ("--model", small, "--bench", bench, "--no-tiling", "--max-new-tokens", 64)
            db = ("--db", Path(scratch, f"{number}.db"))
            if kind == "headless":
                times[kind].append(measure("run", *options, *db).seconds)
                continue
            with Terminal(*options, *db) as ui:
                ui.seconds_until("0 pending")
                times[kind].append(ui.seconds_until("Finished", press="\r"))
        keys, logs = key_seconds(heron, bench, db[1])
    ratio = round(sum(times["ui"]) / sum(times["headless"]), 3)
    print(json.dumps({"ui_over_headless": ratio, "seconds": times, "key_s": keys, "logs": logs}))


if __name__ == "__main__":
    main(*sys.argv[1:])
