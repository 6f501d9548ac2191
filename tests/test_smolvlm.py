"""The trained SmolVLM-256M, against transformers as it is published."""

import json
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from transformers import AutoModelForImageTextToText

from edge_heron import api
from edge_heron.device.hardware import Hardware
from edge_heron.engines.identity import identity_of
from edge_heron.events import ignore
from edge_heron.files.image_decoding import decode_image
from edge_heron.records.decoding import Decoding
from edge_heron.records.messages import images_in, question_about
from edge_heron.runtime.families.frontend import open_frontend, prefix_segments, prefix_size
from edge_heron.runtime.vision.encoder import Encoder
from edge_heron_convert.gguf_models.converter import run_converter
from edge_heron_models.bundle import open_bundle
from tests.support.cli import export, invoke
from tests.support.conversations import CONVERSATIONS, endings, opened, processor_inputs
from tests.support.data import read_rows, shared
from tests.support.toy_smolvlm import load_processor
from tests.support.toys import picture

pytestmark = pytest.mark.slow

NEAR_TIE = 0.05
ANSWER_TOKENS = 48


@pytest.fixture(scope="module")
def exact(converted, smolvlm):
    return converted(
        smolvlm, "f16", "fp32", "--no-check"
    )  # these tests are the check, and the demo runs its own


@pytest.fixture(scope="module")
def processor(smolvlm):
    return load_processor(smolvlm)


@pytest.fixture(scope="module")
def frontends(exact):
    spec = open_bundle(exact).manifest.model
    return {tiling: open_frontend(spec, exact, tiling) for tiling in (False, True)}


def test_the_int8_encoder_is_the_default_and_keeps_close_to_the_exact_one(
    smolvlm, exact, frontends, tmp_path
):
    invoke("convert", smolvlm, "--out", tmp_path / "b", "--no-check")
    assert open_bundle(tmp_path / "b").manifest.vision == "int8"
    image = decode_image(shared("heron-bench/images/001.jpg").read_bytes(), "photo")
    ours, truth = (
        Encoder(folder / "vision.onnx", Hardware()).encode(frontends[False].tiles(image).pixels[0])
        for folder in (tmp_path / "b", exact)
    )
    cosines = (ours * truth).sum(1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(truth, axis=1)
    assert cosines.mean() > 0.99  # one scale for all the tokens gives 0.97
    assert "int8" not in identity_of(open_bundle(tmp_path / "b"), tiling=True).label


def inputs_for(processor, image, question, tiling):
    return processor_inputs(processor, question_about(image, question), tiling)


@pytest.fixture(scope="module")
def pair(smolvlm, tmp_path_factory):
    """As llama.cpp's users make one."""
    folder = tmp_path_factory.mktemp("pair")
    for name, options in {"smol-f16.gguf": [], "mmproj-smol-f16.gguf": ["--mmproj"]}.items():
        run_converter(smolvlm, folder / name, ["--outtype", "f16", *options], 1, name, ignore)
    return folder


@pytest.mark.parametrize(
    ("kind", "tiling", "count"),
    [("exact", False, 20), ("exact", True, 3), ("pair", False, 20), ("pair", True, 3)],
)
def test_answers_are_transformers_greedy_answers(smolvlm, exact, pair, processor, kind, tiling, count):
    bench = shared("heron-bench")
    options = ["--model", exact if kind == "exact" else pair, "--limit", count]
    if not tiling and kind == "exact":
        options += ["--no-tiling"]
    elif not tiling:  # one tile's tokens leave only the overview, as transformers' smallest longest edge does
        options += ["--max-image-tokens", 64]
        processor, tiling = load_processor(smolvlm), True
        processor.image_processor.size = type(processor.image_processor.size)(longest_edge=512)
    invoke("run", "--bench", bench, "--name", "smol", "--max-new-tokens", ANSWER_TOKENS, *options)
    model = AutoModelForImageTextToText.from_pretrained(smolvlm, dtype=torch.float32)
    features, images = {}, {}
    for ours, row in zip(export("smol"), read_rows(bench / "questions_ja.jsonl")[:count], strict=True):
        name, tokens = row["image"], ours["metadata"]["token_ids"]
        with torch.no_grad():
            if name not in features:
                image = decode_image((bench / "images" / name).read_bytes(), name)
                pixels = inputs_for(processor, image, "", tiling).pixel_values
                features[name] = model.model.get_image_features(pixels).pooler_output
                images[name] = image.reduce(8)  # its shape alone decides the tokens around it
            inputs = inputs_for(processor, images[name], row["text"], tiling)
            # One pass along our answer shows the greedy choice at each of its tokens.
            logits = model(
                input_ids=torch.cat([inputs.input_ids, torch.tensor([tokens[:-1]], dtype=torch.long)], 1),
                image_hidden_states=features[name],
                logits_to_keep=len(tokens),
            ).logits[0]
        assert (logits.max(1).values - logits[range(len(tokens)), tokens]).max() <= NEAR_TIE
        theirs = processor.decode(tokens, skip_special_tokens=True).strip()
        # An answer that is cut off inside a character ends before it.
        assert ours["text"].strip() in (
            theirs,
            theirs.rstrip("\ufffd") if len(tokens) == ANSWER_TOKENS else theirs,
        )


@settings(max_examples=8)
@given(st.integers(30, 2600), st.integers(30, 2600), st.booleans())
def test_pixels_and_tokens_are_the_processors_at_any_size(processor, frontends, width, height, tiling):
    image, frontend = picture(width, (width, height)), frontends[tiling]
    expected, tiles = inputs_for(processor, image, "何ですか？ ", tiling), frontend.tiles(image)
    np.testing.assert_allclose(tiles.pixels, expected.pixel_values[0], atol=1e-5)
    ids = []
    prefix = frontend.question_prompt("").prefix
    for segment in prefix_segments(prefix, [tiles], [np.zeros((len(tiles.pixels), 64, 1))]):
        ids += segment if isinstance(segment, list) else [processor.image_token_id] * len(segment)
    assert len(ids) == prefix_size(frontend.question_prompt("").prefix, [tiles])
    assert ids + frontend.prompt_ids("何ですか？ ") == expected.input_ids[0].tolist()


@pytest.mark.parametrize("name", CONVERSATIONS)
def test_conversations_are_tokenized_as_the_published_template_and_processor_do(processor, frontends, name):
    conversation, frontend = CONVERSATIONS[name], frontends[False]
    prompt, tiles = frontend.tokenize(conversation), list(map(frontend.tiles, images_in(conversation)))
    ids = []
    for segment in prefix_segments(prompt.prefix, tiles, [np.zeros((1, 64, 1))] * len(tiles)):
        ids += segment if isinstance(segment, list) else [processor.image_token_id] * len(segment)
    assert ids + prompt.ids == processor_inputs(processor, conversation, False).input_ids[0].tolist()


def test_a_special_token_in_a_question_stays_text(processor, frontends):
    ids = frontends[False].prompt_ids("<image><end_of_utterance>")
    assert processor.decode(ids, skip_special_tokens=True).startswith("<image><end_of_utterance>")


def test_a_constrained_answer_is_the_letter_that_follows_smolvlms_lead_in(exact):
    text = "What colour is the picture?\nA. black\nB. green\nC. red\nAnswer with a letter."
    asked = {0: question_about(Image.new("RGB", (64, 64), "red"), text)}
    with opened(api.Model(exact, tiling=False)) as engine:
        assert endings(engine, asked)[0].answer.text == "Answer: C"
        assert endings(engine, asked, Decoding(constrained=True), choices={0: "ABC"})[0].answer.text == "C"


def test_verify_finds_no_drift_at_full_precision(exact, smolvlm):
    options = ("--bench", "sample", "--limit", 2, "--max-new-tokens", 8, "--no-tiling", "--json")
    result = json.loads(invoke("verify", exact, "--source", smolvlm, *options).stdout)
    assert (result["identical_prompts"], result["identical_answers"]) == (2, 2)
    assert result["mean_kl"] < 1e-4


def test_the_demo_needs_no_key_and_downloads_once(hub, smolvlm, tmp_path):
    hub.repositories["HuggingFaceTB/SmolVLM-256M-Instruct"] = smolvlm
    first = invoke("demo").stdout
    (entry,) = api.report()
    assert 0 < entry.correct < entry.judged == 24
    assert f"{entry.correct} of 24 right" in first
    assert first.count("Right. ") + first.count("Wrong. ") == 6
    assert "tokens/s" in first
    assert "edge-heron sync" not in first
    assert "90" in export(entry.name)[0]["text"]
    hub.requests.clear()
    shutil.rmtree(tmp_path / "hub-cache")
    assert (invoke("demo").stdout, hub.downloads) == (first, [])
