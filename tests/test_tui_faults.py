"""The terminal UI: what it shows must be in view, legible and true."""

import shutil

import pytest
from rich.color import Color
from textual.widgets import Select

from edge_heron.jobs.sync.options import SyncOptions
from tests.support.cli import invoke, refusal
from tests.support.data import write_rows
from tests.support.loopback import DROP
from tests.support.pilot import drive

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_watch")]


@pytest.mark.usefixtures("imported")
def test_after_a_run_3_opens_that_run_and_not_the_one_read_before(scripted_run, bench):
    scripted_run()

    async def scenario(user):
        await user.press("3")
        await user.sees("答え 0")
        await user.press("1", "enter")
        await user.sees("Finished")
        await user.press("3")
        await user.sees(user.app.run_pane.state.texts[0][:8], "9 of 9")
        assert "答え 0" not in user.screen

    drive(scenario, model=str(bench), bench=str(bench), max_new_tokens=8)


@pytest.mark.usefixtures("two_runs")
def test_the_verdict_is_in_view_on_the_smallest_screen():
    async def scenario(user):
        await user.press("4")
        await user.sees("indistinguishable, on 8 questions", "would settle it")

    drive(scenario, (80, 24))


def test_the_list_of_runs_grows_with_the_screen(bench, answers):
    names = [f"run-{number:02}" for number in range(16)]
    for name in names:
        invoke("import", answers, "--bench", bench, "--name", name)

    async def scenario(user):
        await user.press("4")
        await user.sees(*names)

    drive(scenario, (160, 50))


@pytest.mark.usefixtures("two_runs")
def test_dropdowns_and_bars_stay_apart_and_only_trouble_is_red():
    async def scenario(user):
        await user.press("3")
        await user.sees("9 of 9")
        boxes = [select.region for select in user.app.read_pane.query(Select)]
        assert not any(a.grow((0, 1, 0, 0)).overlaps(b) for a in boxes for b in boxes if a != b)
        await user.press("4")
        await user.sees("food", "■")
        assert "█" not in user.screen
        rows = [strip for strip in user.app.screen._compositor.render_strips() if "food" in strip.text]
        colours = [(s.style.color or Color.default()).get_truecolor() for s in rows[0] if "■" in s.text]
        assert colours
        assert all(colour.red < colour.blue for colour in colours)

    drive(scenario, (100, 40))


@pytest.mark.usefixtures("two_runs")
def test_every_pane_has_titled_panels():
    async def scenario(user):
        titles = ("Benchmark", "Answers", "Questions", "Runs", "Recommendation", "Picture")
        for key, title in zip("123456", titles, strict=True):
            await user.press(key)
            await user.sees(f"╭─ {title}")

    drive(scenario)


def test_start_lists_a_bundle_once_and_offers_no_download_of_what_is_here(
    toy_bundle, toy_smolvlm, home, hub, tmp_path
):
    for name in ("one", "copy"):
        shutil.copytree(toy_bundle, home / "bundles" / name)
    hub.repositories["HuggingFaceTB/SmolVLM-500M-Instruct"] = toy_smolvlm
    invoke("convert", "smolvlm-500m", "--out", tmp_path / "elsewhere", "--yes", "--no-check")

    async def listed_once(user):
        await user.press("1")
        await user.sees("smolvlm-500m")
        rows = user.screen.split("\n")
        assert "on disk" in next(rows[n + 1] for n, row in enumerate(rows) if "smolvlm-500m" in row)
        assert user.screen.count("toy q4_k_m") == 1

    drive(listed_once, (160, 50))
    drive(listed_once, (160, 50), model=str(home / "bundles" / "copy"))


@pytest.mark.usefixtures("imported")
def test_turning_sync_off_does_not_bring_the_judge_online(judge):
    judge.around = lambda request, respond: DROP

    async def scenario(user):
        await user.sees("offline", "sync on")
        await user.press("s")
        await user.sees("offline", "sync off")

    drive(scenario)


@pytest.mark.usefixtures("imported")
def test_the_status_counts_agree_with_the_rows_when_the_endpoint_differs(judge, unreachable, monkeypatch):
    invoke("sync")
    monkeypatch.delenv("OPENAI_BASE_URL")

    def showing(status):
        async def scenario(user):
            await user.press("4")
            await user.sees("9/9 judged", status)

        return scenario

    drive(showing("0 pending, 9 judged"))
    other = SyncOptions(base_url=unreachable, judge="other")
    drive(showing("9 pending, 0 judged (9 by other judges)"), sync=other, sync_at_start=False)


def test_one_problem_is_not_problems(tmp_path):
    table = write_rows(tmp_path / "q.jsonl", [{"image": "absent.png", "question": "何?", "answer": "2"}])
    assert "1 problem in" in refusal("check", table)
