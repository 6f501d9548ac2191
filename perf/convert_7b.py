"""Convert random weights of Heron-GIT's real shape, and answer one image's five questions.

    python -m perf.convert_7b CONFIG_JSON TOKENIZER_MODEL BENCH WORK_FOLDER

The work folder needs 35 GB. The checkpoint stays there for the next time.
"""

import json
import sys
from dataclasses import asdict
from pathlib import Path

from edge_heron.exchange.exporting import export_answers
from edge_heron.store.database import open_store
from perf.measure import measure
from perf.random_heron import write_checkpoint

ANSWER_TOKENS = 42  # Heron-GIT's mean on Heron-Bench; random weights would never stop by themselves


def main(config: Path, tokenizer: Path, bench: Path, work: Path) -> None:
    checkpoint, bundle, cache = work / "checkpoint", work / "bundle", work / "cache.db"
    if not checkpoint.exists():
        write_checkpoint(json.loads(config.read_text()), tokenizer, checkpoint)
    cache.unlink(missing_ok=True)
    converting = measure("convert", checkpoint, "--out", bundle, "--force")
    limits = ("--limit", 5, "--max-new-tokens", ANSWER_TOKENS)
    running = measure("run", "--model", bundle, "--bench", bench, "--name", "7b", *limits, "--db", cache)
    with open_store(cache) as store:
        answers = [row["metadata"] for row in export_answers(store, "7b")]
    figures = {
        "convert": asdict(converting),
        "check": json.loads((bundle / "manifest.json").read_text())["check"],
        "bundle_gb": round(sum(path.stat().st_size for path in bundle.iterdir()) / 1e9, 2),
        "run": asdict(running),
        "answer_tokens": [answer["answer_tokens"] for answer in answers],
        "timing": answers[-1]["timing"],
    }
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
