"""The encoder: which provider a device takes, and what it records of where the work ran."""

import json
from pathlib import Path

import onnx.parser
import pytest

from edge_heron.device.hardware import Hardware
from edge_heron.runtime.vision.encoder import Encoder, encoder_providers
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.families import FAMILIES
from tests.support.accelerators import Accelerator, Accelerators
from tests.support.cli import export, invoke, refusal
from tests.support.data import FORMAT_1

pytestmark = pytest.mark.slow

RELEASED = Path(__file__).parent / "released/7600059/files"
TOY = RELEASED / "smol/vision.onnx"


@pytest.fixture
def device(monkeypatch, tmp_path):
    return Accelerators(monkeypatch, tmp_path)


@pytest.fixture
def run(bench, tmp_path):
    """Into a new cache. Gives the encoder's recorded back end, and the messages."""

    def run(bundle, *options):
        db = tmp_path / f"{len(list(tmp_path.glob('*.db')))}.db"
        short = ("--limit", 1, "--max-new-tokens", 1, "--name", "a", "--db", db)
        messages = invoke("run", "--model", bundle, "--bench", bench, *short, *options).stderr
        return export("a", "--db", db)[0]["metadata"]["backend"]["encoder"], messages

    return run


@pytest.mark.parametrize(
    ("offered", "expected"),
    [
        ({"Tensorrt": Accelerator(20), "CUDA": Accelerator(10)}, "CUDA"),
        ({"Tensorrt": Accelerator(5), "CUDA": Accelerator(10)}, "Tensorrt"),
        ({"CoreML": Accelerator(150, lacks=("MultiHeadAttention",))}, "CPU"),
        ({"CoreML": Accelerator(50, lacks=("MultiHeadAttention",))}, "CoreML+CPU"),
        ({"CoreML": Accelerator(50, lacks=("*",))}, "CPU"),
    ],
)
def test_a_run_takes_the_fastest_provider_and_records_where_the_work_ran(
    toy_bundle, device, run, offered, expected
):
    device.offered = offered
    backend, messages = run(toy_bundle)
    assert backend == expected
    assert next(iter(device.sessions[-1])) == expected.partition("+")[0]
    assert "Warning" not in messages


def test_an_int8_encoder_is_not_said_to_run_on_cuda_alone(toy_smolvlm, device, run, tmp_path):
    invoke("convert", toy_smolvlm, "--out", tmp_path / "int8", "--vision", "int8", "--no-check")
    device.offered = {"CUDA": Accelerator(lacks=("MatMulIntegerToFloat",))}
    assert run(tmp_path / "int8")[0] == "CUDA+CPU"


def test_arithmetic_on_shapes_is_not_counted_as_work(device, tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 18]>
        encoder (float[1, 3, 4, 4] pixel_values) => (float[a, b] embeddings) {
            indices = NonZero(pixel_values)
            shape = Shape(indices)
            total = ReduceSum<keepdims = 0>(pixel_values)
            embeddings = Expand(total, shape)
        }""")
    onnx.save(model, tmp_path / "shapes.onnx")
    device.offered = {"CUDA": Accelerator(lacks=("NonZero", "Shape"))}
    assert Encoder(tmp_path / "shapes.onnx", Hardware(), "CUDA").backend == "CUDA"


@pytest.mark.parametrize("has_probe", [True, False])
def test_a_fast_provider_that_is_wrong_is_never_used(toy_bundle, device, run, has_probe):
    device.offered = {"Tensorrt": Accelerator(1, gain=1.2), "CUDA": Accelerator(10)}
    for _ in range(2):
        backend, messages = run(toy_bundle if has_probe else FORMAT_1)
        assert backend == "CUDA"
        assert "The encoder on Tensorrt failed: 20.0% off" in messages


def test_times_are_kept_until_the_conditions_change_or_doctor_takes_new_ones(
    toy_bundle, device, run, monkeypatch
):
    monkeypatch.setattr(Hardware, "thread_count", lambda self: self.threads or 2)
    device.offered = {"CUDA": Accelerator(10)}
    assert run(toy_bundle)[0] == "CUDA"
    device.offered["CUDA"].tile_ms = 300
    device.sessions.clear()
    assert run(toy_bundle)[0] == "CUDA"
    assert len(device.sessions) == 1
    assert run(toy_bundle, "--threads", 1)[0] == "CPU"
    trials = json.loads(invoke("doctor", "--model", toy_bundle, "--json").stdout)["self_test"]
    assert [(trial["backend"], round(trial["tile_ms"])) for trial in trials[:2]] == [
        ("CUDA", 300),
        ("CPU", 100),
    ]
    assert run(toy_bundle)[0] == "CPU"


def test_a_damaged_record_is_timed_again(toy_bundle, device, run, tmp_path):
    device.offered = {"CUDA": Accelerator(10)}
    run(toy_bundle)
    records = list(tmp_path.glob("home/self-tests/*"))
    for record in records:
        record.write_text("{")
    assert run(toy_bundle)[0] == "CUDA"
    assert {json.loads(record.read_text())["passed"] for record in records} == {True}


def test_the_next_fastest_runs_when_the_fastest_no_longer_starts(toy_bundle, device, run):
    device.offered = {"CUDA": Accelerator(10)}
    run(toy_bundle)
    device.offered["CUDA"].starts = False
    backend, messages = run(toy_bundle)
    assert backend == "CPU"
    assert "cannot start its CUDA provider" in messages
    assert "takes the fastest backend that passed" in refusal("doctor", "--model", toy_bundle)


def test_the_cpu_alone_is_not_timed(toy_bundle, device, run):
    device.offered = {"CUDA": Accelerator(10)}
    assert run(toy_bundle, "--device", "cpu")[0] == "CPU"
    assert device.sessions == [{"CPU": {}}] * 2  # one to test, and one to run


def test_verify_measures_the_provider_that_a_run_takes(toy_bundle, toy_checkpoint, bench, device):
    device.offered = {"Tensorrt": Accelerator(20), "CUDA": Accelerator(10)}
    invoke("verify", toy_bundle, "--source", toy_checkpoint, "--bench", bench, "--limit", 1)
    assert device.sessions[-1] == {"CUDA": {"use_tf32": "0"}, "CPU": {}}


def test_auto_is_the_same_precision_on_every_machine(device):
    def chosen():
        return [
            FAMILIES[name].best_vision(quant)
            for name in ("heron-git", "idefics3")
            for quant in ("f16", "q8_0")
        ]

    without = chosen()
    device.offered = {"CUDA": Accelerator(), "CoreML": Accelerator()}
    assert encoder_providers(Hardware()) == ["CUDA", "CoreML", "CPU"]
    assert chosen() == without == ["fp32", "fp32", "fp32", "int8"]


def test_a_named_provider_that_does_not_start_is_an_error(device):
    device.offered = {"CUDA": Accelerator(starts=False)}
    with pytest.raises(EdgeHeronError, match="cannot start its CUDA provider"):
        Encoder(TOY, Hardware(), "CUDA")


@pytest.mark.parametrize(
    ("provider", "setting"), [("Tensorrt", "trt_engine_cache_path"), ("CoreML", "ModelCacheDirectory")]
)
def test_each_encoder_has_its_own_engine_cache(device, tmp_path, provider, setting):
    device.offered = {provider: Accelerator()}
    for path in (TOY, TOY, RELEASED / "sweep/f16/vision.onnx"):
        Encoder(path, Hardware(), provider)
    first, again, other = (Path(asked[provider][setting]) for asked in device.sessions)
    assert first == again != other
    assert first.is_dir()
    assert first.is_relative_to(tmp_path / "edge-heron")
