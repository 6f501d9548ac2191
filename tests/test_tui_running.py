"""The terminal UI: starting, running, syncing and asking."""

import os
import signal
import threading

import psutil
import pytest

from edge_heron import api
from edge_heron.events import Notice, Progress
from edge_heron.jobs.sync.options import SyncOptions
from perf.terminal import Terminal
from tests.support import toys
from tests.support.cli import in_new_process, invoke, refusal, report, texts, until
from tests.support.data import edit_json
from tests.support.judge import api_error
from tests.support.loopback import DROP
from tests.support.pilot import drive

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_watch")]


@pytest.fixture
def long_run(toy_bundle, tmp_path):
    return {"model": str(toy_bundle), "bench": str(toys.write_benchmark(tmp_path / "long", images=40))}


def test_without_a_terminal_the_bare_command_prints_help():
    assert in_new_process()[0].startswith("Usage: edge-heron [OPTIONS] COMMAND")
    assert "needs a terminal" in refusal("tui")
    assert "--modle" in refusal("--modle", "x", status=2)


@pytest.mark.usefixtures("imported")
@pytest.mark.parametrize("round_trip_s", [0, 0.8])
def test_it_starts_on_a_terminal_that_has_no_size_and_takes_no_late_reply_for_keys(round_trip_s):
    with Terminal(round_trip_s=round_trip_s) as terminal:
        terminal.seconds_until("9 pending")
        terminal.seconds_until("答え 0", press="3")
    assert b"Traceback" not in terminal.output
    assert b"22c" not in terminal.output  # neither echoed nor typed into a field


def test_with_nothing_installed_it_offers_the_demo_and_downloads_with_size_and_licence(hub, toy_checkpoint):
    hub.repositories["turing-motors/heron-chat-git-ja-stablelm-base-7b-v1"] = toy_checkpoint

    async def scenario(user):
        await user.sees("Demo: SmolVLM", "14.6 GB download, CC-BY-NC-4.0")
        await user.press("down", "enter", "end", "enter")
        await user.sees("Choose its precision", "(default)")
        await user.press("enter")
        await user.sees("non-commercial", "Download")
        await user.press("down", "enter")
        await user.sees("Stopped")

    drive(scenario)
    assert not [name for name in hub.downloads if name.endswith("safetensors")]


def test_a_checkpoint_is_converted_run_offline_and_scored_with_no_key_pressed(toy_checkpoint, bench, judge):
    judge.around = lambda request, respond: DROP

    async def scenario(user):
        await user.press("tab")
        await user.type(toy_checkpoint)
        await user.press("tab")
        await user.type(bench)
        await user.sees("Choose its precision")
        await user.press("enter")
        await user.sees("9/9", "Finished", "tokens/s", "decoder CPU", "offline", "9 pending")
        assert user.app.run_pane.picture.view.image.size == (96, 64)
        judge.around = lambda request, respond: respond()
        await user.sees("online", "0 pending, 9 judged, 0 failed, $0.03", "Score 75.00")
        await user.press("1")
        await user.sees("toy q4_k_m", "ready")

    drive(scenario, max_new_tokens=6)


def test_pausing_stopping_and_quitting_lose_nothing(long_run, tmp_path):
    async def scenario(user):
        pane = user.app.run_pane
        await user.press("enter")
        await user.waits_until(lambda: pane.state.done)
        await user.press("p")
        await user.sees("Paused")
        child = psutil.Process(pane.job.pid)
        await user.waits_until(lambda: child.cpu_percent(0.3) < 5)
        held = report()[0]["answered"]
        await user.press("4", "2")
        assert report()[0]["answered"] == held < 120
        await user.press("p")
        await user.waits_until(lambda: pane.state.done > held)
        await user.press("x")
        await user.sees("Stopped")
        stopped_at = pane.state.done
        await user.press("1", "enter")
        await user.waits_until(lambda: pane.job.active and pane.state.done > stopped_at)
        children.append(psutil.Process(pane.job.pid))
        await user.press("q")

    children = []
    drive(scenario, **long_run)
    assert not children[0].is_running()
    run = (
        "run",
        "--model",
        long_run["model"],
        "--bench",
        long_run["bench"],
        "--limit",
        report()[0]["answered"],
    )
    invoke(*run, "--db", tmp_path / "unbroken.db")
    name = report()[0]["name"]
    unbroken = texts(name, "--db", tmp_path / "unbroken.db")
    invoke(*run)
    assert unbroken.items() <= texts(name).items()


def test_errors_are_messages_and_the_app_stays_up(long_run):
    async def scenario(user):
        await user.press("tab")
        await user.type("[bold]no/such")
        await user.sees("could not go on", "[bold]no/such is neither")
        await user.press("1", "enter")
        await user.waits_until(lambda: user.app.run_pane.state.done)
        os.kill(user.app.run_pane.job.pid, signal.SIGKILL)
        await user.sees("is memory short?")
        await user.press("question_mark")
        await user.sees("command palette")

    drive(scenario, size=(120, 30), **long_run)


def test_a_damaged_cache_is_a_message_too(home):
    home.mkdir()
    (home / "cache.db").write_text("notes " * 100)

    async def scenario(user):
        await user.press("3", "4", "5")
        await user.waits_until(lambda: "not an SQLite file" in user.toasts)

    drive(scenario)
    assert (home / "cache.db").read_text() == "notes " * 100


@pytest.mark.usefixtures("imported")
def test_one_key_sets_a_judge(judge, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")

    async def scenario(user):
        await user.sees("9 pending", "no judge")
        await user.press("s")
        await user.sees("export OPENAI_API_KEY")
        await user.type(judge.base_url)
        await user.type("gpt-6-sol")
        await user.sees("9 judged", "gpt-6-sol")

    drive(scenario)


def test_one_key_turns_sync_off_and_the_cap_outlasts_it(judge, bench, answers):
    async def scenario(user):
        await user.sees("online", "sync on")
        await user.press("s")
        await user.sees("sync off")
        invoke("import", answers, "--bench", bench, "--name", "mine")
        await user.sees("9 pending")
        assert judge.chats == []
        for times in (1, 2):
            await user.press("s")
            await user.waits_until(lambda times=times: user.toasts.count("cost cap") == times)
        await user.sees("6 pending, 3 judged", "sync off")

    drive(scenario, sync=SyncOptions(max_cost=0.02))


@pytest.mark.usefixtures("imported")
def test_a_bad_key_turns_sync_off_with_its_remedy(judge):
    judge.reply = lambda body: api_error(401)

    async def scenario(user):
        await user.waits_until(lambda: "OPENAI_API_KEY" in user.toasts)
        await user.sees("sync off")

    drive(scenario)


def test_any_image_and_any_question(toy_bundle, bench):
    expected = []

    async def scenario(user):
        await user.press("6")
        await user.sees("Model: toy q4_k_m")  # its folder is called only q4_k_m
        await user.type(bench / "rule.json")
        await user.waits_until(lambda: "not an image" in user.toasts)
        await user.press("shift+tab", "ctrl+u")
        await user.type(bench / "images/1.png")
        await user.type("何が写っていますか？")
        await user.sees("decoder on CPU")
        expected.append(user.app.ask_pane.answer)
        await user.press("escape", "1")
        await user.sees("Benchmark")

    drive(scenario, model=str(toy_bundle), max_new_tokens=8)

    assert expected == [
        api.ask(toy_bundle, bench / "images/1.png", "何が写っていますか？", max_new_tokens=8).text
    ]


def test_the_palette_and_the_themes():
    async def scenario(user):
        await user.press("t")
        assert not user.app.current_theme.dark
        await user.press("ctrl+p", *"scores")
        await user.sees("Go to Scores")
        await user.waits_until(lambda: "Go to Start" not in user.screen)
        await user.press("enter")
        await user.sees("No runs yet")

    drive(scenario)


def test_what_the_ui_shows_follows_an_events_type_and_never_its_words(scripted_run, bench):
    events = (
        Notice("Checking words that mean nothing"),
        Notice("別の言い方の確認", "check"),
        Progress("Answering", 1, 7),
        Progress("別の言い方の回答", 2, 8, overall=True),
    )
    scripted_run(first_events=events, seconds_per_answer=60)

    async def scenario(user):
        await user.press("enter")
        await user.sees("Answering 1/7")
        assert user.toasts == "Checking words that mean nothing"
        os.kill(user.app.run_pane.job.pid, signal.SIGKILL)

    drive(scenario, model=str(bench), bench=str(bench))


def test_a_checkpoint_of_an_unknown_architecture_is_refused_by_name(checkpoint, bench):
    edit_json(checkpoint / "config.json", model_type="no_such_vl")

    async def scenario(user):
        await user.press("enter")
        await user.sees("precision")
        await user.press("enter")
        await user.waits_until(lambda: "no_such_vl" in user.toasts + user.screen)

    drive(scenario, model=str(checkpoint), bench=str(bench))
    assert "no_such_vl" in refusal("run", "--model", checkpoint, "--bench", bench)


@pytest.mark.usefixtures("imported")
def test_quitting_does_not_wait_for_a_judge_that_hangs(judge):
    released = threading.Event()
    judge.reply = lambda body: released.wait(100) and DROP
    try:
        with Terminal(sync=True) as terminal:
            terminal.seconds_until("9 pending")
            until(lambda: judge.chats)
            assert terminal.quit() == 0
        assert len(judge.chats) == 1  # the request is still on its first try
    finally:
        released.set()
