"""Reasoning models and other odd replies, from a judge and from a writer of references."""

import pytest

from edge_heron.store.database import open_store
from edge_heron.store.judges import list_judges, run_cost
from edge_heron.store.pending import tally
from tests.support.cli import export, invoke, refusal, report
from tests.support.data import write_rows
from tests.support.judge import completion, with_usage
from tests.support.loopback import Response
from tests.support.toys import picture

DRAFT = "A first guess:\nAssistant 1: 7\nAssistant 2: 7\nNo, the second is worse.\n"


def thinking(thought, text):
    return [
        {"type": "thinking", "thinking": [{"type": "text", "text": thought}]},
        {"type": "text", "text": text},
    ]


@pytest.fixture
def one(bench, tmp_path):
    """Imports one answer."""

    def add(text="青"):
        rows = [{"question_id": 0, "text": text}]
        invoke("import", write_rows(tmp_path / "one.jsonl", rows), "--bench", bench, "--name", "one")

    return add


@pytest.fixture
def unreferenced(tmp_path):
    (folder := tmp_path / "own").mkdir()
    (folder / "questions.csv").write_text("id,image,question,context\n1,a.png,何色？,赤い円。\n", "utf-8")
    rows = [{"question_id": 1, "text": "青"}]
    invoke("import", write_rows(tmp_path / "own.jsonl", rows), "--bench", folder, "--name", "own")


@pytest.mark.parametrize(
    "reply",
    [
        completion(f"<think>\n{DRAFT}</think>\n\n9 2\n理由"),
        completion("<think>\n\n</think>\n9 2\n理由"),
        completion(f"7 7\n{DRAFT}</think>9 2\n理由"),
        completion("9 2\n理由", reasoning_content=DRAFT),
        completion(thinking(DRAFT, "9 2\n理由")),
        completion([{"type": "text", "text": "7 7\n", "thought": True}, {"text": "9 2\n"}, "理由"]),
    ],
)
def test_only_what_follows_the_thought_is_marked_and_shown(one, judge, reply):
    one()
    judge.reply = lambda body: reply
    invoke("sync")
    assert [(row["tuple"], row["content"]) for row in export("one", "--reviews")] == [([9, 2], "9 2\n理由")]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (completion(f"<think>\n{DRAFT}Let me", "length"), "token limit"),
        (completion(f"{DRAFT}Let me", "length"), "token limit"),
        (completion("", "length", reasoning=DRAFT), "token limit"),
        (completion(f"<think>\n{DRAFT}"), "only its reasoning"),
        (completion(None, reasoning_content="9 2"), "only its reasoning"),
        (Response({"error": {"code": 429, "message": "No allowance left."}}), "No allowance left."),
        (Response({"error": "Unexpected endpoint."}), "Unexpected endpoint."),
    ],
)
def test_a_reply_with_no_marks_after_its_thought_gives_none_and_says_why(one, judge, reply, cause):
    one()
    judge.reply = lambda body: reply
    assert cause in invoke("sync", status=1).stderr
    assert report()[0]["judged"] == 0


def test_an_answers_own_numbers_are_not_its_marks(one, judge):
    one("10 10")
    judge.reply = lambda body: completion("The second is useless. All that it says is\n10 10")
    assert "gave no marks" in refusal("sync")
    judge.reply = lambda body: completion("8 1\nAll that it says is\n10 10")
    invoke("sync", "--retry-failed")
    assert export("one", "--reviews")[0]["tuple"] == [8, 1]


def test_an_imported_answers_thought_is_not_sent(one, judge):
    one("<think>迷う</think>\n青です")
    invoke("sync")
    assert "[Assistant 2]\n青です\n" in judge.chats[0]["messages"][1]["content"]


@pytest.mark.usefixtures("unreferenced")
@pytest.mark.parametrize(
    "written", ["<think>迷う</think>\n赤です。", "迷う</think>赤です。", thinking("迷う", "赤です。")]
)
def test_a_reference_is_stored_without_its_thought(judge, written):
    judge.reply = lambda body: completion("8 6" if "[System]" in str(body) else written)
    invoke("sync")
    assert "[Assistant 1]\n赤です。\n" in judge.chats[1]["messages"][1]["content"]


@pytest.mark.usefixtures("unreferenced")
def test_a_runs_cost_holds_its_references_and_every_failed_try(judge, home):
    no_choices = with_usage(Response({"choices": []}), 700, 200)
    script = [completion("<think>迷"), completion("赤"), no_choices, completion("?"), completion("8 6")]
    judge.reply = lambda body: script.pop(0)
    assert "only its reasoning" in invoke("sync", status=1).stderr
    invoke("sync", status=1)
    invoke("sync", "--retry-failed")
    with open_store(home / "cache.db") as store:
        (used,) = list_judges(store).values()
        assert run_cost(store, "own", used) == tally(store, used).cost_usd == pytest.approx(5 * 0.00375)
        assert run_cost(store, "another", used) is None


@pytest.mark.parametrize(("length", "read", "judged"), [(12_000, 4096, 0), (5000, 4096, 0), (5000, 3500, 1)])
def test_a_prompt_that_a_local_server_cut_short_gives_no_marks(one, judge, length, read, judged):
    one("長" * length)
    judge.reply = lambda body: with_usage(completion("8 6"), read, 20)
    said = invoke("sync", status=1 - judged).stderr
    assert (report()[0]["judged"], "OLLAMA_CONTEXT_LENGTH" in said) == (judged, not judged)


def test_a_huge_reply_fails_its_row_and_is_not_stored(one, judge, home):
    one()
    judge.reply = lambda body: completion("8 6\n" + "x" * 5_000_000)
    assert "more than 4 MB" in invoke("sync", status=1).stderr
    assert (len(judge.chats), (home / "cache.db").stat().st_size < 10**6) == (1, True)


def test_answers_that_rules_score_need_no_judge(judge, tmp_path):
    picture(0).save(tmp_path / "0.png")
    (tmp_path / "questions.csv").write_text("id,image,question,answer\n1,0.png,what,sky\n")
    rows = write_rows(tmp_path / "answers.jsonl", [{"question_id": 1, "text": "sky"}])
    invoke("import", rows, "--bench", tmp_path / "questions.csv", "--name", "ruled")
    assert "rules score these answers" in invoke("sync").stderr
    assert judge.requests == []
