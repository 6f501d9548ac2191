"""A run's speed, from the timings stored with its answers."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median
from typing import Any


@dataclass(frozen=True)
class Speed:
    first_token_s: float
    """The median wait for a new image: encoding it, and reading it with its questions."""
    tokens_per_s: float | None
    """While decoding, over all the answers of a batch together."""
    seconds_per_answer: float


def run_speed(answers: Iterable[dict[str, Any]]) -> Speed | None:
    """`answers` are stored details. None where none was timed here, as for imported or served ones."""
    batches: dict[tuple[float, float], list[dict[str, Any]]] = {}
    for details in answers:
        timing = details.get("timing") or {}
        if timing.get("decode_ms") is not None:
            # Answers that were decoded together carry the very same two figures.
            batches.setdefault((timing["encode_ms"], timing["prefill_ms"]), []).append(details)
    if not batches:
        return None
    decode_s = sum(max(a["timing"]["decode_ms"] for a in batch) for batch in batches.values()) / 1000
    tokens = sum(
        a["answer_tokens"] - 1 for batch in batches.values() for a in batch
    )  # prefill gives the first
    waits_s = [sum(key) / 1000 for key in batches]
    count = sum(map(len, batches.values()))
    return Speed(median(waits_s), tokens / decode_s if tokens else None, (sum(waits_s) + decode_s) / count)
