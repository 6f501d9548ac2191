"""Opening a bundle's encoder and decoder in the fastest way that its probe shows to be right here."""

import json
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

import llama_cpp
import onnxruntime

from edge_heron.device.hardware import Hardware
from edge_heron.device.machine import gpu_present, machine_name
from edge_heron.device.sensors import power_mode
from edge_heron.events import Event, Notice, Progress
from edge_heron.files.paths import data_dir
from edge_heron.runtime.llama import kernels
from edge_heron.runtime.llama.decoder import FASTEST, Decoder, Mode
from edge_heron.runtime.llama.devices import processors, require_device
from edge_heron.runtime.probe import Probe, load_probe, record_encoder_probe
from edge_heron.runtime.vision.encoder import Encoder, encoder_providers
from edge_heron_models.bundle import Bundle
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key
from edge_heron_models.manifest import DECODER_FILE, ENCODER_FILE, PROBE_FILE

Part = TypeVar("Part", Encoder, Decoder)


class SelfTestError(EdgeHeronError):
    """No way of running this bundle here gives its recorded results."""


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
    """A pass is remembered for each bundle, device and library build. A failure is found again."""

    def __init__(self, bundle: Bundle, hardware: Hardware, probe: Probe | None = None) -> None:
        """With `probe`, that one is replayed whatever is remembered."""
        self._bundle, self._hardware, self._given = bundle, hardware, probe
        self.trials: list[Trial] = []

    @cached_property
    def _probe(self) -> Probe | None:
        has_one = PROBE_FILE in self._bundle.manifest.files
        return self._given or (load_probe(self._bundle.folder / PROBE_FILE) if has_one else None)

    @cached_property
    def _encoder_probe(self) -> Probe:
        """A bundle of format 1 has none, so this device's CPU is the reference for its accelerators."""
        return self._probe or record_encoder_probe(self._bundle.folder, self._bundle.manifest.model)

    def encoder(self) -> Generator[Event, None, Encoder]:
        providers = encoder_providers(self._hardware)
        build = (onnxruntime.get_build_info(), _files(Path(onnxruntime.__file__).with_name("capi")))
        if len(providers) > 1:
            return (yield from self._fastest_encoder(providers, build))
        if self._probe is None:
            return self._open_encoder()
        ways = {"on CPU": self._open_encoder}
        limit = self._probe.embedding_limit
        return (yield from self._first_right("encoder", ways, build, self._encoder_error, limit))

    def _open_encoder(self, provider: str = "CPU") -> Encoder:
        return Encoder(self._bundle.folder / ENCODER_FILE, self._hardware, provider)

    def _encoder_error(self, encoder: Encoder) -> float:
        return self._encoder_probe.encoder_error(encoder, self._bundle.manifest.model, self._bundle.folder)

    def _fastest_encoder(self, providers: Sequence[str], build: object) -> Generator[Event, None, Encoder]:
        """An accelerator that lacks some of the operators can be slower than the CPU, so each is timed."""
        conditions = (build, providers, self._hardware.thread_count(), power_mode())
        task = "Testing the encoder on this device"
        trials = {}
        for provider in providers:
            record = self._record("encoder", provider, conditions)
            trial = self._recall(record)
            if trial is None:
                yield Progress(task, 0, 1, minor=True)
                trial = self._time_encoder(provider)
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
                encoder = self._open_encoder(provider)
            except EdgeHeronError as fault:
                failures.append(replace(trials[provider], passed=False, fault=str(fault)))
                continue
            return (yield from _hand_over(encoder, _fallback_notices(failures, f"on {encoder.backend}")))
        raise self._refusal(failures)

    def _time_encoder(self, provider: str) -> Trial:
        """It is closed again, so that only one encoder is ever in memory."""
        probe = self._encoder_probe
        trial = Trial("encoder", f"on {provider}", True, None, float(probe.embedding_limit))
        encoder, trial = _try(partial(self._open_encoder, provider), self._encoder_error, trial)
        if encoder is None:
            return trial
        with closing(encoder):
            try:
                tile_ms = probe.encoder_ms(encoder, self._bundle.manifest.model, self._bundle.folder)
            except EdgeHeronError as fault:
                return replace(trial, passed=False, fault=str(fault))
        return replace(trial, tile_ms=tile_ms)

    def decoder(self, max_cells: int = 2**30, for_comparing: bool = False) -> Generator[Event, None, Decoder]:
        """`for_comparing` leaves the weights on disk, and has room for every token's logits."""
        spec, hardware = self._bundle.manifest.model, self._hardware
        opener = partial(
            Decoder,
            self._bundle.folder / DECODER_FILE,
            spec.xpos,
            keep_mapped=for_comparing,
            max_cells=max_cells,
            few_logits=not for_comparing,
        )
        if (probe := self._probe) is None:
            return opener(hardware)
        places = {"the GPU": hardware} if require_device(hardware) else {}
        if hardware.device != "gpu":
            places["the CPU"] = replace(hardware, device="cpu")
        ways: dict[str, Callable[[], Decoder]] = {}
        for place, chosen in places.items():
            if chosen.device == "cpu" and kernels.why_unavailable() is None:
                ways[f"on {place} with {kernels.name()} kernels"] = partial(opener, chosen, mode=FASTEST)
            ways[f"on {place}"] = partial(opener, chosen, mode=Mode(own_kernels=False))
            if spec.xpos and spec.xpos.in_graph:
                ways[f"on {place}, node by node"] = partial(opener, chosen, mode=Mode(False, stepwise=True))
        libraries = Path(llama_cpp.llama_cpp._base_path), Path(kernels.__file__).parent
        devices = [(each.name, each.description) for each in processors()]
        build = (devices, [_files(folder) for folder in libraries])
        error_of = partial(probe.decoder_error, spec=spec)
        found: Decoder = yield from self._first_right("decoder", ways, build, error_of, probe.logit_limit)
        return found

    def _first_right(
        self,
        part: str,
        ways: Mapping[str, Callable[[], Part]],
        build: object,
        error_of: Callable[[Part], float],
        limit: float,
    ) -> Generator[Event, None, Part]:
        task, failures = f"Testing the {part} on this device", list[Trial]()
        for way, opener in ways.items():
            record = self._record(part, way, build)
            known = self._recall(record) is not None
            if not known:
                yield Progress(task, 0, 1, minor=True)
            opened, trial = _try(
                opener, None if known else error_of, Trial(part, way, True, None, float(limit))
            )
            self.trials.append(trial)
            if not (known and trial.passed):
                _remember(record, trial)
            if opened is None:
                failures.append(trial)
                continue
            events: list[Event] = [] if known else [Progress(task, 1, 1, minor=True)]
            events += _fallback_notices(failures, way)
            return (yield from _hand_over(opened, events))
        raise self._refusal(failures)

    def _record(self, part: str, way: str, conditions: object) -> Path:
        key = content_key(self._bundle.fingerprint, part, way, conditions, machine_name(), gpu_present())
        return data_dir() / "self-tests" / key[:32]

    def _recall(self, record: Path) -> Trial | None:
        if self._given is None:
            with suppress(OSError, ValueError, TypeError):  # a missing or damaged record means a new test
                return Trial(**json.loads(record.read_bytes()))
        return None

    def _refusal(self, failures: Sequence[Trial]) -> EdgeHeronError:
        if all(trial.fault for trial in failures):
            return EdgeHeronError(failures[0].fault)
        remedy = "try `device='cpu'`" if self._hardware.device == "gpu" else "reinstall edge-heron"
        found = ". ".join(map(str, failures))
        return SelfTestError(f"{self._bundle.folder} would answer wrongly on this device. {found}; {remedy}")


def _remember(record: Path, trial: Trial) -> None:
    with suppress(OSError):  # on a read-only disk, every start repeats the test
        if trial.passed:
            record.parent.mkdir(parents=True, exist_ok=True)
            record.write_text(json.dumps(asdict(trial)), encoding="utf-8")
        else:
            record.unlink(missing_ok=True)


def _fallback_notices(failures: Sequence[Trial], way: str) -> list[Notice]:
    if not failures:
        return []
    return [Notice(f"Warning: {'. '.join(map(str, failures))}. It runs {way} instead", "check")]


def _hand_over(opened: Part, events: Sequence[Event]) -> Generator[Event, None, Part]:
    """A listener may end the job at any event, and then nobody else would close the part."""
    try:
        yield from events
    except BaseException:
        opened.close()
        raise
    return opened


def _try(
    opener: Callable[[], Part], error_of: Callable[[Part], float] | None, trial: Trial
) -> tuple[Part | None, Trial]:
    opened, keep = None, False
    try:
        opened = opener()
        error = error_of(opened) if error_of else 0.0
        keep = error <= trial.limit
        if keep:
            return opened, replace(trial, passed=True, error=error, backend=opened.backend)
        return None, replace(trial, passed=False, error=error if error < float("inf") else None)
    except EdgeHeronError as fault:
        return None, replace(trial, passed=False, fault=str(fault))
    finally:
        if opened and not keep:
            opened.close()


def _files(folder: Path) -> list[tuple[str, int, int]]:
    """Stands for a library's build: a reinstall changes it, and it costs no hashing."""
    files = (path for path in sorted(folder.rglob("*")) if path.is_file() and path.suffix != ".pyc")
    return [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
