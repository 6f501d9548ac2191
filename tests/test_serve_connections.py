"""Clients that stall, and clients that `serve` cuts off when it ends."""

import http.client
import json
import signal
import socket
from contextlib import ExitStack

import httpx2
import pytest

from edge_heron.jobs.serve.connections import SlowClients
from tests.support.cli import until
from tests.support.data import ROOT
from tests.support.scripted import ScriptedEngine
from tests.support.serving import EndlessEngine, in_this_process, serving

pytestmark = pytest.mark.slow

HELLO = {"messages": [{"role": "user", "content": "hello"}]}
HEAD = "POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
HALF_A_HEADER = HEAD[:45]
HALF_A_BODY = HEAD + "Content-Length: 9\r\n\r\n{"


def whole(**fields):
    body = json.dumps(HELLO | fields)
    return f"{HEAD}Content-Length: {len(body)}\r\n\r\n{body}"


def having_sent(address, text):
    client = socket.create_connection(address, timeout=120)  # only so that a failure does not hang
    client.sendall(text.encode())
    return client


def reply_to(client):
    reply = http.client.HTTPResponse(client)
    reply.begin()
    return reply


def error_for(client):
    with reply_to(client) as reply:
        error = json.load(reply)["error"]
    assert set(error) == {"message", "type", "param", "code"}
    return reply.status, error


def waiting(address):
    return httpx2.get(f"http://127.0.0.1:{address[1]}/health", timeout=None).json()["requests"]


@pytest.fixture
def deadlines(monkeypatch):
    """The timers of the connections that are waited for, so that a test can make their time run out."""
    found = []
    create = SlowClients.__init__

    def remembered(self, *arguments):
        create(self, *arguments)
        found.append(self._deadlines)

    monkeypatch.setattr(SlowClients, "__init__", remembered)
    return lambda: list(found[0].values())


@pytest.mark.parametrize("sent", [HALF_A_HEADER, HALF_A_BODY])
@pytest.mark.parametrize("earlier", ["", "GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"])
def test_a_request_that_does_not_arrive_is_timed_out(sent, earlier, deadlines):
    with in_this_process(ScriptedEngine("m")) as (address, _), having_sent(address, earlier) as client:
        if earlier:
            reply_to(client).read()
        client.sendall(sent.encode())
        waiting(address)  # by its reply, the server has read what was sent before
        timer = deadlines()[0]
        timer._loop.call_soon_threadsafe(timer._run)
        status, error = error_for(client)
        assert (status, error["message"]) == (408, "the request took over 600 s to arrive")
        assert client.recv(1) == b""


def test_a_connection_that_sends_nothing_is_closed():
    with (
        in_this_process(ScriptedEngine("m"), timeout_s=0.01) as (address, _),
        having_sent(address, "") as client,
    ):
        assert client.recv(1) == b""


def test_trickling_gains_no_time_and_each_request_has_its_own(deadlines):
    refused = HEAD.replace("application/json", "text/plain") + "Content-Length: 2\r\n\r\n"
    with in_this_process(ScriptedEngine("m")) as (address, _), having_sent(address, refused[:9]) as client:
        until(deadlines)
        (first,) = deadlines()
        client.sendall(refused[9:].encode())
        assert error_for(client)[0] == 415
        until(lambda: deadlines() == [first])
        client.sendall(b"{}")
        until(first.cancelled)


def test_a_request_that_has_arrived_may_wait_for_as_long_as_it_takes(deadlines):
    engine = EndlessEngine("m")
    with in_this_process(engine) as (address, _), having_sent(address, whole()):
        until(lambda: engine.started)
        assert deadlines() == []


@pytest.mark.parametrize("sent", [HALF_A_HEADER, HALF_A_BODY])
def test_stalled_clients_shut_nobody_out_and_the_longest_silent_are_dropped(sent, deadlines):
    with (
        in_this_process(ScriptedEngine("m"), max_queue=0, slow_clients=4) as (address, _),
        ExitStack() as stack,
    ):
        first = stack.enter_context(having_sent(address, sent))
        assert waiting(address) == 0
        for _ in range(20):
            stack.enter_context(having_sent(address, sent))
        with having_sent(address, whole()) as client, reply_to(client) as reply:
            assert reply.status == 200
        status, error = error_for(first)
        assert (status, error["message"]) == (408, "the request stalled while others were arriving")
        until(lambda: len(deadlines()) <= 4)


def test_a_burst_of_sound_clients_is_not_taken_for_stalled_ones(monkeypatch):
    monkeypatch.setattr("edge_heron.jobs.serve.connections._CROWDED_S", 600)
    with in_this_process(ScriptedEngine("m"), slow_clients=2) as (address, _), ExitStack() as stack:
        clients = [stack.enter_context(having_sent(address, "")) for _ in range(8)]
        waiting(address)
        for client in clients:
            client.sendall(whole().encode())
        assert [stack.enter_context(reply_to(client)).status for client in clients] == [200] * 8


def test_on_exit_every_request_that_is_cut_off_gets_an_error_in_openais_shape(capfd):
    engine = EndlessEngine("m")
    with in_this_process(engine) as (address, server), ExitStack() as stack:
        streaming = stack.enter_context(having_sent(address, whole(stream=True, seed=1)))
        stream = stack.enter_context(reply_to(streaming))
        others = [
            stack.enter_context(having_sent(address, sent))
            for sent in (HALF_A_HEADER, HALF_A_BODY, whole(), whole(stream=True))
        ]
        until(lambda: waiting(address) == 3)
        server.should_exit = True
        last_event = json.loads(stream.read().split(b"data: ")[-1])
        errors = [error_for(client) for client in others]
    assert errors == [(503, last_event["error"])] * 4
    assert (last_event["error"]["type"], last_event["error"]["code"]) == ("server_error", "shutting_down")
    assert (engine.started, engine.stopped) == (1, 1)
    assert "Traceback" not in capfd.readouterr().err


def test_sigterm_gives_a_stalled_upload_a_503_and_leaves_no_traceback():
    with serving(ROOT / "tests/released/7600059/files/smol") as (url, process):
        address = ("127.0.0.1", httpx2.URL(url).port)
        with having_sent(address, HALF_A_BODY) as client:
            waiting(address)
            process.send_signal(signal.SIGTERM)
            assert error_for(client)[0] == 503
        process.wait(120)
