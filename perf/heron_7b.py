"""Heron-GIT's real shape on the first Heron-Bench images: `run` beside a plain program.

    python -m perf.heron_7b --json

The weights are random, and are built once; 10 GB stay. See docs/performance.md.
"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
import gguf
from platformdirs import user_cache_path

from edge_heron.device.hardware import machine_name, usable_cores
from edge_heron.reports.leaderboard import report
from edge_heron.store import runs
from edge_heron.store.database import open_store
from edge_heron_models.hashing import file_sha256
from edge_heron_models.manifest import DECODER_FILE, ENCODER_FILE
from perf import inputs
from perf.limits import Rates, attention_operations, measure_rates
from perf.measure import measure, measure_module, measure_peer
from perf.random_bundle import build_bundles
from perf.workload import answer_lengths, first_questions

IMAGE_TOKENS = 577
OPTIONS = {"run": (), "overlap": ("--overlap",), "overlap_capped": ("--overlap", "--max-memory", "5.2GB")}
CASES = (*OPTIONS, "prefix_reuse")


def _from_the_cache(db: Path) -> dict[str, float]:
    with open_store(db) as store:
        (entry,) = report(store)
        made = [answer.generated for answer in runs.run_answers(store, entry.name).values()]
    assert entry.speed is not None
    return {
        "answer_tokens": sum(answer.answer_tokens or 0 for answer in made if answer),
        "prompt_tokens": sum(answer.prompt_tokens or 0 for answer in made if answer),
        **asdict(entry.speed),
    }


def first_token_limit_s(bundle: Path, prompt_tokens: float, rates: Rates) -> float:
    """The fp32 encoder and attention in float32, and the decoder's linear layers in 8 bits."""
    tensors = gguf.GGUFReader(bundle / DECODER_FILE).tensors
    tokens = IMAGE_TOKENS + prompt_tokens
    linear = 2 * tokens * sum(int(each.n_elements) for each in tensors if each.name.startswith("blk."))
    attention = attention_operations(tokens, tokens / 2, width=4096, layers=32)
    encoder = 2 * IMAGE_TOKENS * (bundle / ENCODER_FILE).stat().st_size / 4
    encoder += attention_operations(IMAGE_TOKENS, IMAGE_TOKENS, width=1024, layers=24)
    return round(rates.seconds(int8=linear, float32=attention + encoder), 2)


@click.command(help=__doc__)
@click.option("--json", "as_json", is_flag=True)
@click.option(
    "--work", type=Path, default=user_cache_path("edge-heron") / "perf-7b", help="Keeps the weights."
)
@click.option("--images", default=6, show_default=True)
@click.option("--only", type=click.Choice(CASES), multiple=True, help="Time only these.")
def main(as_json: bool, work: Path, images: int, only: tuple[str, ...]) -> None:
    # In a process of its own: on Linux, every later child would inherit this one's peak memory as its own.
    measure_module("perf.random_bundle", work)
    (old, new), bench, db = build_bundles(work), inputs.heron_bench(), work / "perf.db"
    measure("doctor", "--model", new)  # the self-test is paid once for a device, not once for a run
    cases: dict[str, dict[str, Any]] = {}
    for case in only or CASES:
        for path in (new if case in OPTIONS else old).iterdir():
            file_sha256(path)  # so that every case finds the files in the page cache
        db.unlink(missing_ok=True)
        if case in OPTIONS:
            cost = measure_module("perf.workload", new, bench, images, "--db", db, *OPTIONS[case])
        else:
            cost = measure_peer("perf.plain_heron", old, bench, images)
        cases[case] = asdict(cost) | (_from_the_cache(db) if db.exists() else {})
        click.echo(f"{case}: {cases[case]}", err=True)

    def ratio(slow: str, fast: str) -> float | None:
        return (
            round(cases[slow]["seconds"] / cases[fast]["seconds"], 2) if {slow, fast} <= set(cases) else None
        )

    first_token: dict[str, Any] = {}
    if run := cases.get("run"):
        rates = measure_rates()
        limit_s = first_token_limit_s(new, run["prompt_tokens"] / images, rates)
        first_token["first_token_vs_limit"] = round(run["first_token_s"] / limit_s, 2)
        first_token["first_token_limit_s"] = limit_s
        first_token["rates"] = asdict(rates)
    figures = {
        **first_token,
        "speedup_vs_prefix_reuse": ratio("prefix_reuse", "run"),
        "peak_rss_gb": cases.get("overlap_capped", {}).get("peak_rss_gb"),
        "capped_time_ratio": ratio("overlap_capped", "overlap"),
        "cases": cases,
        "answer_tokens": list(answer_lengths(first_questions(bench, images)).values()),
        "machine": machine_name(),
        "threads": usable_cores(),
        "weights": "random",
    }
    click.echo(
        json.dumps(figures, indent=2) if as_json else "\n".join(f"{k}: {v}" for k, v in figures.items())
    )


if __name__ == "__main__":
    main()
