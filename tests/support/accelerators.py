"""Stand-ins for onnxruntime's accelerators. Each session really runs, on the CPU, and is really profiled."""

import json
from dataclasses import dataclass
from pathlib import Path

import onnxruntime

SUFFIX = "ExecutionProvider"


@dataclass
class Accelerator:
    tile_ms: float = 10
    """On the stand-in clock, where the CPU takes 100."""
    lacks: tuple[str, ...] = ()
    """The operators that it leaves to the CPU; "*" is all of them."""
    gain: float = 1
    """Multiplies its results."""
    starts: bool = True


class Accelerators:
    def __init__(self, monkeypatch, cache):
        self.offered = {}
        self.sessions = []
        """The providers and settings that each session was asked for."""
        self.seconds = 0.0
        self._real = onnxruntime.InferenceSession
        monkeypatch.setattr(onnxruntime, "get_available_providers", self._names)
        monkeypatch.setattr(onnxruntime, "InferenceSession", self._open)
        monkeypatch.setattr("edge_heron.runtime.probe.perf_counter", lambda: self.seconds)
        monkeypatch.setattr("edge_heron.runtime.vision.encoder.user_cache_path", lambda name: cache / name)

    def _names(self):
        return [name + SUFFIX for name in (*self.offered, "Azure", "CPU")]

    def _open(self, path, options, providers):
        asked = {name.removesuffix(SUFFIX): settings for name, settings in providers}
        self.sessions.append(asked)
        name = next(name for name in asked if name == "CPU" or self.offered[name].starts)
        session = self._real(path, options, providers=["CPU" + SUFFIX])
        return _Session(self, session, name, self.offered.get(name, Accelerator(100)))


class _Session:
    def __init__(self, owner, real, name, accelerator):
        self._owner = owner
        self._real = real
        self._name = name
        self._accelerator = accelerator

    def __getattr__(self, name):
        return getattr(self._real, name)

    def get_providers(self):
        return [name + SUFFIX for name in dict.fromkeys([self._name, "CPU"])]

    def run(self, outputs, inputs):
        self._owner.seconds += self._accelerator.tile_ms / 1000
        return [result * self._accelerator.gain for result in self._real.run(outputs, inputs)]

    def end_profiling(self):
        path = Path(self._real.end_profiling())
        events = json.loads(path.read_bytes())
        for node in (event.get("args", {}) for event in events):
            if "provider" in node and not {"*", node["op_name"]} & set(self._accelerator.lacks):
                node["provider"] = self._name + SUFFIX
        path.write_text(json.dumps(events))
        return str(path)
