"""What each failure of the API does to a sync."""

import threading

import pytest

from edge_heron.remote.errors import retry_after_s
from edge_heron.remote.retry import ATTEMPTS
from tests.support.cli import invoke, refusal, report
from tests.support.judge import api_error, completion
from tests.support.loopback import DROP, Response

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("imported")]
SYNC = ("sync", "--judge", "gpt-6-sol")
GOOD = completion("8 6")


def counts():
    (entry,) = report()
    return entry["judged"], entry["failed"]


@pytest.mark.parametrize(
    ("response", "remedy"),
    [
        (api_error(401, "invalid_api_key"), "OPENAI_API_KEY"),
        (api_error(403, "unsupported_country_region_territory"), "region"),
        (api_error(429, type="insufficient_quota"), "add credit"),
        (api_error(429, "credit_balance_exhausted"), "add credit"),
        (api_error(429, "billing_not_active"), "add credit"),
        (api_error(429, "project_spend_limit_exceeded"), "add credit"),
        (api_error(429, "organization_usage_limit_exceeded"), "add credit"),
        (api_error(429, headers={"Retry-After": 3600}), "wait of 3,600 s"),
        (api_error(404, "model_not_found"), "sync --judge"),
        (api_error(404, "DeploymentNotFound"), "sync --judge"),
        (api_error(410), "sync --judge"),
        (Response(b"Not Found", 404), "check the base URL"),
        (api_error(400, "unsupported_parameter", param="max_tokens"), "max_tokens"),
        (api_error(400, "unsupported_value", param="temperature"), "temperature"),
    ],
)
def test_a_fault_of_the_whole_job_stops_it_after_one_request(judge, response, remedy):
    judge.reply = lambda body: response
    assert remedy in refusal(*SYNC)
    assert (len(judge.chats), counts()) == (1, (0, 0))


@pytest.mark.parametrize(
    "response",
    [
        api_error(400, "context_length_exceeded"),
        api_error(400, "content_filter"),
        completion(None),
        completion(None, refusal="I cannot help with that."),
        completion("8 6", "content_filter"),
        completion("", "length"),
        completion("8 1", "length"),
        completion("half a pair: \ud800"),
    ],
)
def test_a_fault_of_one_request_fails_that_row_alone(judge, response):
    judge.reply = lambda body: response if "答え 4" in str(body) else GOOD
    assert "mine, question 4" in invoke(*SYNC, status=1).stderr
    assert (len(judge.chats), counts()) == (9, (8, 1))


def test_a_reply_cut_off_after_its_marks_still_counts(judge):
    judge.reply = lambda body: completion("8 6\nThe first ans", "length")
    invoke(*SYNC)
    assert counts() == (9, 0)


@pytest.mark.parametrize(
    "response",
    [
        api_error(429, "rate_limit_exceeded", headers={"retry-after-ms": 1}),
        api_error(429, "slow_down"),
        api_error(500),
        Response(b"<html>Bad gateway</html>", 502),
        Response(b'{"choices": ['),
        Response({"hello": "world"}),
    ],
)
def test_a_passing_fault_is_retried(judge, response):
    judge.reply = lambda body: response if len(judge.chats) < ATTEMPTS else GOOD
    invoke(*SYNC)
    assert (len(judge.chats), counts()) == (8 + ATTEMPTS, (9, 0))


def test_a_timeout_is_retried(judge):
    retried = threading.Event()

    def reply(body):
        retried.wait(30) if len(judge.chats) == 1 else retried.set()
        return GOOD

    judge.reply = reply
    invoke(*SYNC, "--timeout", 1)
    assert counts() == (9, 0)


def test_a_judge_that_is_down_gives_no_score_and_is_asked_again_later(judge):
    judge.reply = lambda body: api_error(500)
    assert "in a row failed" in refusal(*SYNC)
    assert report()[0]["scores"] is None
    assert len(judge.chats) <= 9 * ATTEMPTS
    judge.reply = lambda body: GOOD
    invoke(*SYNC)
    assert counts() == (9, 0)


@pytest.mark.parametrize(
    "response",
    [
        DROP,
        Response(b"<html>Log in</html>"),
        Response(status=307, headers={"Location": "/portal"}),
        Response(status=511),
    ],
)
def test_losing_the_network_keeps_what_arrived_and_leaves_the_rest_pending(judge, response):
    judge.reply = lambda body: GOOD if len(judge.chats) <= 3 else response
    assert "6 requests stay pending" in refusal(*SYNC, "--concurrency", 1, status=75)
    assert counts() == (3, 0)
    assert not [request for request in judge.requests if request.path == "/portal"]


@pytest.mark.parametrize("command", [SYNC, ("sync",)])
def test_with_no_network_everything_stays_pending(unreachable, command):
    assert "9 requests stay pending" in refusal(*command, "--base-url", unreachable, status=75)
    assert report()[0]["judge"] is None


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after-ms": "250", "retry-after": "9"}, 0.25),
        ({"retry-after": "9"}, 9),
        ({"retry-after": "Fri, 25 Dec 2026 10:00:30 GMT", "date": "Fri, 25 Dec 2026 10:00:00 GMT"}, 30),
        ({"retry-after": "nan"}, 0),
        ({}, 0),
    ],
)
def test_retry_after_is_read_in_each_form(headers, seconds):
    assert retry_after_s(headers) == seconds
