"""A sweep as the cache keeps it, whatever later becomes of its runs. The field names are keys of its JSON."""

from dataclasses import dataclass

from edge_heron.records.measurements import Latency
from edge_heron_models.hashing import content_key


@dataclass(frozen=True)
class Entrant:
    """One model at one quantization and one image setting."""

    run: str
    """Empty where it was ruled out before it ran."""
    fingerprint: str
    """Empty once its run has been replaced or removed."""
    model: str
    quant: str
    bytes: int
    setting: str = ""
    """Its image setting in words, where that is not the default."""
    path: str | None = None
    flags: tuple[str, ...] = ()
    """What a command needs beside `path` to run it as it was measured."""
    licence: str | None = None
    mean_kl: float | None = None
    top1_agreement: float | None = None
    refusal: str | None = None
    """Why it could not be run."""
    latency: Latency | None = None
    peak_memory_bytes: int | None = None
    """This and the next three are its run's figures, under the sweep's conditions."""
    seconds_per_answer: float | None = None
    tokens_per_s: float | None = None
    joules_per_answer: float | None = None
    stamp: str | None = None
    """Changes when the weights at `path` do."""


@dataclass(frozen=True)
class SweepRecord:
    benchmark: str
    entrants: tuple[Entrant, ...]
    reference: str
    max_kl: float
    max_memory: int | None = None
    max_latency: float | None = None
    machine: str | None = None

    @property
    def key(self) -> str:
        """The same candidates under other limits are the same sweep."""
        return content_key(
            self.benchmark, sorted((e.run, e.model, e.quant, e.setting) for e in self.entrants)
        )
