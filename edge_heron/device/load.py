"""How much of the processor other programs take while something is timed."""

import os
import time

import psutil

_SHORTEST_S = 1.0  # the system counts time in ticks of 10 ms


class OthersLoad:
    def __init__(self) -> None:
        everywhere = range(len(psutil.cpu_times(percpu=True)))
        self._cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else everywhere
        self._start, self._before_s = time.monotonic(), self._others_s()

    def share(self) -> float:
        """Of this process's cores, since this was made. A virtual machine's neighbours count too."""
        seconds = max(time.monotonic() - self._start, _SHORTEST_S)
        return (self._others_s() - self._before_s) / seconds / len(self._cores)

    def _others_s(self) -> float:
        times = [each for core, each in enumerate(psutil.cpu_times(percpu=True)) if core in self._cores]
        busy = sum(getattr(each, name, 0.0) for each in times for name in ("user", "nice", "system", "steal"))
        return float(busy) - time.process_time()
