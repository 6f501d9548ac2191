"""What this device will use, and what fits on it."""

import platform
from contextlib import closing
from dataclasses import dataclass
from importlib.metadata import version
from importlib.util import find_spec
from typing import TYPE_CHECKING

import psutil

from edge_heron.device import memory, sensors
from edge_heron.device.extras import missing_for_convert
from edge_heron.device.hardware import Hardware, hardware_for, machine_name
from edge_heron.engines.opening import open_weights
from edge_heron.engines.packages import unpack
from edge_heron.events import Confirm, Listener, Notice, run_to_end
from edge_heron.files.paths import data_dir
from edge_heron.records.model import Model
from edge_heron.runtime import planning
from edge_heron.runtime.llama import kernels
from edge_heron.runtime.llama.devices import processors, require_device, unused_gpu_warning
from edge_heron.text.flags import as_flags
from edge_heron_models.manifest import PROBE_FILE
from edge_heron_models.precisions import QUANTIZATIONS

if TYPE_CHECKING:
    from edge_heron.runtime.self_test import Trial


@dataclass(frozen=True)
class Fit:
    quant: str
    least_bytes: int
    fits: bool
    takes_turns: bool


@dataclass(frozen=True)
class Diagnosis:
    """The field names are the keys of `doctor --json`."""

    machine: str
    versions: dict[str, str | None]
    decoder_devices: list[str]
    encoder_providers: list[str]
    gpu: bool
    kernels: str
    threads: int
    total_memory_bytes: int
    usable_memory_bytes: int
    memory_source: str
    cgroup_room_bytes: int | None
    power_mode: str | None
    energy_sensor: str | None
    temperature_c: float | None
    can_convert: bool
    data_directory: str
    heron_git_7b: list[Fit]
    warnings: list[str]


def diagnose(hardware: Hardware) -> Diagnosis:
    on_gpu, providers, runtime_version = require_device(hardware), [], None
    warnings = [warning] if (warning := unused_gpu_warning(hardware)) else []
    if find_spec("onnxruntime"):
        import onnxruntime

        from edge_heron.runtime.vision.encoder import cpu_encoder_warning

        providers = [name.removesuffix("ExecutionProvider") for name in onnxruntime.get_available_providers()]
        runtime_version = onnxruntime.__version__
        warnings += [warning] if (warning := cpu_encoder_warning(hardware)) else []
    else:
        warnings.append("onnxruntime is not installed, so bundles cannot run; see docs/install.md")
    allowed, sensor = planning.allowance(hardware), sensors.energy_sensor()
    obstacle = "the GPU decodes" if on_gpu else kernels.why_unavailable()
    return Diagnosis(
        machine=machine_name(),
        versions={name: version(name) for name in ("edge-heron", "llama-cpp-python")}
        | {"onnxruntime": runtime_version, "python": platform.python_version()},
        decoder_devices=[f"{found.name} ({found.description})" for found in processors()],
        encoder_providers=[name for name in providers if name != "Azure"],  # that one only calls a service
        gpu=on_gpu,
        kernels=f"llama.cpp's, not edge-heron's: {obstacle}"
        if obstacle
        else f"{kernels.name()} for {', '.join(kernels.tensor_types())}",
        threads=hardware.thread_count(),
        total_memory_bytes=psutil.virtual_memory().total,
        usable_memory_bytes=allowed.total_bytes,
        memory_source=as_flags(allowed.source),
        cgroup_room_bytes=memory.cgroup_room_bytes(),
        power_mode=sensors.power_mode(),
        energy_sensor=sensor.name if sensor else None,
        temperature_c=sensors.temperature_c(),
        can_convert=not missing_for_convert(),
        data_directory=str(data_dir()),
        heron_git_7b=[_fit(quant, allowed) for quant in QUANTIZATIONS],
        warnings=warnings,
    )


def _fit(quant: str, allowed: planning.Allowance) -> Fit:
    """Of Heron-GIT 7B."""
    size = round(7.01e9 * QUANTIZATIONS[quant].bits_per_weight / 8)
    needs = planning.Needs(
        size, encoder_bytes=1_231_000_000, cell_bytes=524_288, image_cells=577, answer_cells=256
    )
    plan = planning.fit(needs, allowed)
    return Fit(quant, planning.least_bytes(needs, allowed), plan is not None, bool(plan and plan.take_turns))


def self_test(model: Model, on_event: Listener, confirm: Confirm | None) -> "list[Trial]":
    """Every backend that a run would try, up to the first that passes."""
    from edge_heron.runtime.model import LocalModel

    weights = open_weights(unpack(model)[0], on_event, confirm)
    if weights.folder / PROBE_FILE not in weights.checksums:
        on_event(Notice("This model has no recorded probe, so this machine's CPU is the reference"))
    with closing(LocalModel(weights, hardware_for(model))) as local:
        return run_to_end(local.self_test(), on_event)
