"""Which processors to use, and how much memory."""

from dataclasses import dataclass
from typing import get_args

from edge_heron.device.machine import machine_name, usable_cores
from edge_heron.device.sensors import power_mode
from edge_heron.records.model import Device, Model
from edge_heron_models.errors import EdgeHeronError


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
