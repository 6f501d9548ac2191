"""A run or a sweep as the user chose it, in a form that can be remembered and started again."""

from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from edge_heron.jobs.run import RunOptions
from edge_heron.jobs.sweep.options import SweepOptions
from edge_heron.records.decoding import Decoding
from edge_heron.records.model import Model
from edge_heron.records.sweeps import Preference


class SweepChoices(BaseModel, frozen=True):
    quants: tuple[str, ...] | None = None
    tilings: tuple[bool, ...] = (True,)
    image_tokens: tuple[int | None, ...] = (None,)
    prompts: tuple[str | None, ...] = (None,)
    min_score: float | None = None
    max_memory: int | None = None
    max_latency: float | None = None
    prefer: Preference | None = None


class Task(BaseModel, frozen=True):
    models: list[str]
    bench: str
    limit: int | None = None
    settings: dict[str, Any] = {}
    tiling: bool = True
    quant: str | None = None
    """The precision that a run's checkpoint was converted at."""
    sweep: SweepChoices | None = None

    def sweep_options(self, device: Model) -> SweepOptions:
        assert self.sweep is not None
        return SweepOptions(
            **self.sweep.model_dump(exclude={"max_memory"}),
            model=replace(device, max_memory=self.sweep.max_memory, tiling=True),
            run=RunOptions(limit=self.limit, decoding=Decoding(**self.settings)),
        )
