"""What this device will use, and what fits on it."""

import platform
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from edge_heron.device import memory, sensors
from edge_heron.device.extras import missing_for_convert
from edge_heron.device.hardware import Hardware, hardware_for, machine_name
from edge_heron.engines.gguf_files import local_pair
from edge_heron.engines.installed import Installed, installed_bundles
from edge_heron.engines.opening import open_weights
from edge_heron.engines.packages import unpack
from edge_heron.events import Confirm, Listener, Notice, run_to_end
from edge_heron.files.paths import data_dir
from edge_heron.jobs.inventory import model_items
from edge_heron.records.decoding import DEFAULT_MAX_NEW_TOKENS
from edge_heron.records.model import Model
from edge_heron.remote.hub import downloaded_revisions
from edge_heron.runtime import planning
from edge_heron.runtime.families.frontend import open_frontend
from edge_heron.runtime.llama import kernels
from edge_heron.runtime.llama.devices import processors, require_device, unused_gpu_warning
from edge_heron.runtime.weights import Weights
from edge_heron.text.flags import as_flags
from edge_heron_models import catalogue
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.manifest import DECODER_FILE, PROBE_FILE

if TYPE_CHECKING:
    from edge_heron.runtime.self_test import Trial


_SMALL_IMAGE_TOKENS = 256


@dataclass(frozen=True)
class Fit:
    name: str
    least_bytes: int
    """For one question on a small image. A sweep measures the real figure."""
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
    models: list[Fit]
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
        models=list(_fits(allowed)),
        warnings=warnings,
    )


def _fits(allowed: planning.Allowance) -> Iterator[Fit]:
    """Of the models on this machine. A damaged one is passed over, and named when it is used."""
    for name, read in _local_models():
        with suppress(EdgeHeronError, OSError):
            weights = read()
            image_cells = (
                _SMALL_IMAGE_TOKENS
                if weights.spec is None
                else open_frontend(weights.spec, weights.folder, False, None).least_image_tokens
            )
            header = weights.header
            needs = planning.Needs(
                header.weight_bytes,
                weights.encoder_bytes,
                header.cell_bytes,
                image_cells,
                DEFAULT_MAX_NEW_TOKENS,
                weights.spec is not None,
            )
            plan = planning.fit(needs, allowed)
            yield Fit(
                name, planning.least_bytes(needs, allowed), plan is not None, bool(plan and plan.take_turns)
            )


def _local_models() -> Iterator[tuple[str, Callable[[], Weights]]]:
    """Without their checksums, which would take minutes."""

    def of_bundle(each: Installed) -> Weights:
        unchecked = Weights.of_unfinished_bundle(each.folder / DECODER_FILE, each.manifest.model)
        return replace(unchecked, manifest=each.manifest)

    def of_pair(folder: Path) -> Weights:
        pair = local_pair(folder, None)
        return Weights(pair.parts, pair.mmproj)

    for each in installed_bundles():
        yield each.name, partial(of_bundle, each)
    for item in (item for item in model_items() if item.kind == "pair" and item.path):
        yield item.name, partial(of_pair, Path(str(item.path)))
    for listed in catalogue.PAIRS:
        for held in islice(downloaded_revisions(listed.repository), 1):
            yield listed.name, partial(of_pair, held.storage / "snapshots" / held.revision)


def self_test(model: Model, on_event: Listener, confirm: Confirm | None) -> "list[Trial]":
    """Every backend that a run would try, up to the first that passes."""
    from edge_heron.runtime.model import LocalModel

    weights = open_weights(unpack(model)[0], on_event, confirm)
    if weights.folder / PROBE_FILE not in weights.checksums:
        on_event(Notice("This model has no recorded probe, so this machine's CPU is the reference"))
    with closing(LocalModel(weights, hardware_for(model))) as local:
        return run_to_end(local.self_test(), on_event)
