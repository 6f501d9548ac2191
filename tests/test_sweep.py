"""`sweep`, and the importance matrix."""

import json
import shutil

import pytest

from edge_heron_models.bundle import open_bundle
from tests.support import toys
from tests.support.cli import invoke, refusal, report
from tests.support.data import shared
from tests.support.judge import completion
from tests.support.pilot import drive

QUANTS = ("--quant", "q4_k_m,q8_0,q2_k")


@pytest.fixture(scope="module")
def swept(toy_checkpoint, tmp_path_factory):
    """A finished sweep: its command, and its cache."""
    folder = tmp_path_factory.mktemp("sweep")
    bench = toys.write_benchmark(folder / "toys")
    command = (
        "sweep",
        toy_checkpoint,
        "--bench",
        bench,
        "--out",
        folder / "out",
        "--max-new-tokens",
        12,
        *QUANTS,
    )
    invoke(*command, "--db", folder / "cache.db")
    return command, folder


@pytest.fixture
def again(swept, home):
    home.mkdir()
    shutil.copy(swept[1] / "cache.db", home)
    return lambda *options: json.loads(invoke(*swept[0], *options, "--json").stdout)


def test_drift_grows_as_size_falls_and_a_rerun_does_nothing_again(again, swept, monkeypatch):
    monkeypatch.setattr("edge_heron.jobs.sweep.bundles.quantize", None)
    monkeypatch.setattr("edge_heron.jobs.sweep.drift.Decoder", None)
    before, result = report(), again()
    rows = result["candidates"]
    assert [row["quant"] for row in rows] == ["q8_0", "q4_k_m", "q2_k"]
    assert 0 < rows[0]["mean_kl"] < rows[1]["mean_kl"] < rows[2]["mean_kl"]
    assert all(row["peak_memory_bytes"] < 4e8 and row["tokens_per_s"] > 0 for row in rows)  # no PyTorch in it
    assert (result["recommended"], report()) == ("q4_k_m", before)
    assert "Scores are not in yet" in result["reason"]


def test_a_sweeps_bundle_is_the_one_that_convert_makes(swept, toy_bundle):
    assert open_bundle(swept[1] / "out/q4_k_m").fingerprint == open_bundle(toy_bundle).fingerprint


def test_its_drift_is_what_verify_finds_against_the_source(again, swept, toy_checkpoint):
    options = ("--source", toy_checkpoint, "--bench", swept[1] / "toys", "--max-new-tokens", 12, "--json")
    verified = json.loads(invoke("verify", swept[1] / "out/q8_0", *options).stdout)
    assert again()["candidates"][0]["mean_kl"] == pytest.approx(verified["mean_kl"], rel=0.2)


def test_the_limits_change_the_recommendation(again):
    assert again("--max-kl", 5)["recommended"] == "q2_k"
    strict = again("--max-kl", 0)
    assert (strict["recommended"], "above the limit" in strict["reason"]) == ("q8_0", True)
    assert again("--max-memory", "20MB")["recommended"] is None


def test_a_clearly_lower_score_rules_a_quantization_out(again, judge):

    names = {row["quant"]: row["run"] for row in again("--max-kl", 5)["candidates"]}
    for quant, marks in (("q2_k", "8 1"), ("q8_0", "8 8"), ("q4_k_m", "8 8")):
        judge.reply = lambda body, marks=marks: completion(marks)
        invoke("sync", "--run", names[quant])
    result = again("--max-kl", 5)
    assert (result["recommended"], result["judge"]) == ("q4_k_m", "gpt-4o-2024-11-20")
    assert "Smaller ones score lower" in result["reason"]
    assert "Ship q4_k_m" in invoke("report").stdout


def test_the_ui_and_the_page_show_the_table(again, tmp_path):
    async def scenario(user):
        await user.press("5")
        await user.sees("q4_k_m ←", "Ship q4_k_m", "top-1")

    drive(scenario)
    invoke("report", "--html", tmp_path / "page.html")
    assert "Ship q4_k_m" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_what_cannot_be_swept_is_refused(swept, tmp_path):
    command = swept[0]
    assert "--quant takes a list" in refusal(*command, "--quant", "q9")
    assert "none of q8_0, q4_k_m, q2_k fits" in refusal(*command, "--max-memory", "20MB")
    assert "also evaluated" in refusal(*command, "--calibrate", swept[1] / "toys")
    assert "other weights" in refusal("sweep", toys.write_checkpoint(tmp_path / "toy", seed=1), *command[2:])


def test_calibration_lowers_drift_at_the_same_size_on_images_that_it_has_not_seen(mini, tmp_path):
    shutil.copytree(mini("f16"), tmp_path / "f16")
    options = (
        "--bench",
        shared("heron-bench"),
        "--limit",
        30,
        "--quant",
        "q4_0",  # at q4_k_m, the miniature's gain is within the noise; see docs/sweeps.md
        "--out",
        tmp_path,
        "--json",
    )
    plain, calibrated = (
        json.loads(invoke("sweep", shared("heron-git-mini"), *options, *extra).stdout)["candidates"][0]
        for extra in ((), ("--calibrate", shared("heron-bench")))
    )
    assert calibrated["bytes"] == pytest.approx(plain["bytes"], abs=1000)
    assert calibrated["mean_kl"] < 0.8 * plain["mean_kl"]


def test_a_run_on_the_images_of_the_calibration_is_warned_of(toy_checkpoint, bench, tmp_path):
    invoke("convert", toy_checkpoint, "--out", tmp_path / "bundle", "--calibrate", bench)
    result = invoke("run", "--model", tmp_path / "bundle", "--bench", bench, "--max-new-tokens", 1)
    assert "calibrated on 3 of these images" in result.stderr
    assert report()[0]["name"] == "toy-q4_k_m-calibrated-max1@toys"
