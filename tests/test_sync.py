import json
import sqlite3
import threading

import pytest
from filelock import FileLock

from edge_heron.store.database import open_store
from edge_heron.store.verdicts import run_verdicts
from tests.support.cli import export, invoke, refusal, report
from tests.support.data import read_rows, shared
from tests.support.judge import api_error, completion

KEY = "sk-test-0123456789abcdef"


def coverage():
    return [(entry["judge"], entry["judged"], entry["failed"]) for entry in report()]


def test_requests_are_upstreams_and_a_second_sync_sends_nothing(judge):
    invoke(
        "import",
        shared("heron-bench/gpt4v_0404_ja.jsonl"),
        "--bench",
        shared("heron-bench"),
        "--name",
        "gpt4v",
    )
    invoke("sync")
    expected = [
        row["body"] | {"model": "gpt-4o-2024-11-20"}
        for row in read_rows(shared("expected/judge-requests-gpt4v.jsonl"))
    ]
    assert sorted(json.dumps(body, sort_keys=True) for body in judge.chats) == sorted(
        json.dumps(body, sort_keys=True) for body in expected
    )
    assert coverage() == [("gpt-4o-2024-11-20", 103, 0)]
    judge.requests.clear()
    invoke("sync")
    assert judge.requests == []


def test_the_cache_alone_is_enough_to_judge_and_score(toy_bundle, bench, judge, tmp_path):
    invoke(
        "run", "--model", toy_bundle, "--bench", bench, "--max-new-tokens", 4, "--db", tmp_path / "device.db"
    )
    bench.rename(tmp_path / "elsewhere")
    carried = (tmp_path / "device.db").rename(tmp_path / "carried.db")
    invoke("sync", "--db", carried)
    assert report("--db", carried)[0]["scores"] == {"conv": 75, "detail": 75, "complex": 75, "average": 75}


def test_each_verdict_goes_to_its_own_question_with_its_raw_reply(imported, judge, home):
    judge.reply = lambda body: completion(f"10 {body['messages'][1]['content'].split('答え ')[1][0]}\n理由")
    invoke("sync")
    assert [(row["question_id"], row["tuple"]) for row in export("mine", "--reviews")] == [
        (i, [10, i]) for i in range(9)
    ]
    rows = (
        sqlite3.connect(home / "cache.db").execute("SELECT raw, model, input_tokens FROM verdicts").fetchall()
    )
    assert {(json.loads(raw)["id"], model, tokens) for raw, model, tokens in rows} == {
        ("chatcmpl-1", "served-model", 700)
    }


def test_requests_go_concurrently(imported, judge):
    together = threading.Barrier(4, timeout=30)

    def reply(body):
        if len(judge.chats) > 1:  # the first goes alone
            together.wait()
        return completion("8 6")

    judge.reply = reply
    invoke("sync", "--concurrency", 4)
    assert coverage() == [("gpt-4o-2024-11-20", 9, 0)]


def test_identical_requests_are_paid_once(imported, bench, answers, judge):
    invoke("import", answers, "--bench", bench, "--name", "twin")
    invoke("sync")
    assert (len(judge.chats), [entry["judged"] for entry in report()]) == (9, [9, 9])


def test_one_run_can_be_judged_alone(imported, bench, judge):
    invoke("import", bench / "answers_gpt4.jsonl", "--bench", bench, "--name", "other")
    invoke("sync", "--run", "other")
    assert coverage() == [(None, 0, 0), ("gpt-4o-2024-11-20", 9, 0)]
    assert "no run called 'typo'; it has mine, other" in refusal("sync", "--run", "typo")


def test_the_default_judge_is_the_first_served_and_is_kept(imported, bench, judge):
    assert "Judge: gpt-4o-2024-11-20" in invoke("sync").stderr
    judge.models.append("gpt-4-0125-preview")
    invoke("sync", "--judge", "gpt-6-sol")
    invoke("import", bench / "answers_gpt4.jsonl", "--bench", bench, "--name", "other")
    invoke("sync")
    assert coverage() == [("gpt-4o-2024-11-20", 9, 0), ("gpt-6-sol", 9, 0), ("gpt-4o-2024-11-20", 9, 0)]


@pytest.mark.parametrize("listed", [["gpt-4-0125-preview", "gpt-6-sol"], api_error(403), api_error(404)])
def test_a_stale_or_absent_model_list_is_no_obstacle(imported, judge, listed):
    judge.models, judge.listed = ["gpt-6-sol"], listed
    invoke("sync")
    assert coverage() == [("gpt-6-sol", 9, 0)]
    assert {**judge.chats[-1], "messages": None} == {
        "model": "gpt-6-sol",
        "messages": None,
        "temperature": 0,
        "reasoning_effort": "none",
        "max_completion_tokens": 1024,
    }


def test_a_local_server_is_never_passed_off_as_gpt4(imported, judge):
    judge.listed = ["my-local-model"]
    assert "--judge; it lists my-local-model" in refusal("sync")
    assert judge.chats == []


def test_when_the_judge_disappears_sync_gives_the_command_that_starts_anew(imported, bench, judge):
    invoke("sync")
    invoke("import", bench / "answers_gpt4.jsonl", "--bench", bench, "--name", "other")
    judge.models = ["gpt-6-sol"]
    command = refusal("sync").rpartition("run: edge-heron ")[2]
    assert coverage() == [("gpt-4o-2024-11-20", 9, 0), (None, 0, 0)]
    invoke(*command.split())
    assert coverage() == [("gpt-4o-2024-11-20", 9, 0), ("gpt-6-sol", 9, 0), ("gpt-6-sol", 9, 0)]
    assert "Nothing is pending" in invoke("sync").stderr


def test_an_unreadable_verdict_is_a_failure_that_is_paid_again_only_on_request(imported, judge):
    judge.reply = lambda body: completion("Both are fine." if "答え 4" in str(body) else "8 6")
    assert "1 request gave no marks" in refusal("sync")
    assert (coverage(), report()[0]["scores"]["detail"]) == ([("gpt-4o-2024-11-20", 8, 1)], 75)
    assert [row["question_id"] for row in export("mine", "--reviews")] == [0, 1, 2, 3, 5, 6, 7, 8]
    judge.reply = lambda body: completion("8 6")
    assert "--retry-failed" in invoke("sync").stderr
    assert len(judge.chats) == 9
    invoke("sync", "--retry-failed")
    assert (len(judge.chats), coverage()) == (10, [("gpt-4o-2024-11-20", 9, 0)])


def test_two_syncs_on_one_cache_never_both_pay(imported, judge, home):
    with FileLock(f"{home / 'cache.db'}.sync.lock"):
        assert "another sync" in refusal("sync")
    assert judge.requests == []


def test_requests_say_nothing_of_the_device(imported, judge, tmp_path):
    invoke("sync")
    for request in judge.requests:
        assert not {"x-stainless-os", "x-stainless-arch", "x-stainless-runtime-version"} & set(
            request.headers
        )
        assert not any(word in request.body for word in (str(tmp_path).encode(), b".png", b"base64", b"mine"))
    assert {tuple(sorted(body)) for body in judge.chats} == {
        ("max_tokens", "messages", "model", "temperature")
    }


@pytest.mark.parametrize("echo", [api_error(401, message=KEY), api_error(400, message=KEY), completion(KEY)])
def test_the_key_is_sent_but_never_stored_or_printed(imported, judge, home, monkeypatch, echo):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    judge.reply = lambda body: echo
    output = invoke("sync", status=1).output + invoke("report", "--json").output
    assert judge.requests[-1].headers["authorization"] == f"Bearer {KEY}"
    assert KEY not in output
    assert KEY.encode() not in (home / "cache.db").read_bytes()


def test_a_secret_in_the_url_is_not_stored_or_printed(imported, judge, home):
    assert KEY not in refusal("sync", "--base-url", judge.base_url.replace("//", f"//me:{KEY}@"))
    output = invoke("sync", "--base-url", f"{judge.base_url}/?code={KEY}").output
    assert KEY in judge.requests[-1].path
    assert KEY not in output
    assert KEY.encode() not in (home / "cache.db").read_bytes()


def test_a_missing_key_or_a_bad_url_is_named(imported):
    assert "OPENAI_API_KEY is not set" in refusal("sync")
    assert "must look like" in refusal("sync", "--base-url", "localhost:8080")


def test_syncing_nothing_makes_no_cache(home):
    assert "Nothing to judge" in invoke("sync").stderr
    assert not home.exists()


def test_verdicts_can_be_read_while_a_sync_stores_its_first(imported, judge, home, monkeypatch):
    with open_store(home / "cache.db") as store:

        def query_then_sync(*arguments):
            monkeypatch.setattr(store, "query", query)
            rows = query(*arguments)
            invoke("sync")
            return rows

        query = store.query
        monkeypatch.setattr(store, "query", query_then_sync)
        assert [len(run_verdicts(store, "mine")) for _ in range(2)] == [0, 1]
