"""How much memory this process can really have."""

import ctypes
import gc
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

ROOT = Path("/")
_M_MMAP_THRESHOLD = -3  # from malloc.h
_LARGE_BLOCK_BYTES = 2**20


def resident_bytes() -> int:
    """Mapped weights included."""
    return int(psutil.Process().memory_info().rss)


def available_bytes(root: Path = ROOT) -> int:
    """What can be had without swapping. On a Jetson the GPU takes from the same pool."""
    room = cgroup_room_bytes(root)
    available = int(psutil.virtual_memory().available)
    return available if room is None else min(available, room)


def cgroup_room_bytes(root: Path = ROOT) -> int | None:
    """What is left under the tightest limit of a container, a Slurm job or a systemd unit."""
    rooms = []
    for folder in cgroup_folders("memory", root):
        for limit_file, anonymous in (("memory.max", "anon"), ("memory.limit_in_bytes", "total_rss")):
            try:
                limit = int((folder / limit_file).read_text())
                counts = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
            except (OSError, ValueError):  # absent, or "max"
                continue
            # Cached files are charged to the group too, but give way.
            rooms.append(max(0, limit - int(counts.get(anonymous, 0)) - int(counts.get("shmem", 0))))
    return min((room for room in rooms if room < 2**60), default=None)


def cgroup_folders(controller: str, root: Path = ROOT) -> Iterator[Path]:
    """This process's group and those above it, in version 2 or 1."""
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, place = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(place.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controllers / level for level in (group, *group.parents))


def return_large_blocks() -> None:
    """For a long-lived process: from now on, a large block goes back to the system when it is freed.

    Left to itself, glibc comes to keep up to 64 MB for each thread, which `malloc_trim` does not reach.
    """
    if sys.platform == "linux" and (tune := getattr(ctypes.CDLL(None), "mallopt", None)):
        tune(_M_MMAP_THRESHOLD, _LARGE_BLOCK_BYTES)


def release_memory() -> None:
    gc.collect()
    # glibc keeps freed tensors for reuse, and they would count against the next stage's peak.
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
