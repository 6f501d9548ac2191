"""How long each pane of the UI takes to open on 10,000 answers, on a real pseudo-terminal.

python -m perf.panes [WORK_FOLDER]

Each pane is the first that is opened after a start, as soon as the status line shows. One cache holds a run
that a judge has marked. The other holds a sweep of four runs on 2,500 photos, scored field by field.
"""

import csv
import json
import random
import sys
import tempfile
from pathlib import Path

from PIL import Image

from edge_heron.records.runs import IMPORTED
from edge_heron.records.sweeps import Candidate, SweepRecord
from edge_heron.store.database import open_store
from edge_heron.store.sweeps import save_sweep
from perf import large
from perf.measure import measure
from perf.terminal import Terminal

ANSWERS, RUNS = 10_000, 4


def judged_cache(folder: Path) -> Path:
    db = large.pending_cache(folder, ANSWERS)
    with large.instant_judge() as url:
        measure("sync", "--db", db, "--base-url", url, "--judge", "gpt-4o", "--price", "0/0")
    return db


def swept_cache(folder: Path) -> Path:
    folder.mkdir()
    dice, db = random.Random(0), folder / "cache.db"
    tags = [
        {"item": f"item {dice.randrange(300)}", "price": dice.randrange(999)} for _ in range(ANSWERS // RUNS)
    ]
    for number in range(len(tags)):
        Image.new("RGB", (8, 8), (number % 256, number // 256, 0)).save(folder / f"{number}.png")
    measure("init", folder, "--question", "Read the tag.", "--fields", "item:text,price:integer")
    with (folder / "questions.csv").open("w", newline="") as file:
        rows = ([n, f"{n}.png", "Read the tag.", *tag.values()] for n, tag in enumerate(tags))
        csv.writer(file).writerows([["id", "image", "question", "item", "price"], *rows])
    answers = folder.with_name("answers.jsonl")
    for run in range(RUNS):
        given = (tag | {"price": dice.randrange(999)} if dice.random() < 0.2 else tag for tag in tags)
        answers.write_text(
            "\n".join(json.dumps({"question_id": n, "text": json.dumps(g)}) for n, g in enumerate(given))
        )
        measure("import", answers, "--bench", folder, "--name", f"run{run}", "--db", db)
    candidates = (
        Candidate(f"model{n}", "q8_0", run=f"run{n}", fingerprint=IMPORTED, bytes=1) for n in range(RUNS)
    )
    with open_store(db) as store:
        save_sweep(store, SweepRecord(folder.name, tuple(candidates), 0.05))
    return db


def seconds_to_open(db: Path, status: str, panes: dict[str, tuple[str, str]]) -> dict[str, float]:
    found = {}
    for name, (key, shown) in panes.items():
        with Terminal("--db", db) as ui:
            found["start"] = ui.seconds_until("Benchmark")
            found["status"] = ui.seconds_until(status)
            found[name] = ui.seconds_until(shown, press=key)
            print(name, found[name], file=sys.stderr)
    return found


def main(work: Path) -> None:
    judged, swept = work / "judged/cache.db", work / "swept/cache.db"
    common = {"run": ("2", "No runs yet"), "ask": ("6", "Enter asks it"), "label": ("7", "press l")}
    figures = {
        "judged": seconds_to_open(
            judged if judged.exists() else judged_cache(judged.parent),
            "10,000 judged",
            {
                "read": ("3", "of 10,000"),
                "scores": ("4", "10000/10000"),
                "sweep": ("5", "No sweep yet"),
                **common,
            },
        ),
        "swept": seconds_to_open(
            swept if swept.exists() else swept_cache(swept.parent),
            "0 judged",
            {"read": ("3", "of 2,500"), "scores": ("4", "wholly right"), "sweep": ("5", "best candidate")},
        ),
    }
    with Terminal("--db", swept, "--bench", swept.parent) as ui:
        ui.seconds_until("pending")
        figures["swept"]["label"] = ui.seconds_until("2,500 of 2,500", press="l")
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch).absolute())
