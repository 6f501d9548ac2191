"""Against what upstream's own code gives for the trained miniature."""

import json
from contextlib import closing

import numpy as np
import pytest

from edge_heron.device.hardware import Hardware
from edge_heron.events import ignore
from edge_heron.files.image_decoding import decode_image
from edge_heron.runtime.families.frontend import open_frontend
from edge_heron.runtime.generation import GenerationRequest
from edge_heron.runtime.llama.decoder import FASTEST, Decoder, Mode
from edge_heron.runtime.scheduler import Scheduler
from edge_heron.runtime.vision.encoder import Encoder
from edge_heron_convert.families import open_checkpoint, open_family
from edge_heron_convert.family import Case
from edge_heron_convert.heron_git import decoder as mapping
from edge_heron_convert.source import open_source
from edge_heron_models.bundle import open_bundle
from tests.support.cli import export, invoke
from tests.support.data import read_rows, shared

pytestmark = pytest.mark.slow

IMAGES = ["001.jpg", "003.jpg", "005.jpg"]
LOGIT_TOLERANCE = 0.1  # f16 weights, activations and KV cache against float32


@pytest.fixture(scope="module")
def upstream():
    return np.load(shared("expected/mini-heron-bench.npz"))


def photo(name):
    return decode_image(shared(f"heron-bench/images/{name}").read_bytes(), name)


def rows_on(image):
    return [row for row in read_rows(shared("expected/mini-heron-bench.jsonl")) if row["image"] == image]


def largest_logit_error(folder, upstream, image, mode=FASTEST):
    """From the image file to the logits, along upstream's answers."""
    spec, rows = open_bundle(folder).manifest.model, rows_on(image)
    pixels = open_frontend(spec, folder).tiles(photo(image)).pixels
    embeddings = Encoder(folder / "vision.onnx", Hardware()).encode(pixels[0])
    requests = [
        GenerationRequest(row["prompt_ids"], len(row["greedy_ids"]), forced=row["greedy_ids"]) for row in rows
    ]
    logits = [[] for _ in rows]
    with closing(Decoder(folder / "decoder.gguf", spec.xpos, Hardware(), mode=mode)) as decoder:
        list(decoder.prefill([embeddings], sum(request.tokens for request in requests)))
        for steps in Scheduler(decoder, spec.stop_ids).generate(dict(enumerate(requests))):
            for step in steps:
                logits[step.key].append(step.logits)
    pairs = zip(logits, rows, strict=True)
    return max(np.abs(np.stack(ours) - upstream[f"logits/{row['question_id']}"]).max() for ours, row in pairs)


@pytest.mark.parametrize("options", [(), ("--overlap",)])
def test_heron_bench_answers_are_upstreams(mini, options):
    invoke("run", "--model", mini("f16"), "--bench", shared("heron-bench"), "--name", "mini", *options)
    ours = {row["question_id"]: row for row in export("mini")}
    clear = [row for row in read_rows(shared("expected/mini-heron-bench.jsonl")) if row["min_margin"] >= 0.05]
    assert (len(ours), len(clear)) == (103, 100)
    for row in clear:
        answer = ours[row["question_id"]]
        assert answer["text"] == row["greedy"]
        assert answer["metadata"]["token_ids"] == row["greedy_ids"]
        assert answer["metadata"]["prompt_tokens"] == len(row["prompt_ids"])


@pytest.mark.parametrize(
    ("quant", "vision", "ngram", "column"),
    [
        ("f16", "fp32", 0, "greedy"),
        ("f16", "fp32", 2, "ngram2"),
        ("q4_k_m", "fp32", 0, "greedy"),
        ("q8_0", "fp16", 0, "greedy"),
        ("q8_0", "int8", 0, "greedy"),
    ],
)
@pytest.mark.parametrize("own_kernels", ["1", "0"])
def test_shapes_answers_are_upstreams(mini, quant, vision, ngram, column, own_kernels, monkeypatch):
    monkeypatch.setenv("EDGE_HERON_KERNELS", own_kernels)
    invoke(
        "run",
        "--model",
        mini(quant, vision),
        "--bench",
        shared("shapes"),
        "--name",
        "mini",
        "--no-repeat-ngram",
        ngram,
    )
    expected = [
        (row[column], row[f"{column}_ids"]) for row in read_rows(shared("expected/mini-shapes.jsonl"))
    ]
    assert len(expected) == 30
    assert [(row["text"], row["metadata"]["token_ids"]) for row in export("mini")] == expected


@pytest.mark.parametrize("image", IMAGES)
def test_pixels_and_image_embeddings_match(mini, upstream, image):
    folder = mini("f16")
    (pixels,) = open_frontend(open_bundle(folder).manifest.model, folder).tiles(photo(image)).pixels
    assert np.abs(pixels - upstream[f"pixels/{image}"]).max() <= 1e-5
    embeddings = Encoder(folder / "vision.onnx", Hardware()).encode(pixels)
    assert np.abs(embeddings - upstream[f"embeds/{image}"]).max() <= 1e-3


@pytest.mark.parametrize("mode", [FASTEST, Mode(own_kernels=False, stepwise=True)])
@pytest.mark.parametrize("image", IMAGES)
def test_logits_match(mini, upstream, image, mode):
    assert largest_logit_error(mini("f16"), upstream, image, mode=mode) <= LOGIT_TOLERANCE


def test_logits_do_not_match_without_xpos(mini, upstream, monkeypatch):
    folder = mini("f16")
    monkeypatch.setattr("edge_heron.runtime.llama.graph.query_scales", lambda *_: 1)
    assert largest_logit_error(folder, upstream, IMAGES[0]) > 10 * LOGIT_TOLERANCE


def test_a_conversion_with_the_wrong_beta_is_refused(tmp_path, monkeypatch):
    monkeypatch.setitem(mapping._RENAMED_IN_LAYER, "attn_norm.bias", "post_attention_layernorm.weight")
    options = ("--out", tmp_path / "wrong", "--quant", "f16", "--no-check")
    assert "at the decoder stage" in invoke("convert", shared("heron-git-mini"), *options, status=1).stderr
    assert not (tmp_path / "wrong").exists()


def test_prompt_ids_match_under_the_real_tokenizer(mini):
    frontend = open_frontend(open_bundle(mini("f16")).manifest.model, shared("nerdstash"))
    rows = read_rows(shared("expected/nerdstash-prompts.jsonl"))
    assert len(rows) == 107
    assert [frontend.prompt_ids(row["text"]) for row in rows] == [row["prompt_ids"] for row in rows]


@pytest.mark.parametrize("image", IMAGES)
def test_the_reference_pass_is_upstreams_model(upstream, image):
    source = open_source(shared("heron-git-mini"), ignore)
    family = open_family(source)
    reference = family.reference(open_checkpoint(source, family, ignore), family.layers)
    picture, rows = photo(image), rows_on(image)
    embeddings = reference.embed(picture)
    assert np.abs(embeddings[0] - upstream[f"embeds/{image}"]).max() <= 1e-3
    asked = {row["question_id"]: row["text"] for row in read_rows(shared("heron-bench/questions_ja.jsonl"))}
    questions = [asked[row["question_id"]] for row in rows]
    case = Case(picture.size, embeddings, questions, [row["greedy_ids"] for row in rows])
    for logits, row in zip(reference.logits([case], ignore), rows, strict=True):
        assert np.abs(logits - upstream[f"logits/{row['question_id']}"]).max() <= 0.01


def test_verify_counts_the_answers_that_really_are_upstreams(mini):
    arguments = ("--bench", shared("heron-bench"), "--limit", 40)
    result = json.loads(
        invoke("verify", mini("q4_k_m"), "--source", shared("heron-git-mini"), *arguments, "--json").stdout
    )
    invoke("run", "--model", mini("q4_k_m"), *arguments, "--name", "mini")
    expected = read_rows(shared("expected/mini-heron-bench.jsonl"))
    different = [
        r["question_id"] for r in export("mini") if r["text"] != expected[r["question_id"]]["greedy"]
    ]
    assert result["different_answers"] == different
    assert result["identical_answers"] == 40 - len(different) < 40


@pytest.mark.parametrize("version", ["v0", "v1"])
def test_the_published_configs_are_understood(version):
    from edge_heron_models.heron_git import Config

    config = Config.model_validate_json(shared(f"hub-configs/{version}_config.json").read_text())
    assert (config.mlp_size, config.rotary_dims, config.vision_config.tokens) == (11008, 32, 577)
