"""Heron-GIT's real shape on the first two Heron-Bench images: `run` beside what a user would write.

    python -m perf.heron_7b --json

The weights are random, and are built once, with 35 GB of disk; 5.5 GB stay. See docs/performance.md.
"""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import click
from platformdirs import user_cache_path

from edge_heron.device.machine import machine_name, usable_cores
from edge_heron_models.hashing import file_sha256
from perf import inputs
from perf.measure import measure, measure_module
from perf.workload import answer_lengths, first_questions

CAP = "5.2GB"
CASES = ("one_at_a_time", "prefix_reuse", "run", "run_capped")


def build_bundle(work: Path) -> Path:
    bundle, checkpoint = work / "bundle", work / "checkpoint"
    if not bundle.exists():
        if not (checkpoint / "model.safetensors.index.json").exists():
            shutil.rmtree(checkpoint, ignore_errors=True)
            measure_module("perf.random_heron", inputs.tokenizer(), checkpoint)
        measure("convert", checkpoint, "--out", bundle, "--no-check")
        shutil.rmtree(checkpoint)
    return bundle


@click.command(help=__doc__)
@click.option("--json", "as_json", is_flag=True)
@click.option(
    "--work", type=Path, default=user_cache_path("edge-heron") / "perf-7b", help="Keeps the weights."
)
@click.option("--only", type=click.Choice(CASES), multiple=True, help="Time only these.")
def main(as_json: bool, work: Path, only: tuple[str, ...]) -> None:
    bundle, bench = build_bundle(work), inputs.heron_bench()
    lengths = answer_lengths(first_questions(bench))
    costs = {}
    for case in only or CASES:
        for path in bundle.iterdir():
            file_sha256(path)  # so that every case finds the files in the page cache
        if case.startswith("run"):
            (work / "perf.db").unlink(missing_ok=True)
            cap = ("--max-memory", CAP) if case == "run_capped" else ()
            costs[case] = measure_module("perf.workload", bundle, bench, "--db", work / "perf.db", *cap)
        else:
            costs[case] = measure_module("perf.plain_heron", bundle, bench, case)

    def ratio(slow: str, fast: str) -> float | None:
        return round(costs[slow].seconds / costs[fast].seconds, 2) if {slow, fast} <= set(costs) else None

    figures = {
        "speedup_vs_one_at_a_time": ratio("one_at_a_time", "run"),
        "speedup_vs_prefix_reuse": ratio("prefix_reuse", "run"),
        "peak_rss_gb": costs["run_capped"].peak_rss_gb if "run_capped" in costs else None,
        "capped_time_ratio": ratio("run_capped", "run"),
        "cases": {case: asdict(cost) for case, cost in costs.items()},
        "answer_tokens": list(lengths.values()),
        "machine": machine_name(),
        "threads": usable_cores(),
        "weights": "random",
    }
    click.echo(
        json.dumps(figures, indent=2) if as_json else "\n".join(f"{k}: {v}" for k, v in figures.items())
    )


if __name__ == "__main__":
    main()
