"""Which judge is asked, with what, and at what cost."""

import datetime
import ssl
from contextlib import closing

import pytest
import trustme

from edge_heron.events import ignore
from edge_heron.jobs.sync.job import SyncJob
from edge_heron.jobs.sync.options import SyncOptions
from edge_heron.remote.endpoint import resolve_endpoint
from edge_heron.store.database import open_store
from tests.support.cli import export, invoke, refusal, report
from tests.support.data import parse_rows
from tests.support.judge import Judge, completion
from tests.support.loopback import Response

pytestmark = pytest.mark.usefixtures("imported")


def test_a_dry_run_shows_exactly_what_is_then_sent(judge, home):
    before = (home / "cache.db").read_bytes()
    result = invoke("sync", "--judge", "gpt-6-sol", "--dry-run")
    assert (judge.requests, (home / "cache.db").read_bytes()) == ([], before)
    assert "Would send 9 requests to gpt-6-sol" in result.stderr
    assert "Estimated cost: $0.029" in result.stderr
    assert "Estimated cost: $0.014" in invoke("sync", "--judge", "gpt-6-sol", "--dry-run", "--batch").stderr
    invoke("sync", "--judge", "gpt-6-sol", "--concurrency", 1)
    assert parse_rows(result.stdout) == judge.chats
    assert invoke("sync", "--dry-run").stdout == ""


def test_a_dry_run_needs_no_key_and_says_when_the_judge_is_a_guess():
    assert "the likely default" in invoke("sync", "--dry-run").stderr


@pytest.mark.parametrize(("cap", "sent"), [(0, 0), (0.02, 3), (0.035, 7)])
def test_the_cost_cap_is_never_passed(judge, cap, sent):
    assert f"with {9 - sent} requests pending" in refusal("sync", "--max-cost", cap)
    assert len(judge.chats) == sent  # each costs $0.00375, and could have cost $0.0113
    invoke("sync")
    assert report()[0]["cost_usd"] == pytest.approx(9 * 0.00375)


def test_a_local_judge_needs_no_key_and_costs_nothing(judge):
    judge.models = ["qwen"]
    invoke("sync", "--judge", "qwen", "--max-cost", 0)
    assert (report()[0]["judged"], report()[0]["cost_usd"]) == (9, 0)


@pytest.mark.slow
@pytest.mark.parametrize("url", ["http://192.168.1.5:4000/v1", "http://gateway/v1", "http://judge.test/v1"])
def test_a_judge_of_unknown_price_is_free_only_on_loopback_or_when_it_is_said_to_be(judge, monkeypatch, url):
    monkeypatch.setenv("http_proxy", judge.url)  # so that every request stays on loopback
    monkeypatch.delenv("no_proxy", raising=False)
    monkeypatch.delenv("NO_PROXY", raising=False)
    judge.models = ["new"]
    command = ("sync", "--judge", "new", "--base-url", url, "--max-cost", 0.01)
    assert ("--price" in invoke(*command, status=1).stderr, judge.chats) == (True, [])
    invoke(*command, "--price", "0/0")
    assert len(judge.chats) == 9


def test_parameters_and_price_stay_with_the_default_judge(judge, bench):
    judge.models = ["new"]
    invoke("sync", "--judge", "new", "--param", "max_tokens=null", "--param", "seed=7", "--price", "1/2")
    invoke("import", bench / "answers_gpt4.jsonl", "--bench", bench, "--name", "other")
    invoke("sync")
    assert {(body["seed"], "max_tokens" in body) for body in judge.chats} == {(7, False)}
    assert [entry["cost_usd"] for entry in report()] == [pytest.approx(9 * 0.0011)] * 2
    invoke("sync", "--param", "seed=8", "--run", "mine")
    assert [entry["name"] for entry in report()] == ["mine", "mine", "other"]
    assert all(f'"seed": {seed}' in invoke("report").stdout for seed in (7, 8))


@pytest.mark.parametrize(
    "bad", [("--price", "3"), ("--price", "nan/1"), ("--max-cost", "nan"), ("--preset", "x")]
)
def test_bad_money_options_send_nothing(judge, bad):
    line = refusal("sync", *bad, status=2 if bad[1] == "3" else 1)
    assert (bad[0].strip("-") in line, judge.requests) == (True, [])


def test_azure_gets_its_own_key_in_its_own_header(judge, monkeypatch):
    def around(request, respond):
        request.path = request.path.removeprefix("/openai")
        return respond()

    judge.around, judge.models = around, ["my-deployment"]
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-for-azure")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", judge.url + "/")
    assert "deployment's name" in refusal("sync", "--azure")
    chosen = ("sync", "--azure", "--judge", "my-deployment", "--preset", "gpt-4o")
    assert "AZURE_OPENAI_API_KEY is not set" in refusal(*chosen)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-key-0123")
    assert "2027-04-14" in invoke(*chosen).stderr
    assert {request.headers["api-key"] for request in judge.requests} == {"azure-key-0123"}
    assert "sk-not-for-azure" not in str(judge.requests)
    assert report()[0]["judge_endpoint"] == judge.url + "/openai/v1"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("url", "private", "azure"),
    [
        ("http://192.168.1.5:11434/v1", True, False),
        ("http://gpu-box:8000/v1", True, False),
        ("https://api.example.com/v1", False, False),
        ("https://mine.openai.azure.com", False, True),
    ],
)
def test_an_endpoint_is_known_by_its_address(url, private, azure):
    endpoint = resolve_endpoint(url)  # parses only
    assert (endpoint.is_private, endpoint.azure) == (private, azure)


def test_an_announced_shutdown_is_warned_of(judge):
    assert "shutdown date of gpt-4o-2024-11-20 is 2027-01-14" in invoke("sync").stderr
    judge.around = lambda r, respond: (
        Response({"shutdown_date": "2029-01-01"}) if r.method == "GET" else respond()
    )
    assert "gpt-6-sol is 2029-01-01" in invoke("sync", "--judge", "gpt-6-sol").stderr


def test_a_judge_is_the_model_that_replied(judge):
    def boards():
        return {e["judge"]: (e["judged"], e["pooled"], e["judge_models"], e["cost_usd"]) for e in report()}

    judge.reply = lambda body: (
        completion("8 8", model="old") if len(judge.chats) < 3 else completion("8 4", model="new")
    )
    assert invoke("sync", "--judge", "gpt-6-sol", "--concurrency", 1).stderr.count("now replies as new") == 1
    each = 0.0034
    old = {"gpt-6-sol (old)": (2, 100, ["old"], pytest.approx(2 * each))}
    assert boards() == old | {"gpt-6-sol (new)": (7, 50, ["new"], pytest.approx(7 * each))}
    invoke("sync")
    assert boards() == old | {"gpt-6-sol (new)": (9, 50, ["new"], pytest.approx(9 * each))}
    assert len(judge.chats) == 11
    assert len(export("mine", "--reviews", "--judge", "gpt-6-sol (old)")) == 2
    assert "choose one judge" in refusal("export", "mine", "--reviews", "--judge", "gpt-6-sol")


def test_runs_that_two_models_judged_under_one_name_are_not_ranked_together(judge, bench):
    invoke("sync")
    judge.reply = lambda body: completion("8 8", model="successor")
    invoke("import", bench / "answers_gpt4.jsonl", "--bench", bench, "--name", "other")
    invoke("sync", "--run", "other")
    assert len({entry["judge_key"] for entry in report()}) == 2
    assert "judges are never mixed" in refusal("compare", "mine", "other")


def test_a_watch_does_not_pay_for_ever_where_two_models_take_turns(judge, home):
    judge.reply = lambda body: completion("8 6", model="old" if "答え 0" in str(body) else "new")
    with open_store(home / "cache.db") as store:
        job = SyncJob(store, SyncOptions(concurrency=1), ignore)
        passes = [job.run() for _ in range(6)]
    assert passes[-1] is False
    assert len(judge.chats) <= 18


def test_a_certificate_error_is_offline_and_shows_the_local_date():
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(tls)
    with closing(Judge(tls=tls)) as server:
        line = refusal("sync", "--base-url", server.base_url, status=75)
    assert f"this machine's date is {datetime.date.today()}" in line
    assert server.requests == []
