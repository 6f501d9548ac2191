import json
import os
import shutil

import pytest

from edge_heron_models.bundle import open_bundle
from tests.support.cli import refusal
from tests.support.data import edit_json


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[-100] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda b: os.truncate(b / "decoder.gguf", 100_000), "decoder.gguf is truncated (100,000 bytes"),
        (lambda b: os.truncate(b / "manifest.json", 100), "manifest.json is not valid JSON"),
        (lambda b: flip_a_bit(b / "decoder.gguf"), "decoder.gguf does not match its manifest"),
        (lambda b: flip_a_bit(b / "vision.onnx"), "vision.onnx does not match its manifest"),
        (lambda b: (b / "tokenizer.model").unlink(), "tokenizer.model is missing"),
        (lambda b: (b / "manifest.json").unlink(), "is not a bundle"),
        (lambda b: edit_json(b / "manifest.json", format_version=99, model=None), "upgrade edge-heron"),
        (lambda b: edit_json(b / "manifest.json", files={}), "does not list decoder.gguf"),
        (lambda b: edit_json(b / "manifest.json", files={"../x": {}}), "manifest.json: files"),
        (shutil.rmtree, "is not a package or bundle folder"),
    ],
)
def test_a_damaged_bundle_gets_a_one_line_cause(bundle, bench, damage, cause):
    damage(bundle)
    assert cause in refusal("run", "--model", bundle, "--bench", bench)


def test_a_checkpoint_given_as_a_model_to_examine_must_be_converted_first(toy_checkpoint):
    assert "convert it first" in refusal("doctor", "--model", toy_checkpoint)


def test_the_fingerprint_follows_what_changes_answers_and_nothing_else(bundle, toy_bundle):
    original = open_bundle(toy_bundle).fingerprint
    edit_json(bundle / "manifest.json", name="renamed", check=None)
    assert open_bundle(bundle).fingerprint == original
    model = json.loads((bundle / "manifest.json").read_text())["model"]
    edit_json(bundle / "manifest.json", model=model | {"max_length": 100})
    assert open_bundle(bundle).fingerprint != original
