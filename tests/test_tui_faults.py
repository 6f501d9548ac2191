"""The terminal UI: what it shows must be in view, legible and true."""

import json
import re
import shutil

import pytest
from rich.color import Color
from textual.widgets import Select

from edge_heron.jobs.sync.options import SyncOptions
from edge_heron.text.language import language_of_locale
from tests.support.cli import invoke, refusal, report
from tests.support.data import write_rows
from tests.support.loopback import DROP
from tests.support.made_up import add_sweep, write_table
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
        titles = ("Benchmark", "Answers", "Questions", "Runs", "Decision", "Picture", "Reference")
        for key, title in zip("1234567", titles, strict=True):
            await user.press("escape", key)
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


def test_every_panes_help_explains_its_symbols_and_japanese_leaves_no_english():
    add_sweep({"good": 37, "poor": 12}, 40, min_score=60)
    names = {
        "good",
        "poor",
        "shop",
        "sweep",
        "png",
        "match",
        "Board",
        "MIT",
        "package",
        "out",
        "serve",
        "model",
        "bench",
        "name",
        "run",
    }
    names |= {
        "edge",
        "heron",
        "Enter",
        "Esc",
        "Tab",
        "Ctrl",
        "Del",
        "Space",
        "PgDn",
        "PgUp",
        "HTML",
        "esc",
        "question",
        "conv",
    }

    async def scenario(user):
        for key in "234567":
            await user.press("escape", key)
            await user.sees(
                {"3": "40 問中 40 問", "4": "92.50", "5": "採用を推奨"}.get(
                    key, "ヘルプ" if key == "2" else "写真"
                )
            )
            seen = user.screen
            await user.press("escape", "question_mark")
            await user.sees("どの画面でも")
            words = set(re.findall(r"[A-Za-z]{3,}", seen + user.screen))
            assert {
                word for word in words - names if not re.fullmatch("[a-f]+|smolvlm|demo|swe", word)
            } == set(), seen
            await user.press("escape")

    drive(scenario, (120, 40), lang="ja")


@pytest.mark.parametrize(("locale", "chosen"), [("ja_JP.UTF-8", "ja"), ("en_GB.UTF-8", "en"), ("C", "en")])
def test_the_language_follows_the_locale(monkeypatch, locale, chosen):
    monkeypatch.setenv("LC_ALL", locale)
    assert language_of_locale() == chosen


def test_at_80_columns_runs_keep_their_bars_and_tables_their_headings():
    add_sweep({"a-model-with-a-very-long-name-indeed-q4_k_m-untiled@shop": 37, "poor": 12}, 40)

    async def scenario(user):
        await user.press("4")
        await user.sees("92.50", "■ score, ─ 95 % interval")
        rows = user.screen.split("\n")
        assert "■■■■■" in next(row for row in rows if "92.50" in row)
        assert any(re.search("run +score +interval +result", row) for row in rows)
        await user.press("3")
        await user.sees("A id and question")

    drive(scenario)


def test_enter_on_a_field_a_category_or_a_candidate_opens_the_answers_behind_it(tmp_path):
    rows = [
        {
            "id": n,
            "image": f"{n}.png",
            "question": "Read",
            "answer": '{"item": "tea", "price": 5}',
            "category": "ab"[n % 2],
        }
        for n in range(4)
    ]
    said = [
        {"question_id": n, "text": json.dumps({"item": "x" * (n == 0) or "tea", "price": 5 + (n == 3)})}
        for n in range(4)
    ]
    bench = write_table(tmp_path / "own", rows)
    invoke("import", write_rows(tmp_path / "a.jsonl", said), "--bench", bench, "--name", "a-run")
    add_sweep({"good": 37, "poor": 12}, 40)

    async def scenario(user):
        def order():
            return [entry.question.id for entry in user.app.read_pane.shown]

        await user.press("4")
        await user.sees("price")
        await user.press("tab", "down", "enter")
        await user.waits_until(lambda: order()[:1] == [3])
        await user.press("4")
        await user.sees("price")
        await user.press("tab", "end", "enter")
        await user.waits_until(lambda: order() == [3, 1])
        await user.press("5")
        await user.sees("B poor")
        await user.press("down", "enter")
        await user.sees("A: poor", "40 of 40 questions", "wrong")

    drive(scenario, (120, 40))


@pytest.mark.usefixtures("imported")
def test_a_judge_that_was_chosen_is_remembered_with_what_it_cost(judge, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")

    async def chooses(user):
        await user.press("J")
        await user.sees("Set a judge")
        await user.type(judge.base_url)
        await user.type("gpt-4o-2024-11-20")
        await user.sees("9 judged, 0 failed, $0.03")

    async def restarts(user):
        await user.sees("9 judged, 0 failed, $0.03", "sync on")

    drive(chooses, (120, 30))
    drive(restarts, (120, 30))


@pytest.mark.usefixtures("imported")
def test_a_judge_that_goes_away_during_a_pass_is_shown_as_offline(judge):
    judge.around = lambda request, respond: DROP

    async def scenario(user):
        await user.sees("offline")
        judge.around = lambda request, respond: respond() if len(judge.chats) < 4 else DROP
        await user.waits_until(lambda: re.search("○ offline  [1-8] pending", user.screen))

    drive(scenario, sync=SyncOptions(concurrency=1))


def test_a_stopped_run_is_offered_again_after_a_restart_and_its_empty_bar_is_not_green(scripted_run, bench):
    async def stops(user):
        await user.press("enter")
        await user.sees("0/9")
        (row,) = (
            strip
            for strip in user.app.screen._compositor.render_strips()
            if "0/9" in strip.text and "┄" in strip.text
        )
        assert "━" not in row.text
        await user.press("x")
        await user.sees("Stopped")

    async def resumes(user):
        await user.sees("R resumes")
        await user.press("R")
        await user.sees("9/9", "Finished")
        await user.press("1")
        await user.sees("Enter on a model")

    scripted_run(seconds_per_answer=2)
    drive(stops, model=str(bench), bench=str(bench), max_new_tokens=7)
    scripted_run()
    drive(resumes)
    assert [entry["settings"] for entry in report()] == [{"max_new_tokens": 7}]


def test_the_unclear_answers_can_be_marked_alone(tmp_path):
    bench = write_table(
        tmp_path / "own",
        [{"id": n, "image": f"{n}.png", "question": "How many?", "answer": 5} for n in range(3)],
    )
    said = [{"question_id": n, "text": text} for n, text in enumerate(["5", "5 or 6", "7"])]
    invoke("import", write_rows(tmp_path / "a.jsonl", said), "--bench", bench, "--name", "a")

    async def scenario(user):
        await user.press("3", "u")
        await user.sees("0 of 1 marked", "5 or 6")
        await user.press("y")
        await user.sees("settle unclear answers (1)", "a: 2 of 3 right")

    drive(scenario)
