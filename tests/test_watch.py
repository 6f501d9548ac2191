"""`sync --watch`."""

import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from edge_heron.events import Connectivity
from edge_heron.jobs.sync.options import SyncOptions
from edge_heron.jobs.sync.watch import watch
from edge_heron.store.database import open_store
from tests.support.cli import invoke, refusal, report, spawn, until
from tests.support.judge import api_error, completion
from tests.support.loopback import DROP

pytestmark = pytest.mark.slow


@pytest.fixture
def watching(home, quick_watch):
    @contextmanager
    def start(**options):
        stop, events = threading.Event(), []

        def work():
            with open_store(home / "cache.db") as store:
                return watch(store, SyncOptions(**options), stop, events.append)

        with ThreadPoolExecutor() as pool:
            future = pool.submit(work)
            try:
                yield events
            finally:
                stop.set()
            future.result()

    return start


def judged():
    return sum(entry["judged"] for entry in report())


def test_it_judges_while_a_run_is_writing_and_after_an_outage(watching, judge, toy_bundle, bench):
    judge.around = lambda request, respond: DROP
    with watching() as events:
        invoke("run", "--model", toy_bundle, "--bench", bench, "--max-new-tokens", 4, "--limit", 3)
        until(lambda: any(isinstance(event, Connectivity) for event in events))
        judge.around = lambda request, respond: respond()
        invoke("run", "--model", toy_bundle, "--bench", bench, "--max-new-tokens", 4)
        until(lambda: judged() == 9)
    assert [event.online for event in events if isinstance(event, Connectivity)] == [False, True]
    assert len(judge.chats) == 9


@pytest.mark.usefixtures("imported")
def test_it_outlasts_a_judge_that_is_down_and_pays_for_an_unreadable_verdict_once(watching, judge):
    def reply(body):
        return (
            api_error(500) if len(judge.chats) < 40 else completion("?" if "答え 4" in str(body) else "8 6")
        )

    judge.reply = reply
    with watching(retry_failed=True):
        until(lambda: judged() == 8)
    assert sum("答え 4" in str(body) for body in judge.chats[40:]) <= 1


@pytest.mark.usefixtures("imported")
def test_it_collects_batches(watching, judge):
    with watching(batch=True):
        until(lambda: judge.batches)
        judge.finish()
        until(lambda: judged() == 9)
    assert len(judge.billed) == 9


@pytest.mark.usefixtures("imported")
def test_it_follows_a_cache_that_is_replaced_even_while_a_reply_is_on_its_way(
    watching, judge, home, tmp_path
):
    def reply(body):
        if len(judge.chats) == 2:
            copy.replace(home / "cache.db")
        return completion("8 6")

    judge.reply, copy = reply, shutil.copy(home / "cache.db", tmp_path / "copy.db")
    with watching(concurrency=1) as events:
        until(lambda: len(judge.chats) == 11 and judged() == 9)
        shutil.copy(home / "cache.db", copy).replace(home / "cache.db")
        until(lambda: sum("was replaced" in str(event) for event in events) == 2)
    assert len(judge.chats) == 11


@pytest.mark.usefixtures("imported")
def test_stopping_it_does_not_wait_for_a_judge_that_hangs(watching, judge, monkeypatch):
    monkeypatch.setattr("edge_heron.remote.sending.GRACE_S", 0.01)
    ended = threading.Event()
    judge.reply = lambda body: ended.wait(60) and DROP
    with watching():
        until(lambda: judge.chats)
    ended.set()
    assert len(judge.chats) == 1


@pytest.mark.usefixtures("imported")
def test_a_bad_key_or_the_cap_ends_it(judge):
    assert "cost cap" in refusal("sync", "--watch", "--max-cost", 0.02)
    judge.reply = lambda body: api_error(401)
    assert "OPENAI_API_KEY" in refusal("sync", "--watch")


@pytest.mark.usefixtures("imported")
def test_sigterm_ends_it_cleanly(judge):
    process = spawn("sync", "--watch")
    until(lambda: judged() == 9)
    process.send_signal(signal.SIGTERM)
    assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 0
