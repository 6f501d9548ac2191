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
    )
    invoke(*command, *QUANTS, "--db", folder / "cache.db")
    mark_timings(folder / "cache.db", unsteady=None)  # other tests ran beside it
    mark_timings(folder / "cache.db", answer_s=1.0)  # so that no choice depends on this machine's speed
    invoke(*command, *QUANTS, "--db", folder / "cache.db")
    return command, folder


def mark_timings(db, **changes):
    with open_store(db) as store:
        for run in list_runs(store):
            save_latency(store, run.name, replace(load_latency(store, run.name), **changes))


@pytest.fixture
def again(swept, home):
    home.mkdir()
    shutil.copy(swept[1] / "cache.db", home)

    def sweep(*options, status=0):
        quants = () if "--quant" in options else QUANTS
        return json.loads(invoke(*swept[0], *quants, *options, "--json", status=status).stdout)

    return sweep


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
    assert rows[0]["licence"] == open_bundle(Path(rows[0]["path"])).manifest.licence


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
    assert (strict["recommended"], "more than the limit" in strict["card"]["cautions"][0]) == ("q8_0", True)
    assert again("--max-memory", "20MB", status=1)["recommended"] is None


def test_a_clearly_lower_score_rules_a_quantization_out(again, judge):

    names = {row["quant"]: row["run"] for row in again("--max-kl", 5)["candidates"]}
    for quant, marks in (("q2_k", "8 1"), ("q8_0", "8 8"), ("q4_k_m", "8 8")):
        judge.reply = lambda body, marks=marks: completion(marks)
        invoke("sync", "--run", names[quant])
    result = again("--max-kl", 5)
    assert (result["recommended"], result["judge"]) == ("q4_k_m", "gpt-4o-2024-11-20")
    assert "It beat q2_k by 87.5 points" in " ".join(result["evidence"])
    assert invoke("report").stdout.startswith("The best candidate is toy q4_k_m.")
    assert again("--max-kl", 5, "--min-score", 50)["card"]["headline"] == "Ship toy q4_k_m."


def test_a_sweep_survives_a_narrower_one_a_merge_and_an_import_over_its_run(again, swept, answers, tmp_path):
    def advice(*options):
        said = invoke("report", *options).stdout
        return sorted(re.findall(r"^The best candidate is toy (\S+)\.", said, re.MULTILINE))

    wide = again("--max-kl", 5)
    again("--quant", "q8_0")
    assert advice() == advice("--run", wide["candidates"][0]["run"]) == ["q2_k", "q8_0"]
    invoke("merge", swept[1] / "cache.db", "--suffix", "@board")
    assert advice() == ["q2_k", "q4_k_m", "q8_0"]
    name = wide["recommended_run"]
    invoke("import", answers, "--bench", swept[1] / "toys", "--name", name, "--replace")
    assert advice() == ["q4_k_m", "q4_k_m", "q8_0"]
    assert "q2_k is out. Its run has been replaced" in invoke("report").stdout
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
        invoke(
            "sweep", source, toy_bundle, write_pair(tmp_path / "pair"), "--both-tilings", *common, status=1
        ).stdout
    )
    assert [(c["model"], c["quant"], c["setting"], c["mean_kl"] is None) for c in found["candidates"]] == [
        ("smol", "q8_0", "", False),
        ("smol", "q8_0", "untiled", False),
        ("toy", "q4_k_m", "", True),
        ("toy", "q8_0", "", False),
    ]
    assert all(0 < c["first_token_s"] <= c["latency_s"] <= c["latency_p95_s"] for c in found["candidates"])
    assert (found["judge"], found["outcome"], found["recommended_path"]) == (
        "rules",
        "no better than constant",
        None,
    )
    assert "--no-tiling" in found["candidates"][1]["serve"]
    config = json.loads((source / "preprocessor_config.json").read_text()) | {"image_mean": [0.9, 0.1, 0.1]}
    (source / "preprocessor_config.json").write_text(json.dumps(config))
    result = invoke("sweep", source, "--no-tiling", *common, status=1)
    assert open_bundle(
        Path(json.loads(result.stdout)["candidates"][0]["path"])
    ).manifest.model.image_mean == (
        0.9,
        0.1,
        0.1,
    )


def test_prompts_and_several_images_reach_the_drift_and_the_serve_command(converted, toy_smolvlm, tmp_path):
    bench = write_table(tmp_path / "own", [{"image": "0.png", "question": "what", "answer": "sky"}])
    shutil.copy(bench / "0.png", bench / "1.png")
    (bench / "questions.csv").write_text("image_1,image_2,question,answer\n0.png,1.png,which,sky\n")
    options = ("--bench", bench, "--quant", "q8_0", "--max-new-tokens", 2, "--system", "Be brief; say $X")
    found = json.loads(invoke("sweep", converted(toy_smolvlm, "f16"), *options, "--json", status=1).stdout)
    (candidate,) = found["candidates"]
    assert candidate["mean_kl"] > 0
    _, name, *arguments = shlex.split(candidate["serve"])
    given = cli.commands[name].make_context(name, arguments, click.Context(cli)).params
    assert (given["system"], given["max_new_tokens"]) == ("Be brief; say $X", 2)
    assert not list((tmp_path / "home").rglob(".embeddings-*"))


def test_ready_models_are_swept_with_no_torch_and_a_latency_limit_rules_them_out(again, swept, monkeypatch):
    monkeypatch.setattr("edge_heron.device.extras.missing_for_convert", lambda: ["torch"])
    bundles = [swept[1] / "out" / quant for quant in ("f16", "q8_0")]
    options = ("--bench", swept[1] / "toys", "--max-new-tokens", 11, "--limit", 1, "--json")
    before = report()
    found = json.loads(invoke("sweep", *bundles, *options, "--max-latency", 1e-9, status=1).stdout)
    assert (found["recommended"], "--max-latency" in found["candidates"][0]["excluded"]) == (None, True)
    assert report() == before  # neither answered the benchmark
    found = json.loads(invoke("sweep", *bundles, *options).stdout)
    assert [c["mean_kl"] > 0 for c in found["candidates"]] == [False, True]


def test_the_ui_and_the_page_show_the_table(again, tmp_path):
    async def scenario(user):
        await user.press("5")
        await user.sees("B q4_k_m", "The best candidate is toy q4_k_m", "top-1")

    drive(scenario)
    invoke("report", "--html", tmp_path / "page.html")
    assert "The best candidate is toy q4_k_m" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_what_cannot_be_swept_is_refused(swept):
    command = swept[0]
    assert "--quant takes a list" in refusal(*command, "--quant", "q9")
    assert "No candidate meets the limits" in refusal(*command, *QUANTS, "--max-memory", "20MB")
    assert "only one value" in invoke(*command, "--system", "a", "--system", "b", status=2).stderr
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


@pytest.fixture
def quick(bench, one_process):
    def sweep(*arguments, status=0):
        said = invoke("sweep", *arguments, "--bench", bench, "--max-new-tokens", 2, "--json", status=status)
        return json.loads(said.stdout), said.stderr

    return sweep


def test_each_prompt_is_a_candidate_and_the_table_says_which_is_which(quick, toy_bundle):
    found, _ = quick(toy_bundle, "--prompt", "{question}", "--prompt", "Briefly: {question}")
    assert [(c["name"], c["prompt"]) for c in found["candidates"]] == [
        ("q4_k_m prompt 1", None),
        ("q4_k_m prompt 2", "Briefly: {question}"),
    ]
    assert [entry["settings"].get("prompt") for entry in report() if entry["answered"] == 9] != [None, None]
    assert "Prompt 2 is: Briefly: {question}" in invoke("report", found["name"]).stdout
    assert "Briefly" in found["candidates"][1]["serve"]


@pytest.mark.parametrize("damage", ["decoder.gguf", "manifest.json"])
def test_a_damaged_candidate_is_shown_as_failed_and_the_others_go_on(
    quick, bundle, converted, toy_checkpoint, damage, tmp_path
):
    (bundle / damage).write_bytes((bundle / damage).read_bytes()[:100])
    (junk := tmp_path / "junk.gguf").write_text("not a model")
    found, _ = quick(bundle, junk, converted(toy_checkpoint, "q8_0"))
    assert sorted(bool(c["failure"]) for c in found["candidates"]) == [False, True, True]
    assert found["recommended"] == "q8_0"
    assert damage in invoke("report").stdout
    assert damage in refusal("sweep", bundle, "--bench", "sample")


def test_a_missing_image_fails_the_command_and_keeps_the_rest(quick, toy_bundle, bench):
    (bench / "images/1.png").unlink()
    found, said = quick(toy_bundle, status=1)
    assert (found["candidates"][0]["failure"], report()[0]["answered"]) == (None, 6)
    assert "no candidate could answer 3 questions" in said


def test_a_limit_scores_every_candidate_on_those_questions_alone(mini, shapes_by_rule, one_process):
    invoke("run", "--model", mini("f16"), "--bench", shapes_by_rule)
    said = invoke(
        "sweep", mini("f16"), "--quant", "f16,q8_0", "--bench", shapes_by_rule, "--limit", 9, "--json"
    )
    found = json.loads(said.stdout)
    assert (found["questions"], len({str(c["interval"]) for c in found["candidates"]})) == (9, 1)
    assert found["card"]["result"].startswith("It got 9 of 9 right")
