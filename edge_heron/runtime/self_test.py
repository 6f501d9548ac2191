"""Opening a model's encoder and decoder on the fastest backend that its probe shows to be right here."""

import json
import timeit
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from math import inf
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, TypeVar

import llama_cpp

from edge_heron.device.hardware import Hardware
from edge_heron.device.machine import gpu_present, machine_name
from edge_heron.device.sensors import power_mode
from edge_heron.events import Event, Notice, Progress
from edge_heron.files.paths import data_dir
from edge_heron.runtime.llama import kernels
from edge_heron.runtime.llama.decoder import FASTEST, Decoder, Mode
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

Part = TypeVar("Part", "Encoder", Projector, Decoder)
_TIMED_RUNS = 2


class SelfTestError(EdgeHeronError):
    """No backend here gives this model's probe the right results."""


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
        self.trials: list[Trial] = []

    def decoder(self, max_cells: int) -> Generator[Event, None, Decoder]:
        weights, hardware = self._weights, self._hardware
        xpos = weights.spec.xpos if weights.spec else None
        opener = partial(
            Decoder,
            weights.decoder[0],
            xpos,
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
            if xpos and xpos.in_graph:
                backends[f"on {name}, node by node"] = partial(
                    opener, device, mode=Mode(False, stepwise=True)
                )
        probe = self._probe(partial(record_text_probe, weights))
        return (yield from self._first_right("decoder", backends, _llama_build(), probe))

    def mmproj(self, decoder: Decoder, max_image_tokens: int | None) -> Generator[Event, None, Projector]:
        path = self._weights.encoder
        assert path is not None
        threads = self._hardware.thread_count()
        on_gpu, on_cpu = (
            partial(Projector, path, decoder, gpu, threads, max_image_tokens) for gpu in (True, False)
        )
        if not (decoder.on_gpu or self.repeat):
            return on_cpu()
        backends = {"on the GPU": on_gpu, "on the CPU": on_cpu} if decoder.on_gpu else {"on the CPU": on_cpu}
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
        if len(providers) > 1:
            backends = {provider: partial(opener, provider) for provider in providers}
            return (yield from self._fastest_encoder(backends, build, probe))
        if not (self._has_probe or self.repeat):
            return opener()
        return (yield from self._first_right("encoder", {"on CPU": opener}, build, probe))

    def _probe(self, record: Callable[[], Probe]) -> Callable[[], Probe]:
        """It is loaded or recorded only when some backend has to be tested."""
        return cache(partial(load_probe, self._weights.folder / PROBE_FILE) if self._has_probe else record)

    def _fastest_encoder(
        self, providers: Mapping[str, Callable[[], "Encoder"]], build: object, probe: Callable[[], Probe]
    ) -> Generator[Event, None, "Encoder"]:
        """An accelerator that lacks some of the operators can be slower than the CPU, so each is timed."""
        conditions = (build, list(providers), self._hardware.thread_count(), power_mode())
        task = "Testing the encoder on this device"
        trials = {}
        for provider, opener in providers.items():
            record = self._record("encoder", provider, conditions)
            trial = self._recall(record)
            if trial is None:
                yield Progress(task, 0, 1, minor=True)
                trial = self._time_encoder(provider, opener, probe())
                _remember(record, trial)
                yield Progress(task, 1, 1, minor=True)
            trials[provider] = trial
        self.trials += trials.values()
        failures = [trial for trial in trials.values() if not trial.passed]
        times = {
            provider: trial.tile_ms
            for provider, trial in trials.items()
            # An accelerator that ran no node would only hold memory.
            if trial.tile_ms is not None and (provider == "CPU" or trial.backend != "CPU")
        }
        for provider in sorted(times, key=times.__getitem__):
            try:
                encoder = providers[provider]()
            except EdgeHeronError as fault:
                failures.append(replace(trials[provider], passed=False, fault=str(fault)))
                continue
            return (yield from _hand_over(encoder, _fallback_notices(failures, f"on {encoder.backend}")))
        raise self._refusal(failures)

    def _time_encoder(self, provider: str, opener: Callable[[], "Encoder"], probe: Probe) -> Trial:
        """It is closed again, so that only one is ever in memory. Other programs can only slow a run."""
        encoder, trial = self._try("encoder", f"on {provider}", opener, probe)
        if encoder is None:
            return trial
        encode = partial(encoder.encode, probe.pixels(self._weights))
        with closing(encoder):
            try:
                seconds = min(timeit.repeat(encode, timer=perf_counter, number=1, repeat=_TIMED_RUNS))
            except EdgeHeronError as fault:
                return replace(trial, passed=False, fault=str(fault))
        return replace(trial, tile_ms=1000 * seconds)

    def _first_right(
        self, part: str, backends: Mapping[str, Callable[[], Part]], build: object, probe: Callable[[], Probe]
    ) -> Generator[Event, None, Part]:
        task = f"Testing the {part} on this device"
        failures: list[Trial] = []
        for backend, opener in backends.items():
            record = self._record(part, backend, build)
            if known := self._recall(record):
                try:
                    return (yield from _hand_over(opener(), _fallback_notices(failures, backend)))
                except EdgeHeronError as fault:
                    failures.append(replace(known, passed=False, fault=str(fault)))
                    continue
            yield Progress(task, 0, 1, minor=True)
            opened, trial = self._try(part, backend, opener, probe())
            self.trials.append(trial)
            _remember(record, trial)
            if opened:
                events: list[Event] = [
                    Progress(task, 1, 1, minor=True),
                    *_fallback_notices(failures, backend),
                ]
                return (yield from _hand_over(opened, events))
            failures.append(trial)
        raise self._refusal(failures)

    def _try(
        self, part: str, backend: str, opener: Callable[[], Part], probe: Probe
    ) -> tuple[Part | None, Trial]:
        """The part comes back open if it passed."""
        limit = float(probe.logit_limit if part == "decoder" else probe.embedding_limit)
        trial = Trial(part, backend, False, None, limit)
        opened = None
        try:
            opened = opener()
            if isinstance(opened, Decoder):
                error = probe.decoder_error(opened, self._weights)
            else:
                error = probe.encoder_error(opened, self._weights)
            trial = replace(trial, passed=error <= limit < inf, error=error if error < inf else None)
            return (opened, replace(trial, backend=opened.backend)) if trial.passed else (None, trial)
        except EdgeHeronError as fault:
            return None, replace(trial, fault=str(fault))
        finally:
            if opened and not trial.passed:
                opened.close()

    def _record(self, part: str, backend: str, conditions: object) -> Path:
        """The quantizations of a model share their encoder, and so its record."""
        weights = self._weights
        subject = (
            weights.checksums[weights.encoder]
            if part == "encoder" and weights.encoder
            else weights.fingerprint
        )
        key = content_key(subject, part, backend, conditions, machine_name(), gpu_present())
        return data_dir() / "self-tests" / key[:32]

    def _recall(self, record: Path) -> Trial | None:
        if not self.repeat:
            with suppress(OSError, ValueError, TypeError):  # a missing or damaged record means a new test
                return Trial(**json.loads(record.read_bytes()))
        return None

    def _refusal(self, failures: Sequence[Trial]) -> EdgeHeronError:
        if all(trial.fault for trial in failures):
            return EdgeHeronError(failures[0].fault)
        remedy = "try `device='cpu'`" if self._hardware.device == "gpu" else "reinstall edge-heron"
        found = ". ".join(map(str, failures))
        return SelfTestError(f"{self._weights.path} would answer wrongly on this device. {found}; {remedy}")


def _remember(record: Path, trial: Trial) -> None:
    with suppress(OSError):  # on a read-only disk, every start repeats the test
        if trial.passed:
            record.parent.mkdir(parents=True, exist_ok=True)
            record.write_text(json.dumps(asdict(trial)), encoding="utf-8")
        else:
            record.unlink(missing_ok=True)


def _fallback_notices(failures: Sequence[Trial], backend: str) -> list[Notice]:
    if not failures:
        return []
    return [Notice(f"Warning: {'. '.join(map(str, failures))}. It runs {backend} instead", "check")]


def _hand_over(opened: Part, events: Sequence[Event]) -> Generator[Event, None, Part]:
    """A listener may end the job at any event, and then nobody else would close the part."""
    try:
        yield from events
    except BaseException:
        opened.close()
        raise
    return opened


def _llama_build() -> object:
    libraries = (Path(llama_cpp.llama_cpp._base_path), Path(kernels.__file__).parent)
    return [(each.name, each.description) for each in processors()], list(map(_files, libraries))


def _files(folder: Path) -> list[tuple[str, int, int]]:
    """Stands for a library's build: a reinstall changes it, and it costs no hashing."""
    files = (path for path in sorted(folder.rglob("*")) if path.is_file() and path.suffix != ".pyc")
    return [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
