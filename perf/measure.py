"""Time and peak memory of a command."""

import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_rss_gb: float
    """The process and its children together, mapped files included, sampled 20 times a second."""


def measure(*arguments: object) -> Cost:
    return measure_module("edge_heron", *arguments)


def measure_module(module: str, *arguments: object) -> Cost:
    start, peak = time.perf_counter(), 0
    process = subprocess.Popen([sys.executable, "-m", module, *map(str, arguments)], stdout=sys.stderr)
    root = psutil.Process(process.pid)
    while process.poll() is None:
        with suppress(psutil.Error):  # a child ended between the two calls
            family = [root, *root.children(recursive=True)]
            # Between fork and exec, a child repeats its parent's pages.
            own = [member for member in family if member is root or member.cmdline() != root.cmdline()]
            peak = max(peak, sum(member.memory_info().rss for member in own))
        time.sleep(0.05)
    if process.returncode:
        raise SystemExit(f"{module} {arguments[0]} ended with status {process.returncode}")
    return Cost(round(time.perf_counter() - start, 1), round(peak / 1e9, 2))
