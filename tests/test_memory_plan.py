"""Fitting a run into the memory that there is."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from llama_cpp import mtmd_cpp

from edge_heron import api
from edge_heron.device.hardware import Hardware
from edge_heron.events import Failed, ignore
from edge_heron.files.image_decoding import decode_image
from edge_heron.jobs.prepare import open_model
from edge_heron.records.decoding import Decoding
from edge_heron.records.messages import question_about
from edge_heron.runtime import planning
from edge_heron.runtime.generation import ContextBudget, GenerationRequest
from edge_heron.runtime.llama.decoder import Decoder
from edge_heron.runtime.llama.gguf_header import read_header
from edge_heron.runtime.planning import Allowance, Needs, Plan, fit, least_bytes
from edge_heron.runtime.scheduler import Scheduler
from edge_heron.runtime.vision.encoder import Encoder
from edge_heron_models.bundle import open_bundle
from edge_heron_models.errors import EdgeHeronError
from tests.support.cli import export, invoke, refusal, texts
from tests.support.conversations import generate as answer
from tests.support.toy_gguf import WIDTH, write_pair
from tests.support.toys import picture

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

    def plan(total):
        allowed = planning.allowance(Hardware("cpu", max_memory=total))
        return planning.require_fit("it", HERON_7B, "q4_k_m", allowed)

    assert plan(5_200_000_000).take_turns
    with pytest.raises(
        EdgeHeronError, match=r"it needs 5\.0 GB of memory, and 4\.5 GB is allowed.*`quant='q3_k_m'`"
    ):
        plan(4_500_000_000)


def test_a_cap_is_kept_before_anything_loads(toy_bundle, bench, monkeypatch):
    monkeypatch.setattr(Encoder, "__init__", None)
    run = ("run", "--model", toy_bundle, "--bench", bench, "--max-memory")
    assert "no quantization of it would fit" in refusal(*run, "10MB")
    assert "with a unit" in refusal(*run, "5", status=2)


def test_the_header_gives_the_size_of_a_cell(toy_bundle):
    shape = read_header([toy_bundle / "decoder.gguf"])
    assert (shape.cell_bytes, shape.main_type) == (2 * 2 * 256 * 2, "Q4_K")


def test_taking_turns_frees_the_encoder_first_and_changes_no_answer(toy_bundle, bench, tmp_path, monkeypatch):
    (bench / "images/1.png").write_bytes(b"broken")
    run = ("run", "--model", toy_bundle, "--bench", bench, "--max-new-tokens", 8, "--name", "toy")
    invoke(*run, status=1)
    order, load = [], Decoder.__init__
    monkeypatch.setattr("edge_heron.engines.local.require_fit", lambda *_: Plan(True, 4096, 10**9))
    monkeypatch.setattr(Encoder, "__del__", lambda self: order.append("encoder freed"), raising=False)
    monkeypatch.setattr(Decoder, "__init__", lambda *a, **k: order.append("decoder loaded") or load(*a, **k))
    invoke(*run, "--db", tmp_path / "tight.db", status=1)
    assert order == ["encoder freed", "decoder loaded"]
    assert texts("toy", "--db", tmp_path / "tight.db") == texts("toy")


@pytest.mark.parametrize("options", [(), ("--overlap",), ("--temperature", 1, "--seed", 3)])
def test_taking_turns_decodes_no_photo_beside_the_decoder(toy_bundle, bench, tmp_path, monkeypatch, options):
    run = ("run", "--model", toy_bundle, "--bench", bench, "--max-new-tokens", 8, "--name", "toy", *options)
    (bench / "images/1.png").write_bytes((bench / "images/0.png").read_bytes())
    invoke(*run)
    order, load = [], Decoder.__init__
    monkeypatch.setattr("edge_heron.engines.local.require_fit", lambda *_: Plan(True, 4096, 10**9))
    monkeypatch.setattr(
        "edge_heron.jobs.run.decode_image", lambda *a: order.append("photo") or decode_image(*a)
    )
    monkeypatch.setattr(Decoder, "__init__", lambda *a, **k: order.append("decoder") or load(*a, **k))
    invoke(*run, "--db", tmp_path / "tight.db")
    assert order.count("photo") > 2
    assert order[order.index("decoder") :] == ["decoder"]
    assert texts("toy", "--db", tmp_path / "tight.db") == texts("toy")


def test_a_small_cache_is_recorded_with_the_answers(toy_bundle, bench, monkeypatch):
    monkeypatch.setattr("edge_heron.engines.local.require_fit", lambda *_: Plan(False, 256, 10**9))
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
            for steps in Scheduler(decoder, ()).generate(dict(enumerate(requests))):
                for step in steps:
                    found[step.key].append(step.logits)
        return np.array(found)

    np.testing.assert_allclose(logits(256), logits(1024), atol=0.02)
    with pytest.raises(EdgeHeronError, match="outgrown the memory"):
        logits(150)


@pytest.mark.parametrize("first", ["large", "small"])
@pytest.mark.parametrize("kind", ["bundle", "gguf"])
def test_images_too_large_for_the_memory_fail_alone(
    kind, first, converted, toy_smolvlm, tmp_path, monkeypatch
):
    if kind == "bundle":
        model, large = converted(toy_smolvlm, "f16"), [picture(0, (64, 64))] * 6
    else:
        model, large = write_pair(tmp_path / "pair", "2-D positions"), picture(0, (480, 480))
    asked = {"large": question_about(large, "what"), "small": question_about(picture(1), "what")}
    asked = {first: asked[first]} | asked
    roomy = answer(api.Model(model), asked)
    assert 512 < roomy["large"].answer.image_tokens < 1024
    monkeypatch.setattr(planning, "_cells", lambda *_: 512)
    tight = answer(api.Model(model), asked)
    assert "the 512 that fit the memory; raise `max_memory`" in tight["large"].reason
    assert tight["small"].answer.token_ids == roomy["small"].answer.token_ids


def test_a_limit_beyond_the_memory_fails_only_an_answer_that_gets_there(tmp_path, monkeypatch):
    plan, end_of_text = ContextBudget.plan, 2

    def scripted(budget, ids, decoding):
        return replace(
            plan(budget, ids, decoding), forced=[280] * (2000 if len(ids) > 6 else 3) + [end_of_text]
        )

    monkeypatch.setattr(ContextBudget, "plan", scripted)
    monkeypatch.setattr(planning, "_cells", lambda *_: 512)
    asked = {text: question_about(picture(0), text) for text in ("endless", "a")}
    ended = answer(api.Model(write_pair(tmp_path / "pair")), asked, Decoding(100_000))
    assert "that fit the memory" in ended["endless"].reason
    assert (ended["a"].answer.answer_tokens, ended["a"].answer.stop_reason) == (4, "stop")


def test_a_larger_image_has_the_encoder_give_way(converted, toy_smolvlm, monkeypatch):
    model = api.Model(converted(toy_smolvlm, "f16"))
    asked = {n: question_about([picture(n, (64, 64))] * count, "what") for n, count in enumerate((1, 6, 1))}
    roomy = answer(model, asked)
    monkeypatch.setattr(planning, "MAX_BATCH_TOKENS", 256)
    monkeypatch.setattr(planning, "_cells", lambda needs, allowed, take_turns: 1024 if take_turns else 512)
    assert [e.answer.token_ids for e in answer(model, asked).values()] == [
        e.answer.token_ids for e in roomy.values()
    ]


def test_an_image_too_large_for_the_context_fails_alone(tmp_path):
    asked = {0: question_about(picture(0, (800, 800)), "what"), 1: question_about(picture(1), "what")}
    ended = answer(api.Model(write_pair(tmp_path / "pair", "2-D positions")), asked)
    assert "context of 2,048; use fewer or smaller images" in ended[0].reason
    assert ended[1].answer.text


@pytest.mark.parametrize("step", ["mtmd_tokenize", "mtmd_encode_chunk", "mtmd_helper_decode_image_chunk"])
def test_an_image_that_mtmd_refuses_fails_alone(tmp_path, monkeypatch, step):
    model = api.Model(write_pair(tmp_path / "pair"))
    asked = {n: question_about(picture(n), "what") for n in range(2)}
    usual, real, statuses = answer(model, asked), getattr(mtmd_cpp, step), [2]
    monkeypatch.setattr(mtmd_cpp, step, lambda *given: statuses.pop() if statuses else real(*given))
    ended = answer(model, asked)
    assert (type(ended[0]), ended[1].answer.text) == (Failed, usual[1].answer.text)


@given(st.integers(0, 10**9), st.integers(0, 150_000_000), st.booleans())
def test_recurrent_state_and_photos_count_in_full(state_bytes, photo_bytes, separable):
    allowed = Allowance(10**10, 10**8, "free")
    bare = replace(HERON_7B, separable=separable)
    loaded = replace(bare, state_bytes=state_bytes, held_photo_bytes=photo_bytes)
    photo_and_its_copy = 7 * 36_000_000
    fixed = allowed.used_bytes + bare.decoder_bytes + 1024 * bare.cell_bytes + state_bytes
    beside_the_decoder = photo_bytes if separable else bare.encoder_bytes + photo_and_its_copy
    assert least_bytes(loaded, allowed) >= fixed + beside_the_decoder
    assert least_bytes(loaded, allowed) >= least_bytes(bare, allowed) + state_bytes


def test_a_small_model_needs_room_to_decode_its_photos():
    needs = Needs(1, 1, 1, 1, 1, held_photo_bytes=4 * 2 * 36_000_000)
    assert least_bytes(needs, Allowance(0, 0, "free")) >= 7 * 2 * 36_000_000


def test_recurrent_state_is_planned_at_the_size_that_llama_cpp_gives_it(tmp_path, monkeypatch):
    model = write_pair(tmp_path / "pair", "recurrent layers", conv_length=4097)
    one_state = 4 * WIDTH * 4096  # a float for each channel and each earlier token in the convolution
    planned = []
    monkeypatch.setattr(planning, "fit", lambda needs, allowed: planned.append(needs) or fit(needs, allowed))
    for path in (model, write_pair(tmp_path / "plain")):
        with closing(open_model(api.Model(path), ignore, None)) as engine:
            list(engine.generate({}, (), Decoding()))
    assert [needs.state_bytes for needs in planned] == [11 * one_state, 0]


def test_photos_that_do_not_fit_beside_the_decoder_fail_alone(toy_bundle, monkeypatch):
    needs = Needs(read_header([toy_bundle / "decoder.gguf"]).weight_bytes, 0, 1, 0, 0)
    total = least_bytes(needs, Allowance(0, 0, "free")) + 5_000_000
    monkeypatch.setattr("edge_heron.engines.local.allowance", lambda _: Allowance(total, 0, "free"))
    sizes = {"large": (1500, 1500), "small": (64, 64)}
    asked = {name: question_about(picture(0, size), "what") for name, size in sizes.items()}
    ended = answer(api.Model(toy_bundle), asked, Decoding(4))
    assert "the 0 that fit the memory; raise `max_memory`" in ended["large"].reason
    assert ended["small"].answer.answer_tokens
