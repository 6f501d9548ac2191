"""Sweeping GGUF pairs: quantizing and calibrating them, and their drift."""

import json
import shlex
import shutil
from contextlib import closing
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
from llama_cpp import Llama

from edge_heron.cli.main import cli
from edge_heron.device.hardware import Hardware
from edge_heron.events import run_to_end
from edge_heron.records.messages import question_about
from edge_heron.runtime.model import LocalModel
from edge_heron.runtime.weights import Weights
from edge_heron_models.hashing import file_sha256
from tests.support import toys
from tests.support.cli import invoke, refusal, report
from tests.support.toy_gguf import KINDS, write_pair

pytestmark = pytest.mark.usefixtures("one_process")
MMPROJ = "mmproj-toy-f16.gguf"


@pytest.fixture
def f16(tmp_path):
    return write_pair(tmp_path / "pair", name="toy-f16", dtype=np.float16)


@pytest.fixture
def sweep(bench):
    def candidates(*arguments):
        said = invoke("sweep", *arguments, "--bench", bench, "--max-new-tokens", 8, "--json")
        return {each["name"]: each for each in json.loads(said.stdout)["candidates"]}

    return candidates


def types_in(folder):
    (model,) = Path(folder).glob("toy-*.gguf")
    return {
        each.tensor_type.name for each in gguf.GGUFReader(model).tensors if each.name == "blk.1.ffn_up.weight"
    }


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_an_f16_pair_is_quantized_and_each_candidate_has_its_drift(kind, tmp_path, sweep):
    found = sweep(
        write_pair(tmp_path / "pair", kind, "toy-f16", dtype=np.float16), "--quant", "q4_0,f16,q8_0"
    )
    assert list(found) == ["f16", "q8_0", "q4_0"]
    assert 0 == found["f16"]["mean_kl"] < found["q8_0"]["mean_kl"] < found["q4_0"]["mean_kl"]
    assert [types_in(found[quant]["path"]) for quant in ("q8_0", "q4_0")] == [{"Q8_0"}, {"Q4_0"}]
    assert {each["reference"] for each in found.values()} == {"f16"}


def test_the_logits_behind_drift_are_those_of_llama_cpp_pythons_own_pass(f16):
    answer = [280, 281, 290]
    with closing(LocalModel(Weights.of_gguf([f16], None), Hardware(), for_measuring=True)) as model:
        run_to_end(model.open())
        group = model.group({0: question_about([], "what")})
        run_to_end(model.prefill(group, model.greedy_requests(group, 3)))
        prompt = group.prompts[0].ids
        ours = model.logits(prompt, answer)
    with closing(Llama(str(f16), logits_all=True, verbose=False)) as llama:
        llama.eval(prompt + answer)
        torch.testing.assert_close(ours, llama.scores[len(prompt) - 1 :][:3], atol=0.02, rtol=0)


@pytest.mark.slow
def test_a_rerun_makes_nothing_again_until_the_weights_or_a_copy_change(f16, sweep, monkeypatch):
    def made():
        return Path(sweep(f16, "--quant", "q8_0", "--out", f16.parent)["q8_0"]["path"])

    first = made()
    with monkeypatch.context() as patch:
        patch.setattr("edge_heron.jobs.sweep.bundles.quantize", None)
        patch.setattr(LocalModel, "logits", None)
        assert made() == first == f16.parent / "q8_0"
    checksum = file_sha256(first / MMPROJ)
    (f16.parent / MMPROJ).write_bytes((f16.parent / MMPROJ).read_bytes()[:-4] + bytes(4))  # in place
    assert (made().name, file_sha256(first / MMPROJ)) == ("q8_0+2", checksum)
    write_pair(f16.parent, name="toy-f16", seed=1, dtype=np.float16)
    assert made().name == "q8_0+3"
    with (f16.parent / "q8_0+3/toy-q8_0.gguf").open("ab") as damaged:
        damaged.write(b"x")
    assert made().name == "q8_0+4"


@pytest.mark.slow
def test_with_no_f16_drift_is_from_the_most_precise_file_and_its_own_is_unknown(f16, sweep, bench, tmp_path):
    made = sweep(f16, "--quant", "q8_0,q4_0")
    copies = [shutil.copytree(each["path"], tmp_path / "device" / name) for name, each in made.items()]
    found = sweep(*copies)
    assert [(each["reference"], each["mean_kl"] is None) for each in found.values()] == [
        ("q8_0", True),
        ("q8_0", False),
    ]
    assert found["q4_0"]["mean_kl"] == pytest.approx(made["q4_0"]["mean_kl"], rel=0.3)
    assert "The drift of its q8_0 is unknown" in " ".join(invoke("report").stdout.split())
    assert sweep(copies[1])["q4_0"]["mean_kl"] is None


@pytest.mark.slow
def test_a_more_precise_file_beside_it_is_the_reference_and_another_model_is_not(f16, sweep, tmp_path):
    made = sweep(f16, "--quant", "q8_0")["q8_0"]
    beside = Path(shutil.copy(Path(made["path"], "toy-q8_0.gguf"), f16.parent))
    assert sweep(beside)["q8_0"]["mean_kl"] == made["mean_kl"]
    assert sweep(f16.parent, "--quant", "q8_0")["q8_0"]["path"] == made["path"]
    f16.rename(f16.with_name("other-f16.gguf"))
    f16.with_name("toy-bf16.gguf").write_bytes(b"GGUF, cut short")
    retrained = write_pair(tmp_path / "retrained", name="toy-f16", seed=1, dtype=np.float16)
    assert sweep(beside, retrained)["q8_0"]["mean_kl"] is None


@pytest.mark.slow
def test_bundles_with_no_f16_drift_from_their_most_precise_too(converted, toy_checkpoint, sweep):
    found = sweep(*(converted(toy_checkpoint, quant) for quant in ("q4_k_m", "q8_0")))
    assert (found["q8_0"]["mean_kl"], found["q4_k_m"]["mean_kl"] > 0, found["q4_k_m"]["reference"]) == (
        None,
        True,
        "q8_0",
    )


@pytest.mark.slow
def test_a_repositorys_files_drift_from_its_most_precise_and_its_f16_can_be_quantized(hub, f16, sweep):
    made = sweep(f16, "--quant", "q8_0")["q8_0"]
    (f16.parent / "Q8_0").mkdir()
    shutil.copy(Path(made["path"], "toy-q8_0.gguf"), f16.parent / "Q8_0")
    hub.repositories["owner/toy"] = f16.parent
    assert sweep("owner/toy", "--quant", "f16,q8_0")["q8_0"]["mean_kl"] == made["mean_kl"]
    assert types_in(sweep("owner/toy:f16", "--quant", "q4_0")["q4_0"]["path"]) == {"Q4_0"}


@pytest.mark.slow
def test_a_calibrated_pair_remembers_its_images_wherever_it_is_copied(f16, sweep, tmp_path):
    others = toys.write_benchmark(tmp_path / ("棚" * 60))
    for number in range(3):
        toys.picture(50 + number).save(others / f"images/{number}.png")
    plain = sweep(f16, "--quant", "q4_0")["q4_0"]
    tuned = sweep(f16, "--quant", "q4_0", "--calibrate", others)["q4_0-calibrated"]
    assert list(sweep(plain["path"], tuned["path"])) in (
        ["q4_0", "q4_0-calibrated"],
        ["q4_0-calibrated", "q4_0"],
    )
    assert tuned["mean_kl"] != plain["mean_kl"]  # random weights have no columns that matter more
    assert "calibrated" in tuned["run"]
    shutil.copy(Path(tuned["path"], "toy-q4_0-calibrated.gguf"), f16.with_name("renamed.gguf"))
    assert "calibrated on every image" in refusal(
        "run", "--model", f16.with_name("renamed.gguf"), "--bench", others
    )


@pytest.mark.slow
def test_the_serve_command_has_the_mmproj_and_the_sampling_that_were_measured(f16, sweep, tmp_path):
    mmproj = (f16.parent / MMPROJ).rename(tmp_path / "vision.gguf")
    found = sweep(
        f16,
        "--mmproj",
        mmproj,
        "--quant",
        "f16,q8_0",
        "--temperature",
        1,
        "--top-p",
        0,
        "--logit-bias",
        "280=-3",
    )
    given = [
        cli.commands["serve"].make_context("serve", shlex.split(each["serve"])[2:]).params
        for each in found.values()
    ]
    assert [each["mmproj"] for each in given] == [str(mmproj), None]
    assert (given[1]["top_p"], given[1]["logit_bias"]) == (0, {"280": "-3.0"})
    assert report()[0]["settings"]["top_p"] == 0


@pytest.mark.slow
def test_removing_a_sweeps_folder_takes_its_pairs_and_no_file_of_the_users(f16, sweep, home):
    folder = Path(sweep(f16, "--quant", "q8_0,q4_0", "--prefer", "size")["q4_0"]["path"])
    (folder / "notes.txt").write_text("mine")
    name = f"sweeps/{folder.parent.name}"
    invoke("remove", f"{name}/q8_0", "--yes")
    listed = invoke("list", "models").stdout
    assert ("toy-q4_0.gguf" in listed, "q8_0" in listed) == (True, False)
    gone = "sweep again before you package it"
    assert gone not in invoke("report").stdout
    invoke("remove", name, "--yes")
    assert [path for path in (home / name).rglob("*") if path.is_file()] == [folder / "notes.txt"]
    assert (f16.parent / MMPROJ).is_file()
    assert gone in invoke("report").stdout


@pytest.mark.slow
def test_an_f16_that_was_made_from_an_f32_drifts_from_that(tmp_path, sweep):
    found = sweep(write_pair(tmp_path / "pair"), "--quant", "f16,q8_0")
    assert [(each["reference"], each["mean_kl"] > 0) for each in found.values()] == [("f32", True)] * 2


@pytest.mark.parametrize("name", ["toy-f16.gguf", MMPROJ])
def test_a_file_that_was_cut_short_is_named_before_anything_is_made(f16, name, bench, home):
    damaged = f16.with_name(name)
    damaged.write_bytes(damaged.read_bytes()[:-2000])
    assert str(damaged) in refusal("sweep", f16, "--quant", "q8_0", "--bench", bench)
    assert list((home / "sweeps").iterdir()) == []
