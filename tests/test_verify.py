import json
import shutil

import numpy as np
import pytest

from edge_heron_convert.drift import LogitDrift
from tests.support import toys
from tests.support.cli import invoke
from tests.support.data import FORMAT_1, edit_json

NOT_THE_SOURCE = "not the files that the bundle was converted from"


def verify(bundle, source, bench, status=0):
    result = invoke(
        "verify", bundle, "--source", source, "--bench", bench, "--max-new-tokens", 8, "--json", status=status
    )
    return json.loads(result.stdout), result.stderr


def test_an_f16_bundle_is_its_source(converted, toy_checkpoint, bench):
    result, messages = verify(converted(toy_checkpoint, "f16"), toy_checkpoint, bench)
    assert NOT_THE_SOURCE not in messages
    assert result["questions"] == result["identical_prompts"] == result["identical_answers"] == 9
    assert result["mean_kl"] < 1e-5
    assert (result["top1_agreement"], result["faults"]) == (1, [])


@pytest.mark.slow
def test_the_encoders_loss_is_told_from_the_decoders(converted, toy_checkpoint, bench):
    lossy_decoder, _ = verify(converted(toy_checkpoint, "q4_k_m"), toy_checkpoint, bench)
    assert lossy_decoder["decoder"]["mean_kl"] > 1000 * lossy_decoder["encoder"]["mean_kl"]
    lossy_encoder, _ = verify(converted(toy_checkpoint, "f16", "int8"), toy_checkpoint, bench)
    assert lossy_encoder["encoder"]["mean_kl"] > 20 * lossy_encoder["decoder"]["mean_kl"]
    assert lossy_encoder["image_embeddings"]["mean_cosine"] < lossy_decoder["image_embeddings"]["mean_cosine"]


def test_another_source_fails(toy_bundle, bench, tmp_path):
    result, messages = verify(toy_bundle, toys.write_checkpoint(tmp_path / "other", seed=1), bench, status=1)
    assert result["identical_answers"] == 0
    assert NOT_THE_SOURCE in messages
    assert "the weights" in messages
    assert "does not match" in messages.splitlines()[-1]


def test_a_moved_source_is_the_same_until_a_setting_changes(toy_bundle, toy_checkpoint, bench, tmp_path):
    moved = shutil.copytree(toy_checkpoint, tmp_path / "moved")
    (moved / "README.md").write_text("Notes change nothing.")
    assert NOT_THE_SOURCE not in verify(toy_bundle, moved, bench)[1]
    edit_json(moved / "config.json", use_cache=False)
    (moved / "processor_config.json").write_text("{}")
    messages = verify(toy_bundle, moved, bench)[1]
    assert NOT_THE_SOURCE in messages
    assert "they differ in config.json, processor_config.json\n" in messages


def test_a_manifest_that_lists_only_weights_knows_its_source(bench):
    assert NOT_THE_SOURCE not in verify(FORMAT_1, FORMAT_1.parents[1] / "heron-source", bench)[1]


def test_the_plain_report_has_a_line_for_each_part(toy_bundle, toy_checkpoint, bench):
    out = invoke("verify", toy_bundle, "--source", toy_checkpoint, "--bench", bench, "--limit", 2).stdout
    assert "Identical prompts   2 of 2" in out
    assert [line[:13] for line in out.splitlines()[-3:]] == [
        "Whole bundle ",
        "Encoder alone",
        "Decoder alone",
    ]


def test_kl_is_of_the_source_from_the_bundle_and_ignores_offsets():
    drift = LogitDrift()
    drift.add(np.log([[0.6, 0.4], [0.9, 0.1]]), np.log([[0.1, 0.9], [0.9, 0.1]]) + 7)
    assert drift.mean_kl == pytest.approx((0.6 * np.log(6) + 0.4 * np.log(4 / 9)) / 2)
    assert drift.top1_agreement == 0.5
