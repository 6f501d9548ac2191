"""Heron-Bench scores that others have published. They stand beside ours, and are never ranked with them."""

from collections.abc import Sequence
from dataclasses import dataclass

from edge_heron.benchmarks.layouts import HERON_BENCH
from edge_heron.reports.leaderboard import RunReport

SOURCE = "the README of tosiyuki/LLaVA-JP, apparently from the Heron-Bench paper"
JUDGE = "most likely gpt-4-0125-preview, now retired"
NOTE = f"Source: {SOURCE}. Judge: {JUDGE}. Not comparable with another judge's scores."


@dataclass(frozen=True)
class Published:
    name: str
    average: float
    conv: float
    detail: float
    complex: float
    source: str = SOURCE
    judge: str = JUDGE


_SCORES = (
    Published("Heron GIT v1", 46.83, 54.20, 42.77, 43.53),
    Published("Heron BLIP v1 620k", 45.44, 41.51, 49.09, 45.72),
    Published("EvoVLM-JP-v1", 45.07, 44.42, 50.31, 40.47),
    Published("Japanese Stable VLM", 38.07, 51.23, 25.15, 37.84),
)


def published_beside(reports: Sequence[RunReport]) -> Sequence[Published]:
    on_heron_bench = any(
        entry.benchmark.lower().endswith(HERON_BENCH.name) and entry.judged for entry in reports
    )
    return _SCORES if on_heron_bench else ()
