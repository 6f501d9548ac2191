"""Figures about a run that belong to no one answer. The field names are keys of the stored JSON."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MeterReading:
    machine: str
    seconds: float
    peak_memory_bytes: int
    """Resident in this process, so without a discrete GPU's own memory."""
    joules: float | None
    energy_sensor: str | None
    max_temperature_c: float | None
    power_mode: str | None


@dataclass(frozen=True)
class DeviceMeasurement(MeterReading):
    """Of one process's work on a run. A run that was resumed or sharded has several."""

    answers: int
    versions: dict[str, str]
    conditions: str | None = None
    """The machine and the settings. None where a release did not record them."""


@dataclass(frozen=True)
class Latency:
    """What an application sees: one question on a new image, alone, with the model loaded."""

    answer_s: float
    answer_p95_s: float
    first_token_s: float
    first_token_p95_s: float
    cold_start_s: float
    """From opening the model to the end of its first answer."""
    samples: int
    conditions: str
    """The machine and its settings. Under others it is measured again."""
    peak_memory_bytes: int
    unsteady: str | None = None
    """Why these timings are in doubt."""
    noise_s: float | None = None
    """By how much `answer_s` could differ in another try."""


@dataclass(frozen=True)
class Drift:
    """How far a quantization's predictions lie from the reference's, and the sweep that measured it."""

    mean_kl: float
    top1_agreement: float
    tokens: int
    reference: str
    max_kl: float
    max_memory: int | None
    sweep: str
    refusal: str | None
    """Why it could not be run."""
