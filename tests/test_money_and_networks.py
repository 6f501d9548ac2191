"""The cost cap, rate limits, refusals, deadlines and proxies."""

import itertools
import os
import select
import signal
import socket
import socketserver
import threading
import time
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import pytest

from edge_heron.files.paths import default_cache
from edge_heron.jobs.sync.choice import client_for
from edge_heron.jobs.sync.job import sync
from edge_heron.jobs.sync.ledger import Ledger
from edge_heron.jobs.sync.options import SyncOptions
from edge_heron.remote.client import Client
from edge_heron.remote.endpoint import resolve_endpoint
from edge_heron.remote.faults import TimedOutError
from edge_heron.store.database import open_store
from tests.support.cli import invoke, refusal, report, spawn, until
from tests.support.judge import api_error, completion, with_usage
from tests.support.loopback import DROP, Response

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("imported")]
GOOD = completion("8 6")
LIMITED = api_error(429, "rate_limit_exceeded")
FULL_USD = (400 * 2.5 + 1024 * 10) / 1e6
"""A toy request that uses its whole limit."""


def counts():
    (entry,) = report()
    return entry["judged"], entry["failed"]


def row_of(body):
    return int(body["messages"][1]["content"].split("答え ")[1][0])


@pytest.mark.parametrize(
    "reply",
    [
        with_usage(GOOD, 0, 0),
        with_usage(GOOD, 400, 0),
        Response(GOOD.body | {"usage": None}),
        Response(GOOD.body | {"usage": {"prompt_tokens": 400, "completion_tokens": 4, "total_tokens": 1424}}),
        Response({"choices": []}),
        with_usage(Response({"choices": []}), 400, 1024),
        api_error(504),
        DROP,
        Response(b'{"choices', headers={"Content-Length": 900}),
    ],
)
def test_the_cap_holds_when_every_try_is_billed_in_full_whatever_comes_back(judge, quick_watch, reply):
    judge.reply = lambda body: reply
    assert "cost cap" in refusal("sync", "--watch", "--max-cost", 0.05)
    assert 0.025 < len(judge.chats) * FULL_USD <= 0.05


@pytest.mark.parametrize(("choices", "cap", "sent"), [(("--param", "n=8"), 0.07, 0), ((), 0.2, 2)])
def test_the_cap_counts_every_choice_and_learns_of_a_limit_that_is_ignored(judge, choices, cap, sent):
    judge.reply = lambda body: with_usage(GOOD, 400, 8000)  # $0.081
    assert "cost cap" in refusal("sync", "--max-cost", cap, *choices)
    assert len(judge.chats) == sent


def test_a_batch_with_no_usage_keeps_its_share_of_the_cap(judge, monkeypatch):
    monkeypatch.setattr("edge_heron.jobs.sync.batches.MAX_REQUESTS", 2)
    judge.reply, judge.prompt = lambda body: with_usage(GOOD, 0, 0) if row_of(body) else GOOD, True
    assert "cost cap" in refusal("sync", "--batch", "--max-cost", 0.02)
    assert len(judge.billed) == 4  # one costs $0.0019, and each of the others could have cost $0.0056


def test_a_rate_limit_uses_up_no_attempts_while_rows_get_through(judge):
    turns = itertools.count(1)
    judge.reply = lambda body: LIMITED if next(turns) % 6 else GOOD
    assert invoke("sync").stderr.count("Slowing down") == 1
    assert counts() == (9, 0)


def test_after_a_rate_limit_no_worker_sends_until_the_wait_is_over(judge):
    times, together = [], threading.Barrier(4, timeout=30)

    def reply(body):
        times.append(time.monotonic())
        if not 1 < len(times) <= 5:
            return GOOD
        if together.wait() == 0:
            return api_error(429, headers={"retry-after-ms": 500})
        until(lambda: slowed)
        return GOOD

    judge.reply, slowed = reply, []
    with open_store(default_cache()) as store:
        sync(store, SyncOptions(), lambda event: slowed.append(1) if "Slowing" in str(event) else None)
    assert (times[5] - times[4] >= 0.5, counts()) == (True, (9, 0))


def test_a_row_that_is_too_large_for_the_rate_limit_holds_up_no_other(judge):
    judge.reply = lambda body: LIMITED if row_of(body) == 0 else GOOD
    assert "waiting has not helped" in refusal("sync")
    assert counts() == (8, 0)


@pytest.mark.parametrize(
    ("response", "most", "remedy"),
    [
        (api_error(400, message="The API key is not valid."), 1, "OPENAI_API_KEY"),
        (Response([{"error": {"message": "API key expired."}}], 400), 1, "OPENAI_API_KEY"),
        (api_error(400, message="temperature is deprecated for this model"), 4, "--param"),
        (api_error(422, message="Extra inputs are not permitted"), 4, "Extra inputs"),
        (Response({"error": "Unexpected endpoint"}), 4, "Unexpected endpoint"),
        (api_error(400, "OperationNotSupported"), 1, "Batch deployment"),
    ],
)
def test_a_refusal_of_every_row_stops_the_sync_with_all_pending(judge, response, most, remedy):
    judge.reply = lambda body: response
    assert remedy in refusal("sync")
    assert (len(judge.chats), counts()) == (most, (0, 0))
    judge.reply = lambda body: GOOD
    invoke("sync")
    assert counts() == (9, 0)


def test_refusals_that_begin_midway_fail_no_row(judge):
    judge.reply = lambda body: GOOD if len(judge.chats) <= 2 else api_error(400)
    assert "stay pending" in refusal("sync", "--concurrency", 1)
    assert counts() == (2, 0)


@pytest.mark.parametrize("refused", [{0, 1, 2, 3, 4}, {4}, {8}])
def test_a_refusal_of_some_rows_fails_only_those(judge, refused):
    judge.reply = lambda body: api_error(400) if row_of(body) in refused else GOOD
    invoke("sync", "--concurrency", 1, status=1)
    assert (len(judge.chats), counts()) == (9, (9 - len(refused), len(refused)))


def test_a_batch_whose_every_row_is_refused_leaves_them_pending(judge):
    judge.reply, judge.prompt = lambda body: api_error(400), True
    assert "stay pending" in refusal("sync", "--batch")
    assert counts() == (0, 0)


@pytest.mark.parametrize("opening", [b"HTTP/1.1 200 OK\r\n\r\n", b"HTTP/1.1 200 OK\r\nX-Padding: "])
def test_a_reply_that_trickles_meets_its_deadline(opening):
    ended = threading.Event()

    class Drip(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.sendall(opening)
            while not ended.wait(0.01):
                self.request.sendall(b"x")

    with (
        serving(Drip) as port,
        closing(Client(resolve_endpoint(f"http://127.0.0.1:{port}/v1"), 0.2)) as client,
    ):
        with pytest.raises(TimedOutError):
            client.ask({"model": "m", "messages": []})
        ended.set()


def test_a_private_server_is_given_longer():
    def seconds(url, **options):
        with closing(client_for(resolve_endpoint(url), SyncOptions(**options))) as client:  # sends nothing
            return client.sdk.timeout.read

    hosted, private = "https://judge.test/v1", "http://127.0.0.1:1/v1"
    assert (seconds(hosted), seconds(private), seconds(private, timeout_s=7)) == (120, 600, 7)


def test_sigterm_keeps_the_replies_on_their_way(judge):
    signalled = threading.Event()
    judge.reply = lambda body: GOOD if len(judge.chats) == 1 or signalled.wait(60) else None
    process = spawn("sync")
    until(lambda: len(judge.chats) == 5)
    process.send_signal(signal.SIGTERM)
    signalled.set()
    assert "Interrupted" in process.communicate(timeout=60)[1]
    assert (process.returncode, counts()) == (130, (len(judge.chats), 0))


def test_ctrl_c_as_a_reply_is_being_stored_does_not_lose_it(judge, monkeypatch):
    def interrupted(*arguments):
        for _ in range(2):  # as where a launcher passes it on
            signal.raise_signal(signal.SIGINT)
        return file_verdict(*arguments)

    file_verdict, before = Ledger.file_verdict, signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr(Ledger, "file_verdict", interrupted)
    invoke("sync", status=130)
    signal.signal(signal.SIGINT, before)
    assert (len(judge.chats), counts()) == (1, (1, 0))


@contextmanager
def serving(handler):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


@pytest.fixture
def proxied(monkeypatch):
    """Syncs with a judge whose name only the proxy is ever told."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)

    def command(proxy):
        monkeypatch.setenv("ALL_PROXY", proxy)
        return "sync", "--base-url", "http://judge.test/v1"

    return command


def test_a_socks_proxy_carries_a_sync(judge, proxied):
    class Socks(socketserver.BaseRequestHandler):
        def handle(self):
            for reply in (b"\5\0", b"\5\0\0\1" + bytes(6)):
                self.request.recv(300)
                self.request.sendall(reply)
            with socket.create_connection(("127.0.0.1", urlsplit(judge.url).port)) as onward:
                other = {onward: self.request, self.request: onward}
                while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)

    with serving(Socks) as port:
        invoke(*proxied(f"socks5://127.0.0.1:{port}"))
    assert counts() == (9, 0)


def test_a_proxy_that_cannot_be_used_is_named_and_its_password_is_not(proxied, unreachable):
    class Babble(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(300)
            self.request.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    with serving(Babble) as port:
        for proxy, status in [
            (unreachable.replace("http://", "socks5://me:hunter2@"), 75),
            (f"socks5://127.0.0.1:{port}", 75),
            (unreachable.replace("http://", "socks://me:hunter2@"), 1),
            ("http://me:hunter2@127.0.0.1:port", 1),
        ]:
            line = refusal(*proxied(proxy), status=status)
            assert ("ALL_PROXY" in line, "hunter2" in line) == (True, False)


def test_a_name_that_the_server_does_not_list_is_warned_of(judge):
    judge.models, judge.listed = ["qwen", "gemma"], ["gemma:latest"]
    assert "does not list qwen" in invoke("sync", "--judge", "qwen").stderr
    assert "does not list" not in invoke("sync", "--judge", "gemma").stderr


def test_azures_batches_shrink_at_a_refused_creation_and_their_files_expire(judge, monkeypatch):
    def around(request, respond):
        creating = (request.method, request.path) == ("POST", "/v1/batches")
        if creating and judge.files[request.json["input_file_id"]].count(b"\n") > 4:
            return api_error(400, "token_limit_exceeded")
        return respond()

    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-key-0123")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", judge.url)
    judge.around, judge.prompt = around, True
    said = invoke("sync", "--batch", "--azure", "--base-url", judge.base_url, "--judge", "gpt-6-sol").stderr
    assert (counts(), len(judge.billed), "does not list" in said) == ((9, 0), 9, False)
    assert all(batch["output_expires_after"]["seconds"] == 30 * 86400 for batch in judge.batches)
    assert all(b"expires_after[seconds]" in r.body for r in judge.requests if r.path == "/v1/files")
