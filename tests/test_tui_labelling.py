"""The terminal UI: from bare photos to a running server, by keys."""

import csv
import os
import shutil
import signal

import numpy as np
import openai
import pytest
from PIL import Image

from edge_heron.benchmarks.load import load_benchmark
from perf.terminal import Terminal
from tests.support import toys
from tests.support.cli import invoke, report
from tests.support.data import shared
from tests.support.pilot import drive
from tests.support.serving import user as message

pytestmark = pytest.mark.slow


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "shop").mkdir()
    for number in range(3):
        toys.picture(number).save(folder / f"{number}.png")
    return folder


def rows(folder):
    with (folder / "questions.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
def test_24_bare_photos_become_a_benchmark_a_sweep_a_package_and_a_server(mini, shapes, photos, size):
    shutil.rmtree(photos)
    photos.mkdir()
    pictures = sorted(shared("shapes/images").iterdir())
    for number in range(24):
        Image.open(pictures[number % len(pictures)]).rotate(number // len(pictures)).save(
            photos / f"{number:02}.png"
        )
    question = shapes[2][1]

    async def scenario(user):
        await user.press("tab", "tab", "tab")
        await user.type(photos)
        await user.sees("has photos (24)")
        await user.type(question)
        await user.press("enter")
        await user.sees("0 of 24 have references", "Type the right answer")
        await user.press("ctrl+g")
        await user.sees("Which model drafts?")
        await user.press("enter")
        await user.sees("Draft by heron-git-mini")
        assert not any(row["reference"] for row in rows(photos))
        await user.type("手で入力")
        for done in range(1, 24):
            await user.sees(f"{done} of 24 have references", "Draft by")
            await user.press("enter")
        await user.waits_until(lambda: "Every photo has its reference" in user.toasts)
        await user.waits_until(
            lambda: user.app.start_pane.models.options.has_focus and not user.app.session.active_job
        )
        await user.press("space")
        await user.sees("1 ticked; w sweeps")
        await user.press("w")
        await user.sees("Quantize to")
        await user.press("right", "space", *["right"] * 4, "space", *["enter"] * 4, *"50", *["enter"] * 4)
        await user.sees("Ship heron-git-mini", "of 24 right", "drafted 23 of the references")
        await user.press("c")
        assert user.app.clipboard.endswith("&& edge-heron serve --model shop-package")
        await user.press("S")
        await user.sees("Serving at http://127.0.0.1:")
        client = openai.OpenAI(base_url=user.app.sweep_pane.url, api_key="unused")
        reply = client.chat.completions.create(model="any", messages=[message(photos / "01.png", "")])
        assert reply.choices[0].message.content == rows(photos)[1]["reference"]
        await user.press("x")
        await user.sees("Stopped")

    drive(scenario, size, model=str(mini("f16")))
    assert [row["drafted_by"] for row in rows(photos)] == [""] + ["heron-git-mini"] * 23
    assert sorted(entry["model"]["quant"] for entry in report()) == ["f16", "q4_k_m", "q8_0"]
    assert (photos.parent / "shop-package/edge-heron.json").is_file()


def test_fields_are_typed_checked_corrected_and_new_photos_join(photos):
    async def first(user):
        await user.sees("Label photos")
        await user.type("Read")
        await user.type("商品:text, price:integer")
        await user.sees("0 of 3", "商品", "price")
        await user.press("enter")
        await user.sees("PgDn")
        await user.press(*"tea", "enter", *"low", "enter")
        await user.sees("be a whole number")
        await user.press("ctrl+u", *"198", "enter", "pagedown")
        await user.sees("1 of 3", "3/3")
        await user.press(*"[b]", "enter", "enter")
        await user.sees("2 of 3", "2/3")
        await user.press("pageup")
        await user.sees("Saved", "198")
        await user.press("down", *"99", "enter")

    async def later(user):
        await user.sees("not in its table (1)")
        await user.press("y")
        await user.sees("2 of 4 have references", "2/4")

    drive(first, bench=str(photos))
    assert [(row["商品"], row["price"]) for row in rows(photos)] == [("tea", "99"), ("", ""), ("[b]", "-")]
    toys.picture(9).save(photos / "9.png")
    drive(later, bench=str(photos))


def test_a_kill_loses_only_the_entry_being_typed(photos):
    with Terminal("--bench", photos) as terminal:
        terminal.seconds_until("Label photos")
        terminal.seconds_until("0 of 3", press="What?\r\r")
        terminal.seconds_until("1 of 3", press="red\r")
        terminal.seconds_until("blu", press="blu")
        os.kill(terminal.pid, signal.SIGKILL)
    assert [question.reference for question in load_benchmark(photos).questions] == ["red", "", ""]


def test_zoom_shows_a_part_of_the_photo_in_its_own_pixels_and_a_key_opens_the_viewer(photos, monkeypatch):
    pixels = np.zeros((1200, 1600, 3), np.uint8)
    pixels[:200, :300] = 255
    Image.fromarray(pixels).save(photos / "0.png")
    (photos / "questions.csv").write_text("image,question,reference\n0.png,What?,\n1.png,Why?,\n")
    opened = []
    monkeypatch.setenv("DISPLAY", ":9")
    monkeypatch.setattr("click.launch", opened.append)

    async def scenario(user):
        def brightness():
            image = user.app.screen.picture.view.image
            return np.asarray(image).mean() if image else 0

        await user.sees("0 of 2")
        await user.press("ctrl+o", "ctrl+l")
        await user.waits_until(lambda: 0 < brightness() < 10)
        await user.press("plus", "plus", "plus")
        await user.waits_until(lambda: brightness() == 0 and "×8" in user.screen)
        await user.press(*["left"] * 12, *["up"] * 12)
        await user.waits_until(lambda: brightness() > 250)

    drive(scenario, bench=str(photos))
    assert opened == [str(photos / "0.png")]


def test_ask_keeps_a_question_as_a_test(toy_bundle, photos):
    async def scenario(user):
        await user.press("6")
        await user.type(photos / "1.png")
        await user.type("何色?")
        await user.sees("decoder on CPU")
        await user.press("ctrl+s")
        await user.sees("Right answer")
        await user.type("赤")
        await user.press("enter")
        await user.waits_until(lambda: "Added it to" in user.toasts)

    drive(scenario, model=str(toy_bundle), max_new_tokens=3)
    assert [(q.image, q.text, q.reference) for q in load_benchmark(photos.parent / "tests").questions] == [
        ("1.png", "何色?", "赤")
    ]


def test_keys_that_arrive_in_one_burst_go_to_the_fields_that_they_were_typed_in(photos):
    invoke("init", photos, "--question", "Read", "--fields", "item:text,price:integer")
    toys.picture(9).save(photos / "9.png")
    with Terminal("--bench", photos) as terminal:
        terminal.seconds_until("not in its table")
        terminal.seconds_until("0 of 4", press="\r\r")
        terminal.seconds_until("2 of 4", press="COLA\r120\rJAX\x7fM\rlow\r\x15198\r")
    assert [(row["item"], row["price"]) for row in rows(photos)][:2] == [("COLA", "120"), ("JAM", "198")]


def test_typing_goes_on_after_help_and_enter_returns_to_the_field(photos):
    invoke("init", photos, "--question", "What?")

    async def scenario(user):
        await user.sees("0 of 3")
        await user.press("escape", "question_mark")
        await user.sees("Ctrl+G")
        await user.press("escape", *"12", "enter", "escape", "enter", *"34", "enter")
        await user.sees("2 of 3")

    drive(scenario, bench=str(photos))
    assert [row["reference"] for row in rows(photos)] == ["12", "34", ""]
