"""Opening a bundle's encoder and decoder in the fastest way that its probe shows to be right here."""

from collections.abc import Callable, Generator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

import llama_cpp
import onnxruntime

from edge_heron.device.hardware import Hardware
from edge_heron.device.machine import gpu_present, machine_name
from edge_heron.events import Event, Notice, Progress
from edge_heron.files.paths import data_dir
from edge_heron.runtime.llama import kernels
from edge_heron.runtime.llama.decoder import FASTEST, Decoder, Mode
from edge_heron.runtime.llama.devices import processors, require_device
from edge_heron.runtime.probe import Probe, load_probe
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

    def __str__(self) -> str:
        found = self.fault or ("not finite" if self.error is None else f"{self.error:.1%} off")
        allowed = "" if self.fault else f", {self.limit:.1%} allowed"
        return f"The {self.part} {self.way} {'passed' if self.passed else 'failed'}: {found}{allowed}"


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

    def encoder(self) -> Generator[Event, None, Encoder]:
        folder, spec = self._bundle.folder, self._bundle.manifest.model
        opener = partial(Encoder, folder / ENCODER_FILE, self._hardware)
        if (probe := self._probe) is None:
            return opener()
        ways = {f"on {name}": partial(opener, name) for name in encoder_providers(self._hardware, True)}
        build = (onnxruntime.get_build_info(), _files(Path(onnxruntime.__file__).with_name("capi")))
        error_of = partial(probe.encoder_error, spec=spec, folder=folder)
        found: Encoder = yield from self._first_right("encoder", ways, build, error_of, probe.embedding_limit)
        return found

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
            key = content_key(self._bundle.fingerprint, part, way, build, machine_name(), gpu_present())
            passed = data_dir() / "self-tests" / key[:32]
            if not (known := self._given is None and passed.exists()):
                yield Progress(task, 0, 1, minor=True)
            opened, trial = _try(
                opener, None if known else error_of, Trial(part, way, True, None, float(limit))
            )
            self.trials.append(trial)
            with suppress(OSError):  # on a read-only disk, every start repeats the test
                passed.parent.mkdir(parents=True, exist_ok=True)
                passed.touch() if trial.passed else passed.unlink(missing_ok=True)
            if opened is None:
                failures.append(trial)
                continue
            try:
                if not known:
                    yield Progress(task, 1, 1, minor=True)
                if failures:
                    yield Notice(f"Warning: {'. '.join(map(str, failures))}. It runs {way} instead", "check")
            except BaseException:
                opened.close()
                raise
            return opened
        if all(trial.fault for trial in failures):
            raise EdgeHeronError(failures[0].fault)
        remedy = "try `device='cpu'`" if self._hardware.device == "gpu" else "reinstall edge-heron"
        found = ". ".join(map(str, failures))
        raise SelfTestError(f"{self._bundle.folder} would answer wrongly on this device. {found}; {remedy}")


def _try(
    opener: Callable[[], Part], error_of: Callable[[Part], float] | None, trial: Trial
) -> tuple[Part | None, Trial]:
    opened, keep = None, False
    try:
        opened = opener()
        error = error_of(opened) if error_of else 0.0
        keep = error <= trial.limit
        return opened if keep else None, replace(
            trial, passed=keep, error=error if error < float("inf") else None
        )
    except EdgeHeronError as fault:
        return None, replace(trial, passed=False, fault=str(fault))
    finally:
        if opened and not keep:
            opened.close()


def _files(folder: Path) -> list[tuple[str, int, int]]:
    """Stands for a library's build: a reinstall changes it, and it costs no hashing."""
    files = (path for path in sorted(folder.rglob("*")) if path.is_file() and path.suffix != ".pyc")
    return [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
