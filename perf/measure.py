"""Time and peak memory of a command."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_rss_gb: float
    """The kernel's high-water mark, with mapped files; or more, if the process and its children were."""


def measure(*arguments: object) -> Cost:
    return measure_module("edge_heron", *arguments)


def measure_module(module: str, *arguments: object) -> Cost:
    return measure_python("-m", module, *arguments)


def measure_peer(module: str, *arguments: object) -> Cost:
    return measure_python("-m", module, *arguments, environment=peer_environment())


def peer_environment() -> dict[str, str]:
    """With OpenMP's own spin count, which is the fastest on an idle machine, in place of edge-heron's."""
    return os.environ | {"GOMP_SPINCOUNT": "300000"}


def measure_python(*arguments: object, environment: Mapping[str, str] = os.environ) -> Cost:
    start, sums, ended = time.perf_counter(), [0], threading.Event()
    environment = {**environment, "ORT_DISABLE_TELEMETRY": "1"}
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=sys.stderr, env=environment)
    root = psutil.Process(process.pid)

    def sample() -> None:
        while not ended.wait(2):  # seldom, since each look takes a core from threads that spin on each other
            with suppress(psutil.Error):  # a child ended between the two calls
                # Between fork and exec, a child repeats its parent's pages.
                children = [child for child in root.children(True) if child.cmdline() != root.cmdline()]
                sums.append(sum(member.memory_info().rss for member in (root, *children)))

    threading.Thread(target=sample, daemon=True).start()
    _, status, usage = os.wait4(process.pid, 0)
    ended.set()
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{arguments[:3]} ended with status {process.returncode}")
    peak = max(*sums, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
    return Cost(round(time.perf_counter() - start, 1), round(peak / 1e9, 2))
