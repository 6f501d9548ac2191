"""What a run cost its device: time, from the answers' timings, and memory and energy."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median

from edge_heron.records.answers import Answer
from edge_heron.records.measurements import DeviceMeasurement


@dataclass(frozen=True)
class Speed:
    first_token_s: float
    """The median wait for a new image: encoding it, and reading it with its questions."""
    tokens_per_s: float | None
    """While decoding, over all the answers of a batch together."""
    seconds_per_answer: float


def run_speed(answers: Iterable[Answer]) -> Speed | None:
    """The one definition of these figures. None where no answer was timed here, as for a served model."""
    batches: dict[tuple[float, float], list[float]] = {}
    tokens = 0
    for answer in answers:
        timing = answer.timing
        if timing.encode_ms is not None and timing.prefill_ms is not None and timing.decode_ms is not None:
            # Answers that were decoded together carry the very same two figures.
            batches.setdefault((timing.encode_ms, timing.prefill_ms), []).append(timing.decode_ms)
            tokens += (answer.answer_tokens or 1) - 1  # prefill gives the first
    if not batches:
        return None
    decode_s = sum(map(max, batches.values())) / 1000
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


def device_figures(measurements: list[DeviceMeasurement]) -> DeviceFigures | None:
    """Over all the measurements of a run, which was perhaps resumed, or shared between devices."""
    if not measurements:
        return None
    metered = [each for each in measurements if each.joules is not None]
    joules = sum(each.joules or 0 for each in metered)
    heats = [each.max_temperature_c for each in measurements if each.max_temperature_c is not None]
    return DeviceFigures(
        machine=_listed(each.machine for each in measurements) or "unknown",
        answers=sum(each.answers for each in measurements),
        peak_memory_bytes=max(each.peak_memory_bytes for each in measurements),
        joules_per_answer=joules / sum(each.answers for each in metered) if metered else None,
        energy_sensor=_listed(each.energy_sensor for each in measurements),
        max_temperature_c=max(heats, default=None),
        power_mode=_listed(each.power_mode for each in measurements),
        versions=measurements[-1].versions,
    )


def _listed(names: Iterable[str | None]) -> str | None:
    return ", ".join(sorted(set(filter(None, names)))) or None
