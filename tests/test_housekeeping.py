"""`list`, `show`, `rename` and `remove`."""

import json
import os
import shutil

import pytest
from click.testing import CliRunner

from edge_heron.cli.main import cli
from tests.support.cli import invoke, refusal, report, texts
from tests.support.data import write_rows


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


def test_models_are_listed_with_their_disk_use_and_run_by_a_part_of_their_name(installed, bench):
    names = ["toy-ready", "toy-fp32-q4_k_m", "toy-fp32-twin", "sweeps/toy-fp32"]
    assert {name: item["bytes"] for name, item in listed("models").items()} == dict.fromkeys(names, installed)
    assert (
        "1 answered"
        in invoke("run", "--model", "ready", "--bench", bench, "--limit", 1, "--max-new-tokens", 1).stderr
    )
    assert "could mean toy-fp32-q4_k_m, toy-fp32-twin" in refusal("run", "--model", "fp32", "--bench", bench)
    assert "q4_k_m, fp32 encoder" in invoke("show", "twin").stdout
    assert all(name in invoke("list").stdout for name in ("toy-ready", "toy-q4_k_m-max1@toys", "heron-bench"))


def test_removing_a_model_says_what_it_frees_and_a_renamed_one_keeps_its_answers(installed, bench, home):
    assert "frees 0.0 MB" in invoke("remove", "twin", "--yes").stderr
    run = ("--bench", bench, "--limit", 1, "--max-new-tokens", 1)
    invoke("run", "--model", "ready", *run)
    assert "cannot name a folder" in refusal("rename", "toy-ready", "../out")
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
    assert CliRunner().invoke(cli, ["remove", "min"], input="y\n").exit_code == 0
    assert [(entry["name"], entry["judged"]) for entry in report()] == [("other", 9)]
    invoke("sync")
    assert len(judge.chats) == 12


def test_a_renamed_run_keeps_its_imported_marks(bench, answers, tmp_path):
    reviews = write_rows(tmp_path / "r.jsonl", [{"question_id": i, "tuple": [8, 4]} for i in range(9)])
    for name in ("first", "second"):
        invoke("import", answers, "--bench", bench, "--name", name, "--reviews", reviews, "--judge", "j")
    assert "already" in refusal("rename", "first", "second")
    invoke("rename", "fir", "[新しい]'名前")
    assert [(entry["name"], entry["pooled"]) for entry in report()] == [("[新しい]'名前", 50), ("second", 50)]


def test_any_unambiguous_part_of_a_runs_name_will_do(imported, judge, bench, answers):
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
