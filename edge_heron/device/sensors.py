"""Power, temperature and power mode, from Linux's sysfs. What cannot be read is None, never 0."""

import re
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from edge_heron.device.memory import ROOT

_SUM_CHANNEL = "in7_label"  # the chip's own total of shunt voltages


class EnergySensor(Protocol):
    name: str

    def joules(self, seconds: float) -> float | None:
        """Since the last call, which was `seconds` ago."""


class _Rails:
    """A Jetson's INA3221, which gives millivolts and milliamps."""

    def __init__(self, rails: dict[str, Path]) -> None:
        # Where a board has VDD_IN, that is the total and the other rails are parts of it.
        self._labels = {"VDD_IN": rails["VDD_IN"]} if "VDD_IN" in rails else rails
        self.name = "+".join(sorted(self._labels))

    def joules(self, seconds: float) -> float | None:
        microwatts = 0
        for label in self._labels.values():
            channel = label.name.removeprefix("in").removesuffix("_label")
            volts, amps = (_number(label.with_name(f"{kind}{channel}_input")) for kind in ("in", "curr"))
            if volts is None or amps is None:
                return None
            microwatts += volts * amps
        return microwatts / 1e6 * seconds


class _Rapl:
    """A laptop processor's counter of microjoules, which wraps."""

    name = "CPU package (RAPL)"

    def __init__(self, folder: Path) -> None:
        self._counter, self._range = folder / "energy_uj", _number(folder / "max_energy_range_uj")
        self._last = _number(self._counter)

    def joules(self, seconds: float) -> float | None:
        last, self._last = self._last, _number(self._counter)
        if last is None or self._last is None or (self._last < last and not self._range):
            return None
        return (self._last - last + ((self._range or 0) if self._last < last else 0)) / 1e6


def energy_sensor(root: Path = ROOT) -> EnergySensor | None:
    labels = root.glob("sys/bus/i2c/drivers/ina3221/*/hwmon/hwmon*/in*_label")
    rails = {name: label for label in labels if label.name != _SUM_CHANNEL and (name := _text(label))}
    rails.pop("NC", None)
    if "VDD_GPU_SOC" in rails:  # an AGX, whose second chip measures a rail that lies behind these
        rails = {name: rails[name] for name in ("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0") if name in rails}
    if rails and (sensor := _Rails(rails)).joules(1) is not None:
        return sensor
    package = root / "sys/class/powercap/intel-rapl:0"
    return _Rapl(package) if _number(package / "energy_uj") is not None else None


def temperature_c(root: Path = ROOT) -> float | None:
    """The hottest zone. One that is offline reads -256."""
    readings: Iterable[int | None] = map(_number, root.glob("sys/devices/virtual/thermal/thermal_zone*/temp"))
    return max((value / 1000 for value in readings if value and -100_000 < value < 200_000), default=None)


def power_mode(root: Path = ROOT) -> str | None:
    with suppress(OSError, subprocess.SubprocessError):
        printed = subprocess.run(["nvpmodel", "-q"], capture_output=True, text=True, timeout=5, check=False)
        if named := re.search(r"Power Mode: *(.+)", printed.stdout):
            return named[1].strip()
    return _text(root / "sys/firmware/acpi/platform_profile")


def _text(path: Path) -> str | None:
    try:
        with path.open("rb", buffering=0) as file:  # a sleeping zone's read would block, and gives None
            return (file.read(200) or b"").decode(errors="replace").strip() or None
    except OSError:
        return None


def _number(path: Path) -> int | None:
    try:
        return int(_text(path) or "")
    except ValueError:
        return None
