"""Opening a model's encoder and decoder on the fastest backend that its probe shows to be right here."""

import json
from collections.abc import Callable, Generator, Mapping
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import llama_cpp

from edge_heron.device.hardware import Hardware, gpu_present, machine_name
from edge_heron.device.sensors import power_mode
from edge_heron.events import Event, Notice, Progress
from edge_heron.files.paths import data_dir
from edge_heron.runtime.llama import kernels
from edge_heron.runtime.llama.decoder import FASTEST, PLAINEST, Decoder, Mode
from edge_heron.runtime.llama.devices import processors, require_device
from edge_heron.runtime.llama.graph import Observer
from edge_heron.runtime.probe import Probe, load_probe, record_encoder_probe, record_text_probe
from edge_heron.runtime.vision.mtmd import Projector
from edge_heron.runtime.weights import Weights
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key
from edge_heron_models.manifest import PROBE_FILE

if TYPE_CHECKING:
    from edge_heron.runtime.vision.encoder import Encoder

Part = TypeVar("Part", bound="Encoder | Projector | Decoder")


@dataclass(frozen=True)
class Trial:
    """The keys of each entry under `self_test` in `doctor --json`."""

    part: str
    way: str
    passed: bool
    error: float | None
    limit: float
    fault: str | None = None
    """Why it could not be tried."""
    backend: str | None = None
    """Where the work ran, if it passed."""
    tile_ms: float | None = None
    """How long the encoder took, where there were several providers to choose from."""

    def __str__(self) -> str:
        if self.fault:
            return f"The {self.part} {self.way} failed: {self.fault}"
        found = "not finite" if self.error is None else f"{self.error:.1%} off"
        verdict = "passed" if self.passed else "failed"
        timing = "" if self.tile_ms is None else f"; a tile takes {self.tile_ms:,.0f} ms on {self.backend}"
        return f"The {self.part} {self.way} {verdict}: {found}, {self.limit:.1%} allowed{timing}"


class SelfTest:
    """A pass is remembered for each part's weights, device and library build. A failure is found again."""

    def __init__(
        self, weights: Weights, hardware: Hardware, for_measuring: bool, observer: Observer | None
    ) -> None:
        self._weights = weights
        self._hardware = hardware
        self._for_measuring = for_measuring
        self._observer = observer
        self._has_probe = weights.folder / PROBE_FILE in weights.checksums
        self.repeat = False
        """Test whatever is remembered, and even where the CPU would only be held to itself."""
        self.trials: dict[tuple[str, str], Trial] = {}

    def decoder(self, max_cells: int) -> Generator[Event, None, Decoder]:
        weights, hardware = self._weights, self._hardware
        opener = partial(
            Decoder,
            weights.decoder[0],
            weights.xpos,
            keep_mapped=self._for_measuring,
            max_cells=max_cells,
            observer=self._observer,
            few_logits=not self._for_measuring,
        )
        if self._observer or not weights.fingerprint:  # calibrating and converting take the CPU as it is
            return opener(hardware)
        devices = {"the GPU": hardware} if require_device(hardware) else {}
        if hardware.device != "gpu":
            devices["the CPU"] = replace(hardware, device="cpu")
        backends: dict[str, Callable[[], Decoder]] = {}
        for name, device in devices.items():
            has_kernels = device.device == "cpu" and kernels.why_unavailable() is None
            if has_kernels and weights.header.main_type in kernels.tensor_types():
                backends[f"on {name} with {kernels.name()} kernels"] = partial(opener, device, mode=FASTEST)
            backends[f"on {name}"] = partial(opener, device, mode=Mode(own_kernels=False))
            if weights.xpos and weights.xpos.in_graph:
                backends[f"on {name}, node by node"] = partial(opener, device, mode=PLAINEST)
        probe = self._probe(partial(record_text_probe, weights))
        return (yield from self._first_right("decoder", backends, _llama_build(), probe))

    def mmproj(self, decoder: Decoder, max_image_tokens: int | None) -> Generator[Event, None, Projector]:
        path = self._weights.encoder
        assert path is not None
        threads = self._hardware.thread_count()
        on_gpu = partial(Projector, path, decoder, self._weights.resizing, True, threads, max_image_tokens)
        on_cpu = partial(Projector, path, decoder, self._weights.resizing, False, threads, max_image_tokens)
        backends = {"on the GPU": on_gpu} if decoder.on_gpu else {}
        if kernels.why_unavailable() is None:
            backends[f"on the CPU with {kernels.name()} kernels"] = partial(on_cpu, own_kernels=True)
        backends["on the CPU"] = on_cpu
        is_converting = not (self._weights.fingerprint or decoder.on_gpu)  # its check is a stricter test
        if is_converting or not (len(backends) > 1 or self.repeat or self._has_probe):
            return next(iter(backends.values()))()
        probe = self._probe(partial(record_encoder_probe, on_cpu, self._weights))
        return (yield from self._first_right("encoder", backends, _llama_build(), probe))

    def onnx_encoder(self) -> Generator[Event, None, "Encoder"]:
        import onnxruntime  # which a device that runs only GGUF models may lack

        from edge_heron.runtime.vision.encoder import Encoder, cpu_encoder_warning, encoder_providers

        if not self.repeat and (warning := cpu_encoder_warning(self._hardware)):
            yield Notice(warning)
        assert self._weights.encoder is not None
        opener = partial(Encoder, self._weights.encoder, self._hardware)
        providers = encoder_providers(self._hardware)
        build = (onnxruntime.get_build_info(), _files(Path(onnxruntime.__file__).with_name("capi")))
        probe = self._probe(partial(record_encoder_probe, opener, self._weights))
        backends: dict[str, Callable[[], Encoder]] = {
            f"on {each}": partial(opener, each) for each in providers
        }
        if len(providers) > 1:
            conditions = (build, providers, self._hardware.thread_count(), power_mode())
            backends = yield from self._fastest_first(backends, conditions, probe)
        elif not (self._has_probe or self.repeat):
            return opener()
        return (yield from self._first_right("encoder", backends, build, probe))

    def _probe(self, record: Callable[[], Probe]) -> Callable[[], Probe]:
        """It is loaded or recorded only when some backend has to be tested."""
        return cache(partial(load_probe, self._weights.folder / PROBE_FILE) if self._has_probe else record)

    def _fastest_first(
        self, backends: Mapping[str, Callable[[], Part]], conditions: object, probe: Callable[[], Probe]
    ) -> Generator[Event, None, dict[str, Callable[[], Part]]]:
        """An accelerator that lacks some of the encoder's operators can be slower than the CPU.

        Those that failed stay in front, so that they are reported. One that ran no node is left out.
        """
        times = {}
        for name, opener in backends.items():
            trial = yield from self._trial("encoder", name, opener, conditions, probe, timed=True)
            if trial.backend != "CPU" or name == "on CPU":
                times[name] = trial.tile_ms or 0
        return {name: backends[name] for name in sorted(times, key=times.__getitem__)}

    def _first_right(
        self, part: str, backends: Mapping[str, Callable[[], Part]], build: object, probe: Callable[[], Probe]
    ) -> Generator[Event, None, Part]:
        failures: list[Trial] = []
        for name, opener in backends.items():
            trial = yield from self._trial(part, name, opener, build, probe)
            if trial.passed:
                if failures:
                    yield Notice(f"Warning: {'. '.join(map(str, failures))}. It runs {name} instead", "check")
                try:
                    return opener()
                except EdgeHeronError as fault:
                    trial = replace(trial, passed=False, fault=str(fault))
            failures.append(trial)
        if all(trial.fault for trial in failures):
            raise EdgeHeronError(failures[0].fault)
        remedy = "try `device='cpu'`" if self._hardware.device == "gpu" else "reinstall edge-heron"
        found = ". ".join(map(str, failures))
        raise EdgeHeronError(f"{self._weights.path} would answer wrongly on this device. {found}; {remedy}")

    def _trial(
        self,
        part: str,
        name: str,
        opener: Callable[[], Part],
        build: object,
        probe: Callable[[], Probe],
        timed: bool = False,
    ) -> Generator[Event, None, Trial]:
        weights = self._weights
        # The quantizations of a model share their encoder, and so its record.
        subject = weights.encoder_checksum if part == "encoder" else weights.fingerprint
        key = content_key(subject, part, name, build, machine_name(), gpu_present())
        record = data_dir() / "self-tests" / key[:32]
        trial = self.trials.get((part, name)) or (None if self.repeat else _recall(record))
        if trial is None:
            task = f"Testing the {part} on this device"
            yield Progress(task, 0, 1, minor=True)
            trial = _test(part, name, opener, probe(), weights, timed)
            _remember(record, trial)
            yield Progress(task, 1, 1, minor=True)
        self.trials[part, name] = trial
        return trial


def _test(
    part: str, name: str, opener: Callable[[], Part], probe: Probe, weights: Weights, timed: bool
) -> Trial:
    """The part is closed again, so that only one is ever in memory."""
    limit = float(probe.logit_limit if part == "decoder" else probe.embedding_limit)
    try:
        with closing(opener()) as opened:
            error = probe.error(opened, weights)
            if not error <= limit < inf:
                return Trial(part, name, False, error if error < inf else None, limit)
            tile_ms = probe.encoder_ms(opened, weights) if timed else None
            return Trial(part, name, True, error, limit, backend=opened.backend, tile_ms=tile_ms)
    except EdgeHeronError as fault:
        return Trial(part, name, False, None, limit, str(fault))


def _recall(record: Path) -> Trial | None:
    with suppress(OSError, ValueError, TypeError):  # a missing or damaged record means a new test
        return Trial(**json.loads(record.read_bytes()))
    return None


def _remember(record: Path, trial: Trial) -> None:
    with suppress(OSError):  # on a read-only disk, every start repeats the test
        if trial.passed:
            record.parent.mkdir(parents=True, exist_ok=True)
            record.write_text(json.dumps(asdict(trial)), encoding="utf-8")
        else:
            record.unlink(missing_ok=True)


def _llama_build() -> object:
    libraries = (Path(llama_cpp.llama_cpp._base_path), Path(kernels.__file__).parent)
    return [(each.name, each.description) for each in processors()], list(map(_files, libraries))


def _files(folder: Path) -> list[tuple[str, int, int]]:
    """Stands for a library's build: a reinstall changes it, and it costs no hashing."""
    files = (path for path in sorted(folder.rglob("*")) if path.is_file() and path.suffix != ".pyc")
    return [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
