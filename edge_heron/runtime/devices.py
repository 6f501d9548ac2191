"""Which processors to use."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import psutil

from edge_heron.model_choice import Device
from edge_heron_models.errors import EdgeHeronError


@dataclass(frozen=True)
class Hardware:
    device: Device = "auto"
    threads: int | None = None

    def __post_init__(self) -> None:
        if self.device not in get_args(Device):
            raise EdgeHeronError(f"unknown device {self.device!r}; choose auto, cpu or gpu")

    def thread_count(self) -> int:
        return self.threads or usable_cores()


def usable_cores(cpu_max: Path = Path("/sys/fs/cgroup/cpu.max")) -> int:
    """llama.cpp's threads spin on each other, so one thread too many costs far more than one too few."""
    logical = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Hyper-threads add little, except on machines so small that they are all there is.
    cores = min(logical, max(psutil.cpu_count(logical=False) or logical, 4))
    try:
        quota, period = cpu_max.read_text().split()
        return max(1, min(cores, math.ceil(int(quota) / int(period))))
    except (OSError, ValueError):  # no cgroup, or a quota of "max"
        return cores
