"""A Heron-Bench folder with no rule.json, as the hub ships it."""

import json
import shutil
import threading

import pytest

from edge_heron import api
from edge_heron.events import Answered, Judged, Notice
from edge_heron.jobs.sync.options import SyncOptions
from edge_heron.jobs.sync.watch import watch
from edge_heron.store.database import open_store
from tests.support.cli import invoke, refusal, report
from tests.support.data import parse_rows, read_rows, shared, write_rows

pytestmark = pytest.mark.slow


@pytest.fixture
def rules(bench, tmp_path):
    """Taken out of the benchmark."""
    return (bench / "rule.json").rename(tmp_path / "rules.json")


@pytest.fixture
def whole(bench, rules, tmp_path):
    copy = shutil.copytree(bench, tmp_path / "whole")
    shutil.copy(rules, copy / "rule.json")
    return copy


@pytest.fixture
def run(toy_bundle, bench, rules):
    command = ("run", "--model", toy_bundle, "--bench", bench, "--max-new-tokens", 3, "--name", "toy")
    return lambda *more: invoke(*command, *more).stderr


@pytest.fixture
def take_in(answers, bench, rules):
    return lambda *more: invoke("import", answers, "--bench", bench, "--name", "mine", *more)


def other_rules(rules, path):
    path.write_text(rules.read_text().replace("Mark both", "Be harsh, and mark both"))
    return path


def test_it_runs_and_only_sync_asks_for_the_rubric(run, judge):
    assert "only sync needs" in run()
    assert report()[0]["answered"] == 9
    for command in (["sync"], ["sync", "--batch"], ["sync", "--dry-run"]):
        line = refusal(*command)
        assert all(way in line for way in ("edge-heron pull heron-bench", "rule.json", "--rules"))
    assert judge.requests == []


@pytest.mark.parametrize("way", ["flag", "folder", "pulled", "a run that has it"])
def test_with_the_rubric_it_is_the_run_that_it_would_have_been(run, rules, whole, bench, home, judge, way):
    run()
    device = report()[0]["device"]
    if way == "a run that has it":
        run("--bench", whole, "--name", "second")
    elif way != "flag":
        folder = bench if way == "folder" else home / "benchmarks/heron-bench"
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(rules, folder / "rule.json")
    invoke("sync", *(["--rules", rules] if way == "flag" else []))
    sent = sorted(map(json.dumps, judge.chats))

    assert "0 answered, 9 from the cache" in run()
    (entry,) = report("--run", "toy")
    assert (entry["judged"], entry["device"]) == (9, device)
    judge.requests.clear()
    run("--bench", whole, "--db", home / "usual.db")
    invoke("sync", "--db", home / "usual.db")
    assert sorted(map(json.dumps, judge.chats)) == sent
    assert report("--db", home / "usual.db")[0]["benchmark_key"] == entry["benchmark_key"]


def test_the_real_benchmark_sends_upstreams_requests(tmp_path):
    real = shared("heron-bench")
    folder = shutil.copytree(real, tmp_path / "hub", ignore=shutil.ignore_patterns("rule.json", "images"))
    invoke("import", real / "gpt4v_0404_ja.jsonl", "--bench", folder, "--name", "gpt-4v")
    ours = parse_rows(invoke("sync", "--dry-run", "--rules", real / "rule.json").stdout)
    theirs = read_rows(shared("expected/judge-requests-gpt4v.jsonl"))
    assert [body["messages"] for body in ours] == [row["body"]["messages"] for row in theirs]


def test_a_dry_run_keeps_no_rubric(take_in, rules, judge):
    take_in()
    assert len(parse_rows(invoke("sync", "--dry-run", "--rules", rules).stdout)) == 9
    assert "without a rubric" in refusal("sync")


def test_other_runs_are_judged_meanwhile(take_in, whole, judge):
    take_in()
    questions = read_rows(whole / "questions_ja.jsonl")
    write_rows(whole / "questions_ja.jsonl", [row | {"context": "別の説明"} for row in questions])
    take_in("--bench", whole, "--name", "other")
    assert "'mine'" in refusal("sync")
    assert [entry["judged"] for entry in report()] == [0, 9]
    invoke("sync", "--run", "other")


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"conv": {"role": "A", "prompt": "B"}}', "no rubric 'detail'"), ("<html>", "not valid JSON")],
)
def test_a_faulty_rule_file_changes_nothing(take_in, rules, judge, text, cause):
    take_in()
    before = report()
    rules.write_text(text)
    assert cause in refusal("sync", "--rules", rules)
    assert (report(), judge.requests) == (before, [])


def test_a_run_keeps_its_rubric_and_says_so(take_in, rules, judge, tmp_path):
    take_in()
    invoke("sync", "--rules", rules)
    assert "is not used" in invoke("sync", "--rules", other_rules(rules, tmp_path / "harsh.json")).stderr
    assert len(judge.chats) == 9


def test_of_two_rubrics_in_the_cache_none_is_guessed(take_in, rules, whole, judge):
    take_in("--bench", whole, "--name", "mild")
    other_rules(rules, whole / "rule.json")
    take_in("--bench", whole, "--name", "harsh")
    take_in()
    take_in("--name", "mild")  # a run that has one of them keeps it
    assert len({entry["benchmark_key"] for entry in report()}) == 3
    assert "'mine'" in refusal("sync")


def test_imported_marks_need_no_rubric_and_outlive_its_arrival(take_in, rules, judge, tmp_path):
    reviews = write_rows(tmp_path / "reviews.jsonl", [{"question_id": i, "tuple": [8, 4]} for i in range(9)])
    take_in("--reviews", reviews, "--judge", "theirs")
    assert report()[0]["scores"]["average"] == 50
    invoke("sync", "--rules", rules)
    take_in("--reviews", reviews, "--judge", "theirs")
    assert sorted(entry["scores"]["average"] for entry in report()) == [50, 75]


@pytest.mark.parametrize("back_to_the_device", [True, False])
def test_across_an_air_gap_the_caches_merge_either_way(run, rules, home, judge, back_to_the_device):
    run("--limit", 6)
    device, carried = home / "cache.db", shutil.copy(home / "cache.db", home / "carried.db")
    invoke("sync", "--rules", rules, "--db", carried)
    run()
    into, other = (device, carried) if back_to_the_device else (carried, device)
    untouched = other.read_bytes()
    invoke("merge", other, "--db", into)
    (entry,) = report("--db", into)
    assert (entry["answered"], entry["judged"], other.read_bytes()) == (9, 6, untouched)
    invoke("sync", "--db", into)
    assert (report("--db", into)[0]["judged"], len(judge.chats)) == (9, 9)


def test_a_merged_run_still_waits_for_its_rubric(take_in, judge, tmp_path):
    take_in("--db", tmp_path / "device.db")
    invoke("merge", tmp_path / "device.db")
    assert "without a rubric" in refusal("sync")


def test_a_rubric_that_arrives_mid_run_counts_for_all_its_answers(toy_bundle, bench, rules, whole, judge):
    def listen(event):
        if isinstance(event, Answered) and not judge.chats:
            api.sync(rules=rules)

    api.run(toy_bundle, bench, max_new_tokens=3, on_event=listen)
    api.sync()
    api.run(toy_bundle, whole, max_new_tokens=3, name="usual")
    assert [entry["judged"] for entry in report()] == [9, 9]


def test_a_watch_says_so_once_and_judges_when_the_file_is_there(
    take_in, rules, bench, home, judge, quick_watch, monkeypatch
):
    monkeypatch.setattr("edge_heron.jobs.sync.watch._PROBE_S", 0.02)
    take_in()
    stop, warnings = threading.Event(), []

    def listen(event):
        if isinstance(event, Notice) and "without a rubric" in event.text:
            warnings.append(event)
            threading.Timer(0.2, rules.rename, [bench / "rule.json"]).start()
        if isinstance(event, Judged) and len(judge.chats) == 9:
            stop.set()

    with open_store(home / "cache.db") as store:
        assert (watch(store, SyncOptions(), stop, listen).marked, len(warnings)) == (9, 1)
