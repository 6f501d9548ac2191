"""Seeded trials that kill a sync, or cut its connection, at any of its requests."""

import json
import multiprocessing
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, suppress

import pytest

from tests.support.data import ROOT
from tests.support.loopback import DROP
from tests.support.sync_child import sync_in_child

pytestmark = pytest.mark.slow

TRIALS = 105
CONCURRENCY = 3


def stored(db):
    with closing(sqlite3.connect(db)) as connection:
        return connection.execute("SELECT id, prompt FROM verdicts WHERE status = 'marked'").fetchall()


class Saboteur:
    """Strikes once: before the server acts on a request, after it has, or as the reply is being stored."""

    def __init__(self, chance, requests):
        self.left, self.kill = chance.randrange(requests), chance.random() < 0.6
        self.moment, self.delay_s = chance.choice(["before", "after", "storing"]), chance.uniform(0, 0.012)
        self.child, self.struck, self.timer = None, False, None
        self.started, self.lock = threading.Event(), threading.Lock()

    def __call__(self, request, respond):
        with self.lock:
            self.left -= 1
            if self.left != -1:
                return respond()
        self.struck = self.started.wait(30)
        response = None if self.moment == "before" else respond()
        if self.kill and self.moment == "storing":
            self.timer = threading.Timer(self.delay_s, self.strike)
            self.timer.start()
            return response
        if self.kill:
            self.strike()
        return DROP

    def strike(self):
        if self.child.exitcode is None:
            with suppress(ProcessLookupError):
                os.kill(self.child.pid, signal.SIGKILL)


@pytest.mark.usefixtures("imported")
@pytest.mark.parametrize("batch", [False, True])
def test_no_verdict_is_lost_or_doubled_and_no_batch_is_made_twice(judge, home, tmp_path, batch):
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["tests.support.sync_child"])
    judge.prompt = True
    for seed in range(TRIALS):
        db = shutil.copy(home / "cache.db", tmp_path / f"{seed}.db")
        judge.requests.clear()
        judge.batches.clear()
        judge.around = saboteur = Saboteur(random.Random(seed), 7 if batch else 11)
        saboteur.child = processes.Process(
            target=sync_in_child, args=(db, judge.base_url, batch, CONCURRENCY)
        )
        saboteur.child.start()
        saboteur.started.set()
        saboteur.child.join(60)
        if saboteur.timer:
            saboteur.timer.join()
        assert saboteur.struck, seed
        assert saboteur.child.exitcode in (0, -signal.SIGKILL), seed
        survivors = stored(db)
        for _ in range(1 + batch):  # a batch that is found still running takes one more sync
            sync_in_child(db, judge.base_url, batch, CONCURRENCY)
        verdicts = stored(db)
        assert set(survivors) <= set(verdicts), seed
        assert len(verdicts) == len({prompt for _, prompt in verdicts}) == 9, seed
        assert len(judge.batches) == batch, seed
        assert len(judge.chats) <= (0 if batch else 9 + CONCURRENCY), seed


def test_the_first_of_the_mixed_trials_pass():
    done = subprocess.run(
        [sys.executable, "-m", "perf.sync_trials", "12"], cwd=ROOT, capture_output=True, text=True
    )
    assert (done.stderr, json.loads(done.stdout)["failed"]) == ("", 0)
