"""`list`, `show`, `rename` and `remove`."""

import json
import os
import shutil

import click
import pytest
from click.testing import CliRunner

from edge_heron.benchmarks.load import load_benchmark
from edge_heron.cli.main import cli
from edge_heron.files.owned import RECORD
from tests.support.cli import invoke, refusal, report, texts
from tests.support.data import write_rows
from tests.support.folders import contents


@pytest.fixture
def installed(toy_bundle, home, use_hub, unreachable):
    """One bundle, and a sweep's two, which share their files."""
    use_hub(unreachable)
    shutil.copytree(toy_bundle, home / "models/toy-ready")
    shutil.copytree(toy_bundle, home / "sweeps/toy-fp32/q4_k_m")
    shutil.copytree(home / "sweeps/toy-fp32/q4_k_m", home / "sweeps/toy-fp32/twin", copy_function=os.link)
    return sum(path.stat().st_size for path in toy_bundle.iterdir())


def listed(kind):
    return {item["name"]: item for item in json.loads(invoke("list", kind, "--json").stdout)[kind]}


def test_models_are_listed_with_their_disk_use_and_run_by_their_whole_name(installed, bench):
    names = ["toy-ready", "toy-fp32-q4_k_m", "toy-fp32-twin", "sweeps/toy-fp32"]
    assert {name: item["bytes"] for name, item in listed("models").items()} == dict.fromkeys(names, installed)
    assert (
        "1 answered"
        in invoke("run", "--model", "toy-ready", "--bench", bench, "--limit", 1, "--max-new-tokens", 1).stderr
    )
    for near in ("ready", "toy-raedy"):
        assert "did you mean toy-ready" in refusal("run", "--model", near, "--bench", bench)
    assert "q4_k_m, fp32 encoder" in invoke("show", "twin").stdout
    assert all(name in invoke("list").stdout for name in ("toy-ready", "toy-q4_k_m-max1@toys", "heron-bench"))


def test_removing_a_model_says_what_it_frees_and_a_renamed_one_keeps_its_answers(installed, bench, home):
    assert "frees 0.0 MB" in invoke("remove", "toy-fp32-twin", "--yes").stderr
    run = ("--bench", bench, "--limit", 1, "--max-new-tokens", 1)
    invoke("run", "--model", "toy-ready", *run)
    assert "cannot name a folder" in refusal("rename", "toy-ready", "../out")
    assert "a published model" in refusal("rename", "toy-ready", "smolvlm-256m")
    assert "already" in refusal("rename", "toy-ready", "toy-fp32-q4_k_m")
    invoke("rename", "toy-ready", "winner")
    invoke("remove", "sweeps/toy-fp32", "-y")
    assert list(listed("models")) == ["winner"]
    assert "1 from the cache" in invoke("run", "--model", "winner", *run).stderr


def test_removing_a_run_asks_first_and_keeps_the_verdicts_that_another_shares(
    imported, judge, bench, tmp_path
):
    rows = [{"question_id": i, "text": f"答え {i}" if i < 6 else "別"} for i in range(9)]
    invoke("import", write_rows(tmp_path / "b.jsonl", rows), "--bench", bench, "--name", "other")
    invoke("sync")
    assert "with 3 answers and 3 verdicts, which cost $0.01" in invoke("remove", "mine", status=1).stderr
    assert CliRunner().invoke(cli, ["remove", "mine"], input="n\n").exit_code == 1
    assert len(report()) == 2
    assert CliRunner().invoke(cli, ["remove", "mine"], input="y\n").exit_code == 0
    assert [(entry["name"], entry["judged"]) for entry in report()] == [("other", 9)]
    invoke("sync")
    assert len(judge.chats) == 12


def test_a_renamed_run_keeps_its_imported_marks(bench, answers, tmp_path):
    reviews = write_rows(tmp_path / "r.jsonl", [{"question_id": i, "tuple": [8, 4]} for i in range(9)])
    for name in ("first", "second"):
        invoke("import", answers, "--bench", bench, "--name", name, "--reviews", reviews, "--judge", "j")
    assert "already" in refusal("rename", "first", "second")
    invoke("rename", "first", "[新しい]'名前")
    assert [(entry["name"], entry["pooled"]) for entry in report()] == [("[新しい]'名前", 50), ("second", 50)]


def test_any_unambiguous_part_of_a_runs_name_will_do_for_reading(imported, judge, bench, answers):
    invoke("import", answers, "--bench", bench, "--name", "mine too")
    invoke("sync", "--run", "TOO")
    assert texts("too") == texts("mine")
    assert report("--run", "too")[0]["judged"] == 9
    assert "B: mine too" in invoke("compare", "mine", "too").stdout
    assert "'min' could mean mine, mine too" in refusal("export", "min")


def test_show_lists_a_runs_answers_and_gives_one_in_full(imported, judge):
    invoke("sync")
    assert invoke("show", "mine").stdout.count("6/8") == 9
    one = invoke("show", "mine", 3).stdout
    assert one.index("答え 3") < one.index("Reference") < one.index("The second is vaguer.")
    assert "has no question 99" in refusal("show", "mine", 99)


def test_remove_and_rename_take_whole_names_and_suggest_near_ones(installed, bench, answers):
    for name in ("exp1", "exp10"):
        invoke("import", answers, "--bench", bench, "--name", name)
    invoke("remove", "exp1", "--yes")
    before = invoke("list", "--json").stdout
    for typed, near in {"exp1": "exp10", "EXP10": "exp10", "ready": "toy-ready"}.items():
        assert f"did you mean {near}" in refusal("remove", typed, "--yes")
        assert f"did you mean {near}" in refusal("rename", typed, "other")
    assert "edge-heron list" in refusal("remove", "zzz", "--yes")
    assert invoke("list", "--json").stdout == before


def test_a_name_that_two_things_share_removes_neither(installed, bench, answers, home):
    invoke("import", answers, "--bench", bench, "--name", "toy-ready")
    assert "run:toy-ready, bundle:toy-ready" in refusal("remove", "toy-ready", "--yes")
    invoke("remove", "run:toy-ready", "--yes")
    shutil.copytree(home / "models/toy-ready", home / "spare/toy-ready")
    assert "models/toy-ready, spare/toy-ready" in refusal("remove", "toy-ready", "--yes")
    invoke("remove", "spare/toy-ready", "--yes")
    assert "toy-ready" in listed("models")


def confirm_after(monkeypatch, meanwhile, name):
    """Runs `remove`, and does something else while it waits for its answer."""
    monkeypatch.setattr(click, "confirm", lambda *_, **__: bool(meanwhile()))
    return CliRunner().invoke(cli, ["remove", name], catch_exceptions=False)


def test_a_confirmed_remove_takes_no_other_run_when_its_own_has_gone(bench, answers, monkeypatch):
    for name in ("q4", "q4-calibrated"):
        invoke("import", answers, "--bench", bench, "--name", name)
    confirm_after(monkeypatch, lambda: invoke("remove", "q4", "--yes"), "q4")
    assert list(listed("runs")) == ["q4-calibrated"]


def test_a_confirmed_remove_spares_a_bundle_that_has_taken_the_name(installed, home, monkeypatch):
    def swap():
        invoke("rename", "toy-ready", "earlier")
        return invoke("rename", "toy-fp32-twin", "toy-ready")

    result = confirm_after(monkeypatch, swap, "toy-ready")
    assert (result.exit_code, "has changed meanwhile" in result.stderr) == (1, True)
    assert listed("models")["toy-ready"]["bytes"] == installed


def test_the_users_files_outlast_a_bundle_and_a_sweeps_folder(installed, home):
    mine = ["models/toy-ready/NOTES.txt", "sweeps/toy-fp32/drift.json", "sweeps/toy-fp32/twin/tokenizer.json"]
    for name in mine:
        (home / name).write_text('{"mine": 1}')
    assert "stay: NOTES.txt" in invoke("remove", "toy-ready", "--yes").stderr
    invoke("remove", "sweeps/toy-fp32", "--yes")
    assert (sorted(contents(home)), listed("models")) == (mine, {})


def test_removing_a_link_leaves_the_bundle_behind_it(bundle, home):
    (home / "models").mkdir(parents=True)
    (home / "models/linked").symlink_to(bundle)
    before = contents(bundle)
    invoke("remove", "linked", "--yes")
    assert (contents(bundle), list((home / "models").iterdir())) == (before, [])


@pytest.mark.parametrize("name", ["shop", "sample", "heron-bench"])
def test_a_benchmark_of_the_users_own_in_the_data_directory_is_never_removed(bench, home, name, hub):
    before = contents(shutil.copytree(bench, home / "benchmarks" / name))
    assert "keeps no run, model or benchmark" in refusal("remove", name, "--yes")
    assert contents(home / "benchmarks" / name) == before


@pytest.mark.parametrize("name", ["sample", "drawn"])
def test_drawn_pictures_are_removed_by_their_record(name):
    images = load_benchmark(name).images
    changed, lost, *_ = sorted(images.iterdir())
    mine = {f"images/{changed.name}": b"retouched", "images/mine.png": b"photo"}
    for file, data in mine.items():
        (images.parent / file).write_bytes(data)
    lost.unlink()
    assert load_benchmark(name).image_path(lost.name).is_file()
    invoke("remove", name, "--yes")
    assert contents(images.parent) == mine


def test_a_record_cannot_name_a_file_outside_its_folder(tmp_path):
    folder, outside = load_benchmark("sample").images.parent, tmp_path / "photo.png"
    outside.write_text("mine")
    (folder / "link").symlink_to(tmp_path)
    names = ["../../../photo.png", str(outside), "link/photo.png"]
    (folder / RECORD).write_text(json.dumps(dict.fromkeys(names, "")))
    invoke("remove", "sample", "--yes")
    assert outside.read_text() == "mine"


def test_init_keeps_what_its_folder_holds(tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/notes.txt").write_text("mine")
    invoke("init", tmp_path / "own")
    made = contents(tmp_path / "own")
    assert (made["notes.txt"], RECORD in made) == (b"mine", False)
    assert "already exists" in refusal("init", tmp_path / "own")
    assert contents(tmp_path / "own") == made
