import llama_cpp
import pytest

from edge_heron.runtime.llama.decoder import Decoder
from edge_heron.runtime.llama.kernels import VARIANTS
from edge_heron.runtime.vision.encoder import Encoder
from edge_heron.text.escaping import escaped
from tests.support import toys
from tests.support.cli import export, in_new_process, invoke, refusal, report, texts
from tests.support.data import read_rows, write_rows


@pytest.fixture
def run(toy_bundle, bench):
    def run(*arguments, model=toy_bundle, tokens=6, status=0):
        limit = ("--max-new-tokens", tokens) if tokens else ()
        return invoke("run", "--model", model, "--bench", bench, *limit, *arguments, status=status).stderr

    return run


def edit_question(bench, number, **changes):
    rows = read_rows(bench / "questions_ja.jsonl")
    rows[number] |= changes
    write_rows(bench / "questions_ja.jsonl", rows)


def test_an_answer_records_how_it_was_made(run):
    run("--name", "toy", "--device", "cpu", "--threads", 1)
    details = export("toy")[0]["metadata"]
    assert details["backend"].pop("kernels") in (*VARIANTS, "llama.cpp")
    assert details["backend"] == {"decoder": "CPU", "encoder": "CPU", "threads": 1, "max_cells": None}
    assert (details["image_tokens"], details["answer_tokens"], details["stop_reason"]) == (145, 6, "length")
    assert details["timing"].pop("batch_size") == 3
    assert sorted(details["timing"]) == ["decode_ms", "encode_ms", "prefill_ms", "total_ms"]
    assert min(details["timing"].values()) > 0


def test_an_image_is_read_once_and_its_questions_decode_together(run, toy_bundle, monkeypatch):
    invoke("doctor", "--model", toy_bundle)  # or the run would begin with the self-test
    calls = []
    for owner, name in ((Encoder, "encode"), (Decoder, "reset"), (Decoder, "read")):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, real=real: calls.append(real.__name__) or real(*a))
    run()
    assert calls == 3 * ["encode", "reset", *6 * ["read"]]


def test_a_rerun_skips_what_is_cached_and_loads_no_model(run):
    assert "4 answered, 0 from the cache" in run("--limit", 4)
    assert "5 answered, 4 from the cache" in run()
    again = run("--name", "another name")
    assert "0 answered, 9 from the cache" in again
    assert "Loaded" not in again


def test_other_weights_or_settings_never_hit_an_old_answer(run, converted, toy_checkpoint):
    run()
    for messages in (
        run(model=converted(toy_checkpoint, "f16")),
        run(tokens=7),
        run("--no-repeat-ngram", 2),
    ):
        assert "9 answered, 0 from the cache" in messages
    assert [entry["name"] for entry in report()] == [
        "toy-f16-max6@toys",
        "toy-q4_k_m-max6-ngram2@toys",
        "toy-q4_k_m-max6@toys",
        "toy-q4_k_m-max7@toys",
    ]


@pytest.mark.usefixtures("scripted")
def test_a_changed_image_or_question_is_answered_again(run, bench):
    run("--name", "toy")
    before = export("toy")
    toys.picture(99).save(bench / "images" / "1.png")
    assert "3 answered, 6 from the cache" in run("--name", "toy")
    assert [row["question_id"] for row in export("toy") if row not in before] == [3, 4, 5]
    edit_question(bench, 0, text="別の質問")
    assert "1 answered, 8 from the cache" in run("--name", "toy")


@pytest.mark.usefixtures("scripted")
def test_a_stale_answer_leaves_the_run_even_if_it_is_not_asked_again(run, bench):
    run("--name", "toy")
    toys.picture(99).save(bench / "images" / "2.png")
    run("--name", "toy", "--limit", 1)
    assert list(texts("toy")) == [0, 1, 2, 3, 4, 5]


@pytest.mark.usefixtures("scripted")
def test_a_name_never_blends_two_settings(run):
    run("--name", "toy")
    before = texts("toy")
    assert "other decoding settings; choose another --name" in run("--name", "toy", tokens=3, status=1)
    assert texts("toy") == before
    run("--name", "toy", "--replace", "--limit", 1, tokens=3)
    assert [row["metadata"]["answer_tokens"] for row in export("toy")] == [3]
    assert "9 from the cache" in run("--name", "toy", "--replace")


@pytest.mark.usefixtures("scripted")
def test_two_models_with_one_label_get_two_default_names(run):
    run(model="first/toy")
    retrained = "retrained/toy"
    run(model=retrained)
    assert "9 from the cache" in run(model=retrained)
    assert [entry["answered"] for entry in report()] == [9, 9]


def test_upstreams_length_limit_counts_the_prompt_but_not_the_image(run):
    run("--name", "toy", tokens=None)
    rows = [row["metadata"] for row in export("toy")]
    assert {
        row["prompt_tokens"] + row["answer_tokens"] for row in rows if row["stop_reason"] == "length"
    } == {256}
    assert all(row["token_ids"][-1] in (0, 3) for row in rows if row["stop_reason"] == "stop")


def test_an_answer_ends_where_the_context_does(run):
    run("--name", "toy", tokens=100_000)
    rows = [row["metadata"] for row in export("toy") if row["metadata"]["stop_reason"] != "stop"]
    assert {
        (r["stop_reason"], r["image_tokens"] + r["prompt_tokens"] + r["answer_tokens"]) for r in rows
    } == {("context", 512)}


@pytest.mark.parametrize(
    ("repeats", "tokens", "cause"),
    [(400, 6, "overflow the model's context of 512"), (90, None, "length limit of 256")],
)
def test_a_question_that_does_not_fit_fails_alone(run, bench, repeats, tokens, cause):
    edit_question(bench, 4, text="鷺" * repeats)
    line = run("--name", "toy", tokens=tokens, status=1).splitlines()[-1]
    assert line.startswith("Error: 1 of 9 questions failed; question 4: ")
    assert cause in line
    assert list(texts("toy")) == [0, 1, 2, 3, 5, 6, 7, 8]


@pytest.mark.parametrize(
    "damage", [lambda path: path.unlink(), lambda path: path.write_bytes(path.read_bytes()[:200])]
)
def test_a_broken_image_fails_only_its_own_questions(run, bench, damage):
    damage(bench / "images" / "1.png")
    assert "1.png" in run("--name", "toy", status=1).splitlines()[-1]
    assert list(texts("toy")) == [0, 1, 2, 6, 7, 8]


def test_many_long_questions_on_one_image_get_the_answers_that_each_gets_alone(
    run, bench, converted, toy_checkpoint
):
    model = converted(toy_checkpoint, "f16")
    rows = read_rows(bench / "questions_ja.jsonl")
    rows = [row | {"image": "0.png", "text": "鷺" * 9 * i + "？"} for i, row in enumerate(rows)]
    write_rows(bench / "questions_ja.jsonl", rows)
    run("--name", "toy", model=model)
    assert [row["metadata"]["timing"]["batch_size"] for row in export("toy")] == [8] * 8 + [1]
    for row, text in zip(rows, texts("toy").values(), strict=True):
        alone = invoke("ask", "--model", model, bench / "images/0.png", row["text"], "--max-new-tokens", 6)
        assert alone.stdout == escaped(text) + "\n"


def test_ask_names_what_it_cannot_use(toy_bundle, bench):
    assert "nothing.png" in refusal("ask", "--model", toy_bundle, bench / "nothing.png", "何？")
    assert "overflow" in refusal("ask", "--model", toy_bundle, bench / "images/0.png", "鷺" * 400)
    assert "empty" in refusal("ask", "--model", toy_bundle, bench / "images/0.png", " ", status=2)


@pytest.mark.skipif(llama_cpp.llama_supports_gpu_offload(), reason="this build has a GPU")
def test_a_gpu_that_is_not_there_is_an_error_not_a_fallback(run):
    assert "CMAKE_ARGS" in run("--device", "gpu", status=1).splitlines()[-1]


@pytest.mark.slow
def test_running_needs_no_torch_and_no_network_and_keeps_llama_cpp_quiet(toy_bundle, bench):
    prelude = """
import sys
sys.modules.update(dict.fromkeys(["torch", "transformers", "optimum", "onnx", "gguf", "safetensors"]))
def forbid(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise SystemExit("network")
sys.addaudithook(forbid)
"""
    out, err = in_new_process(
        "run", "--model", toy_bundle, "--bench", bench, "--max-new-tokens", 2, prelude=prelude
    )
    assert out == ""
    assert {line.split()[0] for line in err.splitlines()} == {
        "Run",
        "Answering:",
        "Loaded",
        "Cut",
        "Signs",
        "Next,",
    }
    _, err = in_new_process("convert", "heron-git-v1", "--out", "x", prelude=prelude, status=1)
    assert 'pip install ".[convert]"' in err
