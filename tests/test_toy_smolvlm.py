"""The Idefics3 family on random weights, which needs neither the hub nor outside data."""

import pytest
import torch
from transformers import AutoModelForImageTextToText

from edge_heron.files.image_decoding import decode_image
from tests.support.cli import export, invoke, report
from tests.support.data import read_rows
from tests.support.toy_smolvlm import load_processor
from tests.test_smolvlm import inputs_for


@pytest.mark.parametrize("tiling", [False, True])
def test_answers_are_transformers_greedy_answers(toy_smolvlm, converted, bench, tiling):
    options = (
        "--bench",
        bench,
        "--name",
        "toy",
        "--max-new-tokens",
        8,
        "--tiling" if tiling else "--no-tiling",
    )
    invoke("run", "--model", converted(toy_smolvlm, "f16"), *options)
    model = AutoModelForImageTextToText.from_pretrained(toy_smolvlm, dtype=torch.float32)
    processor = load_processor(toy_smolvlm)
    for ours, row in zip(export("toy"), read_rows(bench / "questions_ja.jsonl"), strict=True):
        image = decode_image((bench / "images" / row["image"]).read_bytes(), row["image"])
        inputs, tokens = inputs_for(processor, image, row["text"], tiling), ours["metadata"]["token_ids"]
        ids = torch.cat([inputs.input_ids, torch.tensor([tokens[:-1]], dtype=torch.long)], 1)
        with torch.no_grad():
            logits = model(input_ids=ids, pixel_values=inputs.pixel_values).logits[0, -len(tokens) :]
        assert (logits.max(1).values - logits[range(len(tokens)), tokens]).max() <= 0.02


def test_tiling_is_part_of_the_cache_key(toy_smolvlm, converted, bench):
    for flag in ("--no-tiling", "--tiling"):
        options = ("--bench", bench, "--limit", 1, "--max-new-tokens", 1, flag)
        assert "1 answered" in invoke("run", "--model", converted(toy_smolvlm, "f16"), *options).stderr
    assert sorted(entry["model"]["tiling"] for entry in report()) == [False, True]
