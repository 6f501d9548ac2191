"""`sweep`, and the importance matrix."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import click
import pytest

from edge_heron.benchmarks.load import load_benchmark
from edge_heron.cli.main import cli
from edge_heron.device.meter import OthersLoad
from edge_heron.events import ignore
from edge_heron.files.paths import default_cache
from edge_heron.jobs.sweep.latency import measure_latency, sample_questions
from edge_heron.records.decoding import Decoding
from edge_heron.records.model import Model
from edge_heron.runtime.vision.encoder import Encoder
from edge_heron.store.database import open_store
from edge_heron.store.measurements import load_latency, save_latency
from edge_heron.store.runs import list_runs, run_answers
from edge_heron_models.bundle import open_bundle
from tests.support import toys
from tests.support.cli import invoke, refusal, report
from tests.support.data import shared
from tests.support.judge import completion
from tests.support.made_up import write_table
from tests.support.pilot import drive
from tests.support.toy_gguf import write_pair

pytestmark = pytest.mark.slow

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
    mark_timings(folder / "cache.db", unsteady=None)  # other tests ran beside it
    return command, folder


def mark_timings(db, **changes):
    with open_store(db) as store:
        for run in list_runs(store):
            save_latency(store, run.name, replace(load_latency(store, run.name), **changes))


@pytest.fixture
def again(swept, home):
    home.mkdir()
    shutil.copy(swept[1] / "cache.db", home)
    return lambda *options: json.loads(invoke(*swept[0], *options, "--json").stdout)


def test_drift_grows_as_size_falls_and_a_rerun_does_nothing_again(again, swept, monkeypatch):
    monkeypatch.setattr("edge_heron.jobs.sweep.bundles.quantize", None)
    monkeypatch.setattr("edge_heron.runtime.self_test.SelfTest.decoder", None)
    before, result = report(), again()
    rows = result["candidates"]
    assert [row["quant"] for row in rows] == ["q8_0", "q4_k_m", "q2_k"]
    assert 0 < rows[0]["mean_kl"] < rows[1]["mean_kl"] < rows[2]["mean_kl"]
    assert all(row["peak_memory_bytes"] < 4e8 and row["tokens_per_s"] > 0 for row in rows)  # no PyTorch in it
    assert (result["recommended"], report()) == ("q4_k_m", before)
    assert "Scores are not in yet" in result["reason"]


def test_each_image_is_encoded_once_for_all_the_quantizations(swept):
    with open_store(swept[1] / "cache.db") as store:
        times = [
            [held.generated.timing.encode_ms for held in run_answers(store, run.name).values()]
            for run in list_runs(store)
        ]
    assert times[0] == times[1] == times[2]  # no clock gives the same time twice
    assert len(set(times[0])) == 3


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


def test_a_sweep_survives_a_narrower_one_a_merge_and_an_import_over_its_run(again, swept, answers, tmp_path):
    def advice(*options):
        return re.findall(r"^Ship (\S+)\.", invoke("report", *options).stdout, re.MULTILINE)

    wide = again("--max-kl", 5)
    again("--quant", "q8_0")
    assert advice() == advice("--run", wide["candidates"][0]["run"]) == ["q2_k", "q8_0"]
    invoke("merge", swept[1] / "cache.db", "--suffix", "@board")
    assert advice() == ["q2_k", "q8_0", "q4_k_m"]
    name = wide["recommended_run"]
    invoke("import", answers, "--bench", swept[1] / "toys", "--name", name, "--replace")
    assert advice() == ["q2_k", "q8_0", "q4_k_m"]
    assert "The run of q2_k has been replaced" in invoke("report").stdout
    assert (report("--run", name)[0]["device"], report("--run", name)[0]["drift"]) == (None, None)


def test_several_models_share_one_table_and_a_corrected_config_is_noticed(toy_smolvlm, toy_bundle, tmp_path):
    source, rows = (
        shutil.copytree(toy_smolvlm, tmp_path / "smol"),
        [{"image": "0.png", "question": "what", "answer": "sky"}],
    )
    common = (
        "--bench",
        write_table(tmp_path / "own", rows),
        "--max-new-tokens",
        2,
        "--quant",
        "q8_0",
        "--json",
    )
    found = json.loads(
        invoke("sweep", source, toy_bundle, write_pair(tmp_path / "pair"), "--both-tilings", *common).stdout
    )
    assert [(c["model"], c["quant"], c["setting"], c["mean_kl"] is None) for c in found["candidates"]] == [
        ("smol", "q8_0", "", False),
        ("smol", "q8_0", "untiled", False),
        ("toy", "q4_k_m", "", True),
        ("toy", "q8_0", "", False),
    ]
    assert all(0 < c["first_token_s"] <= c["latency_s"] <= c["latency_p95_s"] for c in found["candidates"])
    assert (found["judge"], Path(found["recommended_path"]).exists()) == ("rules", True)
    assert "--no-tiling" in found["candidates"][1]["serve"]
    config = json.loads((source / "preprocessor_config.json").read_text()) | {"image_mean": [0.9, 0.1, 0.1]}
    (source / "preprocessor_config.json").write_text(json.dumps(config))
    result = invoke("sweep", source, "--no-tiling", *common)
    assert open_bundle(Path(json.loads(result.stdout)["recommended_path"])).manifest.model.image_mean == (
        0.9,
        0.1,
        0.1,
    )


def test_prompts_and_several_images_reach_the_drift_and_the_serve_command(converted, toy_smolvlm, tmp_path):
    bench = write_table(tmp_path / "own", [{"image": "0.png", "question": "what", "answer": "sky"}])
    shutil.copy(bench / "0.png", bench / "1.png")
    (bench / "questions.csv").write_text("image_1,image_2,question,answer\n0.png,1.png,which,sky\n")
    options = ("--bench", bench, "--quant", "q8_0", "--max-new-tokens", 2, "--system", "Be brief; say $X")
    found = json.loads(invoke("sweep", converted(toy_smolvlm, "f16"), *options, "--json").stdout)
    (candidate,) = found["candidates"]
    assert candidate["mean_kl"] > 0
    _, name, *arguments = shlex.split(candidate["serve"])
    given = cli.commands[name].make_context(name, arguments, click.Context(cli)).params
    assert (given["system"], given["max_new_tokens"]) == ("Be brief; say $X", 2)
    assert not list((tmp_path / "home").rglob(".embeddings-*"))


def test_ready_models_are_swept_with_no_torch_and_a_latency_limit_rules_them_out(again, swept, monkeypatch):
    monkeypatch.setattr("edge_heron.device.extras.missing_for_convert", lambda: ["torch"])
    bundles = [swept[1] / "out" / quant for quant in ("f16", "q8_0")]
    options = (
        "--bench",
        swept[1] / "toys",
        "--max-new-tokens",
        12,
        "--limit",
        1,
        "--max-latency",
        1e-9,
        "--json",
    )
    found = json.loads(invoke("sweep", *bundles, *options).stdout)
    assert [c["mean_kl"] > 0 for c in found["candidates"]] == [False, True]
    assert (found["recommended"], "--max-latency" in found["candidates"][0]["excluded"]) == (None, True)


def test_the_ui_and_the_page_show_the_table(again, tmp_path):
    async def scenario(user):
        await user.press("5")
        await user.sees("B q4_k_m", "Ship q4_k_m", "top-1")

    drive(scenario)
    invoke("report", "--html", tmp_path / "page.html")
    assert "Ship q4_k_m" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_what_cannot_be_swept_is_refused(swept):
    command = swept[0]
    assert "--quant takes a list" in refusal(*command, "--quant", "q9")
    assert "none of q8_0, q4_k_m, q2_k fits" in refusal(*command, "--max-memory", "20MB")
    assert "also evaluated" in refusal(*command, "--calibrate", swept[1] / "toys")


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


def test_a_run_leaves_out_the_images_of_the_calibration(toy_checkpoint, bench, tmp_path):
    invoke("convert", toy_checkpoint, "--out", tmp_path / "bundle", "--calibrate", bench)
    run = ("run", "--model", tmp_path / "bundle", "--bench", bench, "--max-new-tokens", 1)
    assert "calibrated on every image" in refusal(*run)
    toys.picture(99).save(bench / "images/0.png")
    assert "Left out: 6 of 9 questions" in invoke(*run).stderr
    assert [(entry["name"], entry["answered"]) for entry in report()] == [
        ("toy-q4_k_m-calibrated-max1@toys", 3)
    ]


def test_latency_is_the_time_that_passed_with_every_image_really_encoded(toy_bundle, bench, monkeypatch):
    invoke("doctor", "--model", toy_bundle)
    clock = SimpleNamespace(now=0, perf_counter=lambda: clock.now)
    encode = Encoder.encode

    def slowly(encoder, tile):
        clock.now += 2
        return encode(encoder, tile)

    monkeypatch.setattr(Encoder, "encode", slowly)
    monkeypatch.setattr("edge_heron.jobs.sweep.latency.time", clock)
    benchmark = load_benchmark(str(bench))
    asked = (Model(toy_bundle), benchmark, sample_questions(benchmark.questions), "", Decoding(2))
    for _ in range(2):
        timed = measure_latency(*asked, on_event=ignore, confirm=None)
        assert (timed.answer_s, timed.first_token_p95_s, timed.cold_start_s) == (2, 2, 2)


def test_timings_are_taken_again_only_if_they_were_noisy(again):
    mark_timings(default_cache(), answer_s=999.0)
    assert {row["latency_s"] for row in again()["candidates"]} == {999}
    mark_timings(default_cache(), unsteady="the device reached 91 °C")
    assert max(row["latency_s"] for row in again()["candidates"]) < 999


def test_another_programs_work_counts_as_load_and_is_warned_of(toy_bundle, bench, monkeypatch, one_process):
    load = OthersLoad()
    subprocess.run([sys.executable, "-c", "import time\nwhile time.process_time() < 0.5: pass"], check=True)
    assert load.share() > 0

    monkeypatch.setattr(OthersLoad, "share", lambda _: 0.4)
    said = invoke("sweep", toy_bundle, "--bench", bench, "--max-new-tokens", 2).stdout
    assert "other programs took 40% of the processor" in " ".join(said.split())
