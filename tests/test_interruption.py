"""kill -9 and Ctrl-C during `run`. The toy model is quantized and unsure, so any change in rounding shows."""

import os
import random
import signal

import llama_cpp
import pytest

from edge_heron.runtime.llama.graph import GraphEdits
from tests.support.cli import export, invoke, report, spawn

pytestmark = pytest.mark.slow

# Kills the process at its nth moment of interest: inside llama.cpp, or on any SQL statement, which
# includes those in the middle of a transaction.
KILL_AT = """
import itertools, os, sqlite3
import llama_cpp
moments = itertools.count()
def moment(*_):
    if next(moments) == {n}:
        os.kill(os.getpid(), 9)
connect, decode = sqlite3.connect, llama_cpp.llama_decode
def traced(*arguments, **options):
    connection = connect(*arguments, **options)
    connection.set_trace_callback(moment)
    return connection
sqlite3.connect = traced
llama_cpp.llama_decode = lambda *given: moment() or decode(*given)
import atexit; atexit.register(lambda: print(next(moments)))
"""


@pytest.fixture
def command(toy_bundle, bench):
    return ("run", "--model", toy_bundle, "--bench", bench, "--name", "toy", "--max-new-tokens", 40)


def tokens(*arguments):
    return [(row["question_id"], row["metadata"]["token_ids"]) for row in export("toy", *arguments)]


def test_after_a_kill_at_any_moment_the_next_run_ends_with_the_same_answers(command, tmp_path):
    counted, _ = spawn(*command, prelude=KILL_AT.format(n=-1)).communicate()
    unbroken, survivors = tokens(), set()
    assert len(unbroken) == 9
    total, seeded = int(counted), random.Random(0)
    for trial in range(16):
        db = ("--db", tmp_path / f"{trial}.db")
        process = spawn(*command, *db, prelude=KILL_AT.format(n=int((trial + seeded.random()) * total / 16)))
        process.communicate()
        assert process.returncode == -signal.SIGKILL
        kept = sum(entry["answered"] for entry in report(*db))
        survivors.add(kept)
        assert f"{9 - kept} answered, {kept} from the cache" in invoke(*command, *db).stderr
        assert tokens(*db) == unbroken
    assert any(kept % 3 for kept in survivors), "no trial stopped between two answers on one image"


def test_a_run_grown_one_question_at_a_time_equals_an_unbroken_one(command, tmp_path):
    invoke(*command)
    for limit in range(1, 10):
        invoke(*command, "--limit", limit, "--db", tmp_path / "grown.db")
    assert tokens("--db", tmp_path / "grown.db") == tokens()


@pytest.mark.parametrize(("at_node", "kept"), [(2, False), (50, False), (250, True)])
def test_ctrl_c_inside_llama_cpp_stops_at_once_and_caches_no_half_answer(
    command, monkeypatch, tmp_path, at_node, kept
):
    invoke(*command, "--db", tmp_path / "unbroken.db")
    scale, nodes = GraphEdits._scale, []

    def interrupting(self, tensor, stem):
        nodes.append(tensor)
        if len(nodes) == at_node:
            os.kill(os.getpid(), signal.SIGINT)
        scale(self, tensor, stem)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN
    try:
        with monkeypatch.context() as patch:
            patch.setattr(GraphEdits, "_scale", interrupting)
            assert "Interrupted" in invoke(*command, status=130).stderr
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)
    assert at_node <= len(nodes) < at_node + 4  # the rest of that one decode
    cached, unbroken = tokens(), tokens("--db", tmp_path / "unbroken.db")
    assert (bool(cached), len(cached) < len(unbroken)) == (kept, True)
    assert all(answer in unbroken for answer in cached)


def test_ctrl_c_stops_before_the_next_chunk_with_any_kernels(command, monkeypatch):
    decode, calls = llama_cpp.llama_decode, []

    def interrupting(*arguments):
        calls.append(os.kill(os.getpid(), signal.SIGINT))
        return decode(*arguments)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr(llama_cpp, "llama_decode", interrupting)
    try:
        invoke(*command, status=130)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert (len(calls), report()[0]["answered"]) == (1, 0)
