"""SmolVLM-256M, tiled: edge-heron beside the best use of each peer.

    python -m perf.smolvlm WORK_FOLDER LLAMA_SERVER MODEL.gguf MMPROJ.gguf

The two files come from llama.cpp's own converter; see docs/models.md. Each case is a whole process, loading
included: one question on a new image, and then the benchmark's first two images with their ten questions.
"""

import json
import sys
import timeit
from dataclasses import asdict
from pathlib import Path

from edge_heron.benchmarks.load import load_benchmark
from edge_heron_models.catalogue import DEMO_MODEL
from perf import inputs
from perf.measure import Cost, measure, measure_peer
from perf.smolvlm_peers import MAX_NEW_TOKENS

ROUNDS = {1: 2, 10: 1}  # by the number of questions; the best round counts


def main(work: Path, *server: str) -> None:
    bench = inputs.heron_bench()
    bundle = work / "bundle"
    db = work / "perf.db"
    dtype = _fastest_dtype()
    peers = {
        "transformers": ("transformers", dtype),
        "llama-server, flash attention on": ("llama-server", *server, "on"),
        "llama-server, flash attention off": ("llama-server", *server, "off"),
    }

    def run(count: int) -> Cost:
        db.unlink(missing_ok=True)
        limits = ("--limit", count, "--max-new-tokens", MAX_NEW_TOKENS)
        # With a limit, `run` would still decode all of the image's questions.
        first = ("ask", *_first_question(bench), *limits[2:])
        command = first if count == 1 else ("run", "--bench", bench, *limits, "--db", db)
        return measure(*command, "--model", bundle)

    if not bundle.exists():
        measure("convert", DEMO_MODEL, "--out", bundle, "--no-check", "--yes")
    measure("doctor", "--model", bundle)
    figures = {}
    for count, rounds in ROUNDS.items():
        costs: dict[str, list[Cost]] = {name: [] for name in ("edge-heron", *peers)}
        for _ in range(rounds):
            costs["edge-heron"].append(run(count))
            for name, (peer, *options) in peers.items():
                costs[name].append(measure_peer("perf.smolvlm_peers", peer, count, *options))
        best_s = {name: min(cost.seconds for cost in each) for name, each in costs.items()}
        peer_s = min(best_s[name] for name in peers)
        figures[f"{count} questions"] = {
            "speedup_vs_best_peer": round(peer_s / best_s["edge-heron"], 2),
            "cases": {name: list(map(asdict, each)) for name, each in costs.items()},
        }
    print(json.dumps(figures | {"transformers_dtype": dtype}, indent=2))


def _fastest_dtype() -> str:
    """By one of the encoder's products. Without its own instructions, bfloat16 is far the slower."""
    import torch

    def seconds(name: str) -> float:
        x, weight = (torch.randn(rows, 768, dtype=getattr(torch, name)) for rows in (1024, 3072))
        return min(timeit.repeat(lambda: torch.nn.functional.linear(x, weight), number=1, repeat=5))

    return min(("float32", "bfloat16"), key=seconds)


def _first_question(bench: str) -> tuple[Path, str]:
    benchmark = load_benchmark(bench)
    return benchmark.image_path(benchmark.questions[0].image), benchmark.questions[0].text


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), *sys.argv[2:])
