"""The terminal UI: reading answers and scores."""

import pytest
from rich.cells import cell_len

from tests.support.cli import invoke
from tests.support.data import write_rows
from tests.support.pilot import drive

pytestmark = pytest.mark.slow


@pytest.mark.usefixtures("two_runs")
def test_a_question_shows_everything_about_it_and_a_second_run_beside():
    async def scenario(user):
        await user.press("3")
        await user.sees("9 of 9")
        await user.press("down")
        await user.sees(
            "firstの答え1", "j: 2 against the reference's 10", "firstの理由", "正解 1", "色の模様 0 です。"
        )
        await user.waits_until(lambda: user.app.read_pane.picture.view.image)
        await user.press("v", "down", "enter")
        await user.waits_until(
            lambda: any("firstの答え1" in row and "secondの答え1" in row for row in user.screen.split("\n"))
        )

    drive(scenario)


@pytest.mark.usefixtures("two_runs")
@pytest.mark.parametrize(
    ("keys", "ids"),
    [
        (["shift+tab"] * 5 + ["enter", "down", "enter"], [2, 5, 8]),  # complex
        (["shift+tab"] * 4 + ["enter", "down", "down", "enter"], [3, 4, 5]),  # food
        (["shift+tab"] * 3 + ["enter", "down", "down", "enter"], [8]),  # pending
        (["shift+tab"] * 2 + ["enter", "down", "enter"], [0, 1, 2]),  # 0 to 3
        (["slash", *"SKY", "enter"], [2, 5, 8]),
    ],
)
def test_filters_and_search(keys, ids):
    async def scenario(user):
        await user.press("3")
        await user.sees("9 of 9")
        await user.press(*keys)
        await user.sees(f"{len(ids)} of 9")
        assert [exchange.question.id for exchange in user.app.read_pane.shown] == ids

    drive(scenario)


@pytest.mark.parametrize("size", [(80, 24), (81, 30), (160, 50)])
def test_japanese_wraps_whole_and_markup_and_escapes_stay_text(bench, tmp_path, size):
    kanji = "".join(chr(0x9A00 + i) for i in range(120))
    text = f"[/ [bold]x[/bold] \x1b[2J\n{kanji[:37]}a {kanji[37:]}"
    invoke(
        "import",
        write_rows(tmp_path / "a", [{"question_id": 0, "text": text}]),
        "--bench",
        bench,
        "--name",
        "[red]r[/",
    )

    async def scenario(user):
        await user.press("3")
        await user.sees("[/ [bold]x[/bold] \\x1b[2J", "[red]r[/")
        assert "".join(letter for letter in user.screen if letter in kanji) == kanji
        assert {cell_len(row) for row in user.screen.split("\n")} == {size[0]}
        await user.press("4")
        await user.sees("[red]r[/", "1/9 answered")

    drive(scenario, size)


@pytest.mark.usefixtures("two_runs")
def test_scores_are_ranked_with_bars_intervals_and_a_comparison():
    async def scenario(user):
        await user.press("4")
        await user.sees("A: second   B: first", "92.8–100.0", "■", "food", "8/9 judged")
        assert user.screen.index(" 1 second") < user.screen.index(" - first")
        await user.press("c", "down")
        await user.sees("◆ second", "A: first   B: second")
        await user.press("enter")
        await user.sees("firstの答え0")

    drive(scenario, (100, 40))


def test_scores_update_as_verdicts_arrive(imported, judge):
    async def scenario(user):
        await user.press("4")
        await user.sees("not judged yet")
        invoke("sync")
        await user.sees("75.00", "9/9 judged")

    drive(scenario, sync_at_start=False)


@pytest.mark.usefixtures("two_runs")
def test_the_answer_and_reference_come_before_the_reasons_which_say_who_is_who():
    async def scenario(user):
        await user.press("3")
        await user.sees("firstの理由", "Assistant 1")
        places = [
            user.screen.index(text) for text in ("firstの答え0", "正解 0", "Assistant 2", "firstの理由")
        ]
        assert places == sorted(places)

    drive(scenario, (160, 50))


@pytest.mark.usefixtures("two_runs")
def test_sorting_the_filter_for_differences_and_the_whole_picture(bench, tmp_path):
    rows = [{"question_id": i, "text": f"firstの答え{i}" if i % 4 else "別"} for i in range(9)]
    invoke("import", write_rows(tmp_path / "a", rows), "--bench", bench, "--name", "near")

    async def scenario(user):
        def order():
            return [entry.question.id for entry in user.app.read_pane.shown]

        await user.press("3")
        await user.sees("9 of 9")
        await user.press("o", "o")
        await user.waits_until(lambda: order() == [7, 6, 5, 4, 3, 2, 1, 0, 8])
        await user.press("d")  # beside a run that has no scores
        await user.waits_until(lambda: order() == [])
        await user.press("shift+tab", "shift+tab", "shift+tab", "enter", "down", "enter")  # wording differs
        await user.waits_until(lambda: order() == [4, 0, 8])
        await user.press("f")
        await user.sees("Esc closes", ".png")
        await user.waits_until(lambda: user.app.screen.picture.view.size.width > 50)

    drive(scenario)
