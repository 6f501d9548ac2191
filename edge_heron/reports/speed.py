"""What a run cost its device: time, from the answers' timings, and memory and energy."""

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


@dataclass(frozen=True)
class DeviceFigures:
    """None is "not measured"."""

    machine: str
    answers: int
    """How many answers these figures cover."""
    peak_memory_bytes: int
    joules_per_answer: float | None
    energy_sensor: str | None
    max_temperature_c: float | None
    power_mode: str | None
    versions: dict[str, str]


def device_figures(sittings: list[dict[str, Any]]) -> DeviceFigures | None:
    """Over all the sittings of a run, which was perhaps resumed, or shared between devices."""
    if not sittings:
        return None

    def named(key: str) -> str | None:
        return ", ".join(sorted({sitting[key] for sitting in sittings if sitting[key]})) or None

    metered = [sitting for sitting in sittings if sitting["joules"] is not None]
    heats = [sitting["max_temperature_c"] for sitting in sittings if sitting["max_temperature_c"] is not None]
    return DeviceFigures(
        machine=named("machine") or "unknown",
        answers=sum(sitting["answers"] for sitting in sittings),
        peak_memory_bytes=max(sitting["peak_memory_bytes"] for sitting in sittings),
        joules_per_answer=sum(s["joules"] for s in metered) / sum(s["answers"] for s in metered)
        if metered
        else None,
        energy_sensor=named("energy_sensor"),
        max_temperature_c=max(heats, default=None),
        power_mode=named("power_mode"),
        versions=sittings[-1]["versions"],
    )
