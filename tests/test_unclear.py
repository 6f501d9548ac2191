"""Unclear answers: what may be said while they stand, and settling them."""

import json
from contextlib import closing

import pytest

from edge_heron.records.runs import IMPORTED
from edge_heron.records.sweeps import Candidate, SweepRecord
from edge_heron.reports.sweeps import sweep_of
from edge_heron.store.database import open_store
from tests.support.batch_judge import BatchJudge
from tests.support.cli import export, invoke, report
from tests.support.data import write_rows
from tests.support.judge import completion
from tests.support.made_up import write_table

COUNT = 30
HEDGE = "5 or 6"


@pytest.fixture
def take_in(tmp_path):
    rows = [
        {"id": n, "image": f"{n}.png", "question": f"How many in box {n + 10}?", "answer": 5}
        for n in range(COUNT)
    ]
    bench = write_table(tmp_path / "boxes", rows)

    def run(name, *answers):
        said = [*answers, *["9"] * (COUNT - len(answers))]
        write_rows(tmp_path / "a.jsonl", [{"question_id": n, "text": text} for n, text in enumerate(said)])
        invoke("import", tmp_path / "a.jsonl", "--bench", bench, "--name", name)

    return run


def by_rule(name):
    return next(entry for entry in report("--run", name) if entry["judge"] == "rules")


def verdict(a, b):
    return json.loads(invoke("compare", a, b, "--json").stdout)["pairs"][0]["verdict"]


def test_the_score_shows_how_far_they_could_lift_it_and_marks_settle_them(take_in):
    take_in("a", "5", "5", "5", HEDGE, HEDGE, HEDGE)
    assert (by_rule("a")["pooled"], by_rule("a")["score_at_most"]) == (10, 20)
    assert "3 unclear (up to 20.0)" in invoke("report").stdout
    assert invoke("show", "a", "--unclear").stdout.count(HEDGE) == 3
    for key, mark in ((3, "right"), (4, "wrong"), (0, "wrong")):  # the rule is sure of the last
        invoke("mark", "a", key, mark)
    entry = by_rule("a")
    assert (entry["correct"], entry["unclear"], entry["settled_by"]) == (4, 1, {"you": 2})
    assert "2 settled by you" in " ".join(invoke("report").stdout.split())
    assert [row["rule"]["settled_by"] for row in export("a")[2:5]] == [None, "you", "you"]
    assert json.loads(invoke("compare", "a", "--json").stdout)["judges"][0]["questions"] == 1


def test_no_verdict_rests_on_a_gap_that_they_could_close(take_in):
    take_in("terse", *["5"] * 15)
    take_in("wordy", *[HEDGE] * 15)
    take_in("wrong")
    take_in("both", *[HEDGE] * 15, *["5"] * 12)
    assert verdict("terse", "wrong") == "terse is higher"
    assert verdict("terse", "wordy") == verdict("wordy", "wrong") == "cannot tell"
    shown = " ".join(invoke("compare", "terse", "wordy").stdout.split())
    assert ("sync --unclear" in shown, "differs" in shown) == (True, False)
    assert verdict("both", "wordy") == "both is higher"  # the same answers would lift both


def test_they_leave_the_device_only_when_asked_and_only_once(take_in, judge):
    take_in("a", "5", HEDGE, "5, I think, but 7", "4 or 5", "5 or 8")
    invoke("mark", "a", 4, "wrong")
    invoke("sync")
    assert invoke("sync", "--dry-run").stdout == ""
    assert len(invoke("sync", "--dry-run", "--unclear").stdout.splitlines()) == 3
    assert judge.requests == []
    replies = {HEDGE: "**Yes.**", "but 7": "no", "4 or 5": "yes and no"}
    judge.reply = lambda body: completion(next(v for k, v in replies.items() if k in str(body["messages"])))
    assert "neither yes nor no" in invoke("sync", "--unclear", status=1).stderr
    assert all(body.keys() == {"model", "messages", "temperature", "max_tokens"} for body in judge.chats)
    entry = by_rule("a")
    assert (entry["correct"], entry["unclear"]) == (2, 1)
    assert entry["settled_by"] == {"gpt-4o-2024-11-20": 2, "you": 1}
    assert {each["judge"] for each in report()} == {"rules", "you"}
    invoke("sync", "--unclear")
    assert len(judge.chats) == 3


def test_two_judges_settlements_are_never_mixed_and_travel_with_the_cache(take_in, judge, home, tmp_path):
    take_in("a", HEDGE)
    take_in("b", "4 or 5")
    judge.reply = lambda body: completion("yes")
    invoke("sync", "--unclear", "--run", "a", "--judge", "gpt-4o-2024-11-20")
    invoke("sync", "--unclear", "--run", "b", "--judge", "gpt-6-sol")
    assert [by_rule(name)["settled_by"] for name in "ab"] == [{}, {"gpt-6-sol": 1}]
    invoke("merge", home / "cache.db", "--db", tmp_path / "merged.db")
    assert report("--db", tmp_path / "merged.db") == report()
    said = invoke("sync", "--unclear", "--run", "a", "--judge", "gpt-4o-2024-11-20").stderr
    assert ("in place of gpt-6-sol" in said, len(judge.chats)) == (True, 2)
    assert [by_rule(name)["settled_by"] for name in "ab"] == [{"gpt-4o-2024-11-20": 1}, {}]


def test_they_can_go_in_a_batch(take_in):
    take_in("a", HEDGE, "4 or 5")
    with closing(BatchJudge()) as server:
        server.prompt = True
        server.reply = lambda body: completion("yes")
        invoke("sync", "--unclear", "--batch", "--base-url", server.base_url)
        invoke("sync", "--base-url", server.base_url)
    assert by_rule("a")["correct"] == 2


def test_a_sweep_chooses_no_model_until_they_are_settled(take_in, home, monkeypatch):
    take_in("terse", "5")
    take_in("wordy", HEDGE, HEDGE)
    monkeypatch.setattr(
        "edge_heron.reports.sweeps.best_constant_answer", lambda _: None
    )  # every reference is 5
    candidates = tuple(Candidate(n, "q8_0", run=n, fingerprint=IMPORTED, bytes=1) for n in ("terse", "wordy"))

    def advice():
        with open_store(home / "cache.db") as store:
            return sweep_of(store, SweepRecord("boxes", candidates, 0.05))

    assert (advice().recommended_run, "sync --unclear" in advice().reason) == (None, True)
    for key in (0, 1):
        invoke("mark", "wordy", key, "right")
    assert advice().recommended_run == "wordy"


def test_a_mark_against_a_sure_rule_says_that_the_score_stays(take_in):
    take_in("a", "5")
    assert "its score stays" in invoke("mark", "a", 0, "wrong").stderr
    assert invoke("mark", "a", 0, "right").stderr == ""
