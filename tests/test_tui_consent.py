"""The terminal UI sends nothing to a judge until the user has agreed."""

from contextlib import closing

import pytest

from edge_heron.jobs.sync.options import SyncOptions
from tests.support.batch_judge import BatchJudge
from tests.support.cli import invoke, report
from tests.support.data import write_rows
from tests.support.pilot import drive

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_watch", "imported")]


def test_it_asks_once_with_the_count_and_the_price_and_then_syncs_unasked(judge, bench, tmp_path):
    async def agrees(user):
        await user.sees("Send answers to a judge?", "9 requests", "about $")
        assert judge.requests == []
        await user.press("y")
        await user.sees("9 judged")

    async def is_not_asked(user):
        await user.sees("10 judged")

    drive(agrees, sync_unasked=False)
    invoke(
        "import",
        write_rows(tmp_path / "b", [{"question_id": 0, "text": "別"}]),
        "--bench",
        bench,
        "--name",
        "b",
    )
    drive(is_not_asked, sync_unasked=False)


def test_a_stray_enter_says_no_and_that_is_remembered(judge):
    async def declines(user):
        await user.sees("Send answers to a judge?")
        await user.press("enter")
        await user.sees("9 pending", "sync off")

    async def changes_their_mind(user):
        await user.press("3")
        await user.sees("答え 0", "9 pending", "sync off")
        assert "Send answers" not in user.screen
        assert judge.requests == []
        await user.press("s")
        await user.sees("Send answers to a judge?")
        await user.press("y")
        await user.sees("9 judged")

    drive(declines, sync_unasked=False)
    drive(changes_their_mind, sync_unasked=False)


def test_another_judge_is_asked_about_again_and_gets_no_key_of_the_first(judge, monkeypatch):
    monkeypatch.setenv("FIRST_KEY", "sk-first")

    async def scenario(user):
        await user.sees("Send answers to a judge?")
        await user.press("y")
        await user.sees("9 judged")
        await user.press("J")
        await user.sees("Set a judge")
        await user.type(other.base_url)
        await user.type("gpt-6-sol")
        await user.sees("9 requests to gpt-6-sol")
        assert other.requests == []
        await user.press("y")
        await user.sees("0 pending, 9 judged", "gpt-6-sol")

    with closing(BatchJudge()) as other:
        drive(scenario, sync_unasked=False, sync=SyncOptions(api_key_env="FIRST_KEY"))
        assert len(other.chats) == 9
        assert not any("sk-first" in str(request.headers) for request in other.requests)
    assert len(report()) == 2
