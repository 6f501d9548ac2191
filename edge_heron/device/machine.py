"""What kind of machine this is."""

import math
import os
import platform
import re
from contextlib import suppress
from pathlib import Path

import psutil

from edge_heron.device.memory import ROOT, cgroup_folders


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
