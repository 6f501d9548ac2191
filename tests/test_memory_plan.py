"""Fitting a run into the memory that there is."""

from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_heron.device.hardware import Hardware
from edge_heron.runtime import planning
from edge_heron.runtime.generation import GenerationRequest, generate
from edge_heron.runtime.llama.decoder import Decoder
from edge_heron.runtime.llama.gguf_header import read_shape
from edge_heron.runtime.planning import Allowance, Needs, Plan, fit, least_bytes
from edge_heron.runtime.vision.encoder import Encoder
from edge_heron_models.bundle import open_bundle
from edge_heron_models.errors import EdgeHeronError
from tests.support.cli import export, invoke, refusal, texts

HERON_7B = Needs(4_270_000_000, 1_231_000_000, 524_288, 577, 256)


@given(st.integers(10**9, 10**10))
def test_a_plan_never_passes_its_allowance_and_always_holds_one_answer(total):
    allowed = Allowance(total, 10**8, "free")
    plan = fit(HERON_7B, allowed)
    assert (plan is None) == (total < least_bytes(HERON_7B, allowed))
    assert plan is None or (plan.peak_bytes <= total and plan.max_cells >= 577 + 256)


def test_what_cannot_fit_names_a_quantization_that_would(monkeypatch):
    monkeypatch.setattr(planning, "resident_bytes", lambda: 10**8)
    monkeypatch.setattr(planning, "cgroup_room_bytes", lambda: None)
    assert planning.plan_memory(
        "it", HERON_7B, "q4_k_m", Hardware("cpu", max_memory=5_200_000_000)
    ).take_turns
    with pytest.raises(
        EdgeHeronError, match=r"it needs 5\.0 GB of memory, and 4\.5 GB is allowed.*`quant='q3_k_m'`"
    ):
        planning.plan_memory("it", HERON_7B, "q4_k_m", Hardware("cpu", max_memory=4_500_000_000))


def test_a_cap_is_kept_before_anything_loads(toy_bundle, bench, monkeypatch):
    monkeypatch.setattr(Encoder, "__init__", None)
    run = ("run", "--model", toy_bundle, "--bench", bench, "--max-memory")
    assert "no quantization of it would fit" in refusal(*run, "10MB")
    assert "with a unit" in refusal(*run, "5", status=2)


def test_the_header_gives_the_size_of_a_cell(toy_bundle):
    shape = read_shape([toy_bundle / "decoder.gguf"])
    assert (shape.cell_bytes, shape.main_type) == (2 * 2 * 256 * 2, "Q4_K")


def test_taking_turns_frees_the_encoder_first_and_changes_no_answer(toy_bundle, bench, tmp_path, monkeypatch):
    (bench / "images/1.png").write_bytes(b"broken")
    run = ("run", "--model", toy_bundle, "--bench", bench, "--max-new-tokens", 8, "--name", "toy")
    invoke(*run, status=1)
    order, load = [], Decoder.__init__
    monkeypatch.setattr("edge_heron.engines.bundle.plan_memory", lambda *_: Plan(True, 4096, 10**9))
    monkeypatch.setattr(Encoder, "__del__", lambda self: order.append("encoder freed"), raising=False)
    monkeypatch.setattr(Decoder, "__init__", lambda *a, **k: order.append("decoder loaded") or load(*a, **k))
    invoke(*run, "--db", tmp_path / "tight.db", status=1)
    assert order == ["encoder freed", "decoder loaded"]
    assert texts("toy", "--db", tmp_path / "tight.db") == texts("toy")


def test_a_small_cache_is_recorded_with_the_answers(toy_bundle, bench, monkeypatch):
    monkeypatch.setattr("edge_heron.engines.bundle.plan_memory", lambda *_: Plan(False, 256, 10**9))
    invoke(
        "run", "--model", toy_bundle, "--bench", bench, "--max-new-tokens", 50, "--limit", 3, "--name", "toy"
    )
    assert [row["metadata"]["backend"]["max_cells"] for row in export("toy")] == [256] * 3


def test_a_sequence_evicted_from_a_full_cache_comes_back_with_the_same_logits(converted, toy_checkpoint):
    bundle = converted(toy_checkpoint, "f16")
    requests = [GenerationRequest([2, 5 + n], 100, forced=range(10 + n, 110 + n)) for n in range(5)]

    def logits(max_cells):
        found = [[] for _ in requests]
        xpos = open_bundle(bundle).manifest.model.xpos
        with closing(Decoder(bundle / "decoder.gguf", xpos, Hardware(), max_cells=max_cells)) as decoder:
            list(decoder.prefill([list(range(20, 120))], 510))
            for steps in generate(decoder, requests, (), 0):
                for step in steps:
                    found[step.sequence].append(step.logits)
        return np.array(found)

    np.testing.assert_allclose(logits(256), logits(1024), atol=0.02)
    with pytest.raises(EdgeHeronError, match="outgrown the memory"):
        logits(150)
