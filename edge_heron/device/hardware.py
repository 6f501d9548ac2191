"""What kind of machine this is, which of its processors to use, and how much memory."""

import math
import os
import platform
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import psutil

from edge_heron.device.memory import ROOT, cgroup_folders
from edge_heron.device.sensors import power_mode
from edge_heron.records.model import Device, Model
from edge_heron_models.errors import EdgeHeronError


def is_jetson() -> bool:
    return "tegra" in platform.release()


def machine_name(root: Path = ROOT) -> str:
    with suppress(OSError):
        return (root / "proc/device-tree/model").read_text(errors="replace").strip("\0 \n")
    with suppress(OSError):
        if named := re.search(r"model name\s*: (.+)", (root / "proc/cpuinfo").read_text(errors="replace")):
            return named[1]
    return f"{platform.system()} {platform.machine()}"


def gpu_present(root: Path = ROOT) -> str | None:
    """Judged by the drivers, whatever the libraries were built for."""
    if is_jetson():
        return "a Jetson GPU"
    if (root / "dev/nvidiactl").exists() or Path(
        os.environ.get("SYSTEMROOT", root), "System32/nvcuda.dll"
    ).exists():
        return "an NVIDIA GPU"
    if (root / "dev/kfd").exists():
        return "an AMD GPU"
    return "an Apple GPU" if (platform.system(), platform.machine()) == ("Darwin", "arm64") else None


def usable_cores(root: Path = ROOT) -> int:
    """llama.cpp's threads spin on each other, so one thread too many costs far more than one too few."""
    logical = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Hyper-threads add little, except on machines so small that they are all there is.
    cores = min(logical, max(psutil.cpu_count(logical=False) or logical, 4))
    for folder in cgroup_folders("cpu", root):
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # absent, or a quota of "max"
                quota, period = map(int, " ".join((folder / name).read_text() for name in files).split())
                if quota > 0:
                    cores = min(cores, math.ceil(quota / period))
    return cores


@dataclass(frozen=True)
class Hardware:
    device: Device = "auto"
    threads: int | None = None
    max_memory: int | None = None
    """In bytes."""

    def __post_init__(self) -> None:
        if self.device not in get_args(Device):
            raise EdgeHeronError(f"unknown device {self.device!r}; choose auto, cpu or gpu")

    def thread_count(self) -> int:
        return self.threads or usable_cores()

    def conditions(self) -> str:
        """All that speed, memory and energy depend on besides the model. Caches hold this text as a key."""
        settings = {
            "power mode": power_mode(),
            "device": self.device,
            "threads": self.thread_count(),
            "max memory": self.max_memory,
        }
        return ", ".join([machine_name(), *(f"{name} {value}" for name, value in settings.items() if value)])


def hardware_for(model: Model) -> Hardware:
    return Hardware(model.device, model.threads, model.max_memory)
