"""Score a model on `tags` with and without its schema, and time the schema's mask.

    python -m perf.json_answers MODEL WORK_FOLDER

Without the schema, the model is told the fields in the same words, but is not held to them.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

from edge_heron import api
from edge_heron.benchmarks.load import load_benchmark
from edge_heron.records.decoding import Decoding
from edge_heron.runtime.json_constraint import JsonConstraint
from perf.measure import measure

ANSWER_TOKENS = 64
TIMED_PICTURES = 10


def mask_cost(model: str) -> dict[str, float]:
    """For one answer at a time, as `serve` gives them."""
    benchmark, spent = load_benchmark("tags"), [0.0]

    def timed(method: Any) -> Any:
        def call(*arguments: Any) -> None:
            start = time.perf_counter()
            method(*arguments)
            spent[0] += time.perf_counter() - start

        return call

    with (
        patch.multiple(JsonConstraint, mask=timed(JsonConstraint.mask), take=timed(JsonConstraint.take)),
        api.load(api.Model(model, tiling=False), schema=benchmark.schema) as loaded,
    ):
        questions = benchmark.questions[:TIMED_PICTURES]
        answers = [loaded.ask(benchmark.image_path(each.image), each.text) for each in questions]
    tokens = sum(answer.answer_tokens or 0 for answer in answers)
    step_ms = sum(answer.timing.decode_ms or 0 for answer in answers) / (tokens - len(answers))
    mask_ms = 1000 * spent[0] / tokens
    return {"step_ms": step_ms, "mask_ms": mask_ms, "mask_percent": 100 * mask_ms / step_ms}


def main(model: str, work: Path) -> None:
    told = Decoding(schema=load_benchmark("tags").schema).asked("{question}")
    cache = ("--db", work / "cache.db")
    for name, options in {"held": (), "told": ("--schema", "none", "--prompt", told)}.items():
        common = ("--bench", "tags", "--no-tiling", "--max-new-tokens", ANSWER_TOKENS)
        measure("run", "--model", model, "--name", name, *common, *options, *cache)
    for precision in (95, 90):
        measure("report", "--precision", precision, *cache)
    print(json.dumps(mask_cost(model), indent=2))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
