"""`sync --reread`, on caches as an earlier release would have left them."""

import shutil

import pytest

from edge_heron.records.verdicts import Marks
from edge_heron.remote.chat import Reply
from edge_heron.store.database import open_store
from edge_heron.store.verdicts import verdict_id
from edge_heron.text.thoughts import Split
from tests.support.cli import export, invoke, report, texts
from tests.support.data import write_rows
from tests.support.judge import completion

DRAFT = "<think>\nAssistant 1: 9\nAssistant 2: 8\n"
REPLIES = {
    0: completion(DRAFT + "</think>\n9 3"),
    1: completion(DRAFT + "But", "length"),
    2: completion("8点 6点"),
}


@pytest.fixture
def blind(monkeypatch):
    """Runs a command that knows nothing of thoughts, nor of 点."""

    def misread(content, *_):
        return Marks(9, 8) if DRAFT in content else None if "点" in content else Marks(8, 6)

    def run(*arguments, **options):
        with monkeypatch.context() as patch:
            patch.setattr(Reply, "split", property(lambda reply: Split(None, reply.content)))
            patch.setattr("edge_heron.judge.outcomes.read_marks", misread)
            invoke(*arguments, **options)

    return run


@pytest.fixture
def old(imported, judge, blind, home, tmp_path):
    """A copy of the cache, before it is read again."""
    judge.reply = lambda body: next(
        (r for n, r in REPLIES.items() if f"答え {n}" in str(body)), completion("8 6")
    )
    blind("sync", status=1)
    judge.requests.clear()
    return shutil.copy(home / "cache.db", tmp_path / "old.db")


def marks(*db):
    return {
        row["question_id"]: row["tuple"] for row in export("mine", "--reviews", *db) if row["question_id"] < 3
    }


def test_wrong_readings_are_corrected_once_and_for_free(old, judge, home):
    assert "--reread" in invoke("sync").stderr
    assert "Would make 3 corrections" in invoke("sync", "--reread", "--dry-run").stderr
    assert marks() == {0: [9, 8], 1: [9, 8]}
    said = invoke("sync", "--reread").stderr
    assert "mine, question 0, by gpt-4o-2024-11-20: was 9 8, now 9 3" in said
    assert (marks(), judge.requests) == ({0: [9, 3], 2: [8, 6]}, [])
    assert "reads as it did" in invoke("sync", "--reread").stderr
    assert "--reread" not in invoke("sync").stderr
    with open_store(home / "cache.db") as store:
        rows = store.query("SELECT * FROM verdicts")
    assert all(row["id"] == verdict_id(row) for row in rows)
    assert sum(row["cost_usd"] or 0 for row in rows) == pytest.approx(9 * 0.00375)
    judge.reply = lambda body: completion("5 5")
    invoke("sync", "--retry-failed")
    assert (len(judge.chats), marks()[1]) == (1, [5, 5])


def test_a_correction_survives_a_merge_in_either_direction(old, home):
    invoke("sync", "--reread")
    invoke("merge", old)
    invoke("merge", home / "cache.db", "--db", old)
    assert marks() == marks("--db", old) == {0: [9, 3], 2: [8, 6]}


@pytest.mark.parametrize(("written", "asked"), [("<think>迷う</think>赤", 1), ("<think>迷う", 2)])
def test_a_reference_with_a_thought_is_mended_and_its_answers_judged_again(
    judge, blind, tmp_path, written, asked
):
    (folder := tmp_path / "own").mkdir()
    (folder / "questions.csv").write_text("id,image,question,context\n1,a.png,何色？,円。\n", "utf-8")
    invoke(
        "import",
        write_rows(tmp_path / "a.jsonl", [{"question_id": 1, "text": "青"}]),
        "--bench",
        folder,
        "--name",
        "own",
    )
    judge.reply = lambda body: completion("8 6" if "[System]" in str(body) else written)
    blind("sync")
    assert "1 references" in invoke("sync", "--reread").stderr
    assert report()[0]["judged"] == 0
    judge.requests.clear()
    written = "赤"
    invoke("sync")
    assert len(judge.chats) == asked
    assert "[Assistant 1]\n赤\n" in judge.chats[-1]["messages"][1]["content"]


def test_a_cached_answer_loses_its_thought_and_one_that_is_all_thought_is_asked_again(judge, bench, blind):
    run = (
        "run",
        "--model",
        "gpt-6-sol",
        "--base-url",
        judge.base_url,
        "--bench",
        bench,
        "--limit",
        2,
        "--name",
        "m",
    )
    script = [completion("<think>迷う</think>赤"), completion("<think>迷", "length"), completion("青")]
    judge.reply = lambda body: script.pop(0)
    blind(*run)
    invoke("sync", "--reread")
    assert texts("m") == {0: "赤"}
    invoke(*run)
    assert (texts("m"), script) == ({0: "赤", 1: "青"}, [])
