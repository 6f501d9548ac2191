"""The encoder: where it runs, and the graph that conversion writes for it."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from edge_heron.device.hardware import Hardware
from edge_heron.runtime.vision.encoder import Encoder, encoder_providers
from edge_heron_models.errors import EdgeHeronError

RELEASED = Path(__file__).parent / "released/7600059/files"
TOY = RELEASED / "smol/vision.onnx"


@pytest.fixture
def offered(monkeypatch, tmp_path):
    """onnxruntime names every accelerator and starts none. Gives each session's providers."""
    names = [f"{name}ExecutionProvider" for name in ("CoreML", "Azure", "CUDA", "Tensorrt", "CPU")]
    asked, session = [], onnxruntime.InferenceSession

    def on_the_cpu(path, options, providers):
        asked.append({name.removesuffix("ExecutionProvider"): settings for name, settings in providers})
        return session(path, options, providers=["CPUExecutionProvider"])

    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: names)
    monkeypatch.setattr(onnxruntime, "InferenceSession", on_the_cpu)
    monkeypatch.setattr("edge_heron.runtime.vision.encoder.user_cache_path", lambda name: tmp_path / name)
    return asked


def test_tensorrt_and_core_ml_are_tried_only_with_a_probe(offered):
    assert encoder_providers(Hardware(), has_probe=True) == ["Tensorrt", "CUDA", "CoreML", "CPU"]
    assert encoder_providers(Hardware()) == ["CUDA", "CPU"]
    assert encoder_providers(Hardware("cpu"), has_probe=True) == ["CPU"]
    assert Encoder(TOY, Hardware()).backend == "CPU"
    assert offered == [{"CUDA": {"use_tf32": "0"}, "CPU": {}}]


def test_a_named_provider_that_does_not_start_is_an_error(offered):
    with pytest.raises(EdgeHeronError, match="cannot start its CUDA provider"):
        Encoder(TOY, Hardware(), "CUDA")
    assert Encoder(TOY, Hardware(), "CPU").encode(np.zeros((3, 64, 64), np.float32)).shape == (16, 64)
    assert list(offered[-1]) == ["CPU"]


@pytest.mark.parametrize(
    ("provider", "setting"), [("Tensorrt", "trt_engine_cache_path"), ("CoreML", "ModelCacheDirectory")]
)
def test_each_encoder_has_its_own_engine_cache(offered, tmp_path, provider, setting):
    for path in (TOY, TOY, RELEASED / "sweep/f16/vision.onnx"):
        with pytest.raises(EdgeHeronError):
            Encoder(path, Hardware(), provider)
    first, again, other = (Path(asked[provider][setting]) for asked in offered)
    assert first == again != other
    assert first.is_dir()
    assert first.is_relative_to(tmp_path / "edge-heron")
