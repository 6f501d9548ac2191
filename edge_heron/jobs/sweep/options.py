"""What a sweep is asked to try, and the limits that its choice must keep."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path

from edge_heron.jobs.run import RunOptions
from edge_heron.records.decoding import Decoding
from edge_heron.records.model import Model
from edge_heron.records.sweeps import Preference
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.precisions import AUTO_VISION, DEFAULT_MAX_KL, QUANTIZATIONS


@dataclass(frozen=True)
class SweepOptions:
    quants: tuple[str, ...] | None = None
    """None tries the usual ones on a checkpoint, and takes a bundle or a GGUF model as it is."""
    visions: tuple[str, ...] = (AUTO_VISION,)
    tilings: tuple[bool, ...] = (True,)
    image_tokens: tuple[int | None, ...] = (None,)
    prompts: tuple[str | None, ...] = (None,)
    """None is the prompt in `run`, which is usually the bare question."""
    out: Path | None = None
    model: Model = field(default_factory=Model)
    """The device, threads and memory of every run, and a GGUF model's mmproj. Its name is not used."""
    run: RunOptions = field(default_factory=RunOptions)
    max_kl: float = DEFAULT_MAX_KL
    max_latency: float | None = None
    min_score: float | None = None
    prefer: Preference | None = None
    calibrate: str | None = None
    """A benchmark to gather an importance matrix on."""

    def __post_init__(self) -> None:
        if self.quants is not None and not (self.quants and set(self.quants) <= set(QUANTIZATIONS)):
            raise EdgeHeronError(f"`quant` takes a list of {', '.join(QUANTIZATIONS)}")
        if not 0 <= self.max_kl < math.inf:
            raise EdgeHeronError("`max_kl` must be a number, 0 or more")
        if self.max_latency is not None and not 0 < self.max_latency < math.inf:
            raise EdgeHeronError("`max_latency` must be a number of seconds, above 0")
        if self.min_score is not None and not 0 <= self.min_score <= 100:
            raise EdgeHeronError("`min_score` must be a score from 0 to 100")
        for prompt in self.prompts:
            self.decoding_for(prompt)

    def decoding_for(self, prompt: str | None) -> Decoding:
        return replace(self.run.decoding, prompt=prompt or self.run.decoding.prompt)
