"""Watching memory, energy, heat and other programs' load while a model answers."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from edge_heron.device import sensors
from edge_heron.device.hardware import machine_name
from edge_heron.device.memory import ROOT, resident_bytes
from edge_heron.records.measurements import MeterReading

_INTERVAL_S = 0.1
_SAMPLES_PER_TEMPERATURE = 10
_SHORTEST_S = 1.0  # the system counts time in ticks of 10 ms


class Meter:
    def __init__(self, root: Path = ROOT) -> None:
        self._root, self._sensor = root, sensors.energy_sensor(root)
        self._machine, self._mode = machine_name(root), sensors.power_mode(root)
        self._seconds = self._metered_s = self._joules = 0.0
        self._peak = self._samples = 0
        self._hottest: float | None = None
        self._last, self._lock = time.monotonic(), threading.Lock()
        self._waiting_since: float | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        def keep_sampling() -> None:
            while not stop.wait(_INTERVAL_S):
                self.sample()

        stop, thread = threading.Event(), threading.Thread(target=keep_sampling, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Around a listener, so that a run which is paused there counts no time and no energy."""
        self._waiting_since = time.monotonic()
        try:
            yield
        finally:
            self._waiting_since = None

    def sample(self, now: float | None = None) -> None:
        with self._lock:
            now, since = time.monotonic() if now is None else now, self._waiting_since
            seconds, self._last = now - self._last, now
            joules = self._sensor.joules(seconds) if self._sensor else None
            if since is not None and now - since > _INTERVAL_S:
                return
            self._seconds += seconds
            if joules is not None:
                self._metered_s, self._joules = self._metered_s + seconds, self._joules + joules
            self._peak = max(self._peak, resident_bytes())
            heat = None if self._samples % _SAMPLES_PER_TEMPERATURE else sensors.temperature_c(self._root)
            if heat is not None:
                self._hottest = heat if self._hottest is None else max(heat, self._hottest)
            self._samples += 1

    def reading(self, now: float | None = None) -> MeterReading:
        self.sample(now)
        # A few failed reads are filled in at the mean power. Many, or a counter at rest, give no figure.
        sound = self._sensor if self._joules > 0 and self._metered_s >= 0.9 * self._seconds else None
        return MeterReading(
            machine=self._machine,
            seconds=self._seconds,
            peak_memory_bytes=self._peak,
            joules=self._joules * self._seconds / self._metered_s if sound else None,
            energy_sensor=sound.name if sound else None,
            max_temperature_c=self._hottest,
            power_mode=self._mode,
        )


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
