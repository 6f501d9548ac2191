"""Which judge is asked, with what, and at what cost."""

import datetime
import ssl
from contextlib import closing

import pytest
import trustme

from edge_heron.remote.endpoint import resolve_endpoint
from tests.support.cli import invoke, refusal, report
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


def test_a_hosted_judge_of_unknown_price_is_capped_all_the_same(judge, monkeypatch):
    monkeypatch.setattr("edge_heron.remote.endpoint.Endpoint.is_private", False)
    judge.models = ["new"]
    result = invoke("sync", "--judge", "new", "--max-cost", 0.01, status=1)
    assert ("--price" in result.stderr, judge.chats) == (True, [])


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


def test_a_model_that_changes_under_its_name_is_warned_of(judge):
    judge.reply = lambda body: completion("8 6", model="old" if "答え 0" in str(body) else "new")
    assert invoke("sync").stderr.count("now answers as new") == 1
    assert report()[0]["judge_models"] == ["new", "old"]


def test_a_certificate_error_is_offline_and_shows_the_local_date():
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(tls)
    with closing(Judge(tls=tls)) as server:
        line = refusal("sync", "--base-url", server.base_url, status=75)
    assert f"this machine's date is {datetime.date.today()}" in line
    assert server.requests == []
