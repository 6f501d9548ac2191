"""What the installer can find out about this machine before anything is installed."""

import os
import platform
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

_ARCHITECTURES = {"amd64": "x86_64", "arm64": "aarch64"}


@dataclass(frozen=True)
class Host:
    system: str
    """Linux, Darwin or Windows."""
    architecture: str
    python: tuple[int, int]
    jetson: bool = False
    macos: int | None = None
    """The major version."""
    cpu_features: frozenset[str] = frozenset()
    """As Linux lists them; empty elsewhere."""
    nvcc: str | None = None
    cuda: tuple[int, int] | None = None


def inspect_host() -> Host:
    machine, macos = platform.machine().lower(), platform.mac_ver()[0]
    # JetPack and NVIDIA's Linux packages leave it off the PATH.
    nvcc = shutil.which(os.environ.get("CUDACXX") or "nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
    return Host(
        system=platform.system(),
        architecture=_ARCHITECTURES.get(machine, machine),
        python=sys.version_info[:2],
        jetson="tegra" in platform.release(),
        macos=int(macos.partition(".")[0]) if macos else None,
        cpu_features=_cpu_features(),
        nvcc=nvcc,
        cuda=_cuda_version(nvcc) if nvcc else None,
    )


def _cpu_features() -> frozenset[str]:
    path = Path("/proc/cpuinfo")
    text = path.read_text(errors="replace") if path.exists() else ""
    found = re.search(r"^(?:flags|Features)\s*:(.*)", text, re.MULTILINE)
    return frozenset(found[1].split() if found else ())


def _cuda_version(nvcc: str) -> tuple[int, int] | None:
    banner = subprocess.run([nvcc, "--version"], capture_output=True, text=True, check=False).stdout
    found = re.search(r"release (\d+)\.(\d+)", banner)
    return (int(found[1]), int(found[2])) if found else None
