"""The terminal UI: the whole job with keys alone, from a folder of the user's own to the page."""

import re
import shutil

import pytest

from edge_heron_tui.widgets.path_input import complete
from tests.support.cli import export, invoke, report
from tests.support.data import read_rows, write_rows
from tests.support.made_up import write_table
from tests.support.pilot import drive

pytestmark = pytest.mark.slow


@pytest.fixture
def own(tmp_path):
    rows = [{"image": f"{n}.png", "question": f"{n}枚目は何?", "answer": "円|circle"} for n in range(4)]
    return write_table(tmp_path / "my-photos", rows)


def test_two_models_are_swept_read_marked_and_written_up(toy_bundle, converted, toy_smolvlm, own, tmp_path):
    other, page = converted(toy_smolvlm, "q8_0"), tmp_path / "page.html"

    async def scenario(user):
        await user.press("space", "tab")
        await user.type(other)
        await user.press("tab")
        user.app.focused.insert_text_at_cursor(str(own)[:-4])
        await user.sees("my-photos/")
        await user.press("right", "enter")
        await user.sees("Max latency")
        await user.press(*["enter"] * 6, *"soon", "enter", "enter")
        await user.sees("is a number of seconds")
        await user.press("up", "ctrl+u", *"60", "enter", "enter")
        await user.sees("good enough", "Candidates", "Score against", "A ", "B ")
        await user.press("o", "o")
        await user.sees("size ▾")
        await user.press("d")
        await user.sees("0 of 4 questions", "scores differ")  # both are always wrong
        await user.press("m")
        await user.sees("0 of 8 marked")
        assert not any(entry["name"] in user.screen for entry in report())
        await user.press(*"ynyny")
        await user.sees("5 of 8 marked")
        await user.press("escape")
        await user.sees(
            "What your marks showed", "You marked 3 right and 2 wrong", "agree with you on 2 of the 5"
        )
        await user.press("escape", "4")
        await user.sees("marked")
        await user.press("h")
        await user.sees("Write the page")
        await user.type(page)
        await user.press("right", "enter")
        await user.waits_until(lambda: "Wrote" in user.toasts)

    async def next_time(user):
        await user.sees("my-photos", f"in {other.parent}"[:60])

    drive(scenario, (160, 50), model=str(toy_bundle), max_new_tokens=4)
    assert '<html lang="ja">' in page.read_text(encoding="utf-8")
    marked = [entry for entry in report() if entry["judge"] == "you"]
    assert sorted(entry["judged"] for entry in marked) == [2, 3]
    assert sum(entry["pooled"] * entry["judged"] for entry in marked) == pytest.approx(300)
    drive(next_time, (160, 50))


def test_a_runs_limit_length_and_prompt_are_those_of_the_command_line(
    scripted_run, scripted, bench, tmp_path
):
    scripted_run()

    async def scenario(user):
        await user.press("tab", "tab", "x", "enter", "enter")
        await user.waits_until(lambda: "Limit is a number" in user.toasts)
        await user.press("tab", "tab", "2", "tab", "5", "tab")
        await user.type("Briefly: {question}")
        await user.press("enter")
        await user.sees("2/2", "Finished")

    drive(scenario, model=str(bench), bench=str(bench))
    db, settings = ("--db", tmp_path / "cli.db"), ("--max-new-tokens", 5, "--prompt", "Briefly: {question}")
    invoke("run", "--model", bench, "--bench", bench, "--limit", 2, *settings, "--name", "cli", *db)
    assert [row["text"] for row in export(report()[0]["name"])] == [row["text"] for row in export("cli", *db)]


@pytest.mark.usefixtures("imported")
def test_a_run_is_exported_renamed_and_removed(tmp_path):
    (kept := tmp_path / "kept.jsonl").write_text("mine")

    async def scenario(user):
        for path in (kept, tmp_path / "new.jsonl"):
            await user.press("e")
            await user.sees("The answers of mine")
            await user.type(path)
            if path == kept:
                await user.sees("Replace")
                await user.press("enter")
        await user.waits_until(lambda: "Wrote" in user.toasts)
        assert read_rows(tmp_path / "new.jsonl") == export("mine")
        await user.press("ctrl+p", *"rename")
        await user.waits_until(lambda: "The run in view" in user.screen and "Go to" not in user.screen)
        await user.press("enter")
        await user.sees("New name")
        await user.type("[b]新しい")
        await user.press("4")
        await user.sees("[b]新しい")
        for key, left in (("enter", 1), ("y", 0)):
            await user.press("delete")
            await user.sees("Remove", "y or n")
            await user.press(key)
            await user.waits_until(lambda left=left: "y or n" not in user.screen and len(report()) == left)
        await user.sees("No runs yet")

    drive(scenario)
    assert kept.read_text() == "mine"


def test_ask_keeps_its_model_clears_its_box_and_has_a_history(toy_bundle, bench):
    async def scenario(user):
        pane, processes = user.app.ask_pane, set()
        await user.press("6")
        await user.type(bench / "images/1.png")
        for question in ("一つ目?", "二つ目?"):
            await user.type(question)
            await user.sees(question, "decoder on CPU")
            await user.waits_until(lambda: not pane.active_job)
            assert user.app.focused.value == ""
            processes.add(pane.job.pid)
        assert len(processes - {None}) == len(processes) == 1
        await user.sees("一つ目?")
        await user.press("up", "up")
        assert user.app.focused.value == "一つ目?"
        await user.press("escape", "1", "enter")  # a run takes the loaded model's place
        await user.sees("Finished")

    drive(scenario, model=str(toy_bundle), bench=str(bench), max_new_tokens=4)


def test_generated_ids_do_not_crowd_out_the_questions(scripted, own):
    invoke("run", "--model", own, "--bench", own)

    async def scenario(user):
        await user.press("3")
        await user.waits_until(lambda: re.search("[✓✗?] 3枚目は何", user.screen))

    drive(scenario)


def test_paths_are_completed_past_hidden_files(tmp_path):
    for name in (".hidden", "写真", "b.csv"):
        (tmp_path / name).touch() if "." in name else (tmp_path / name).mkdir()
    typed = [f"{tmp_path}/{start}" for start in ("", "写", ".", "z", "z/", "\0/")]
    assert [each and each.removeprefix(f"{tmp_path}/") for each in map(complete, typed)] == [
        *("b.csv", "写真/", ".hidden", None, None, None)
    ]


def test_answers_are_scored_by_rule_as_they_arrive(mini, shapes, tmp_path):
    image, question, answer = shapes[0]
    rows = [
        {"id": n, "image": image.name, "question": question, "answer": a}
        for n, a in enumerate((answer, "象"))
    ]
    shutil.copy(image, tmp_path)
    table = write_rows(tmp_path / "two.jsonl", rows)

    async def scenario(user):
        await user.press("enter")
        await user.sees("Finished", "✓ ", "✗ ", "wrong; reference: 象", "1 of 2 right")

    drive(scenario, (120, 30), model=str(mini("f16")), bench=str(table))
