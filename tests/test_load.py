import io
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from edge_heron import api
from edge_heron.events import Loaded, Progress, Text
from tests.support.cli import invoke
from tests.support.data import ROOT, parse_rows, shared
from tests.support.toys import picture

pytestmark = pytest.mark.slow

TOYS = ROOT / "tests/released/7600059/files"


@pytest.fixture(scope="module")
def model(mini):
    with api.load(mini("f16")) as loaded:
        yield loaded


@pytest.mark.parametrize("name", ["sweep/f16", "smol", "gguf"])
def test_a_second_question_on_the_same_image_loads_and_encodes_nothing(name, monkeypatch):
    from edge_heron.runtime.llama.decoder import Decoder
    from edge_heron.runtime.vision.encoder import Encoder
    from edge_heron.runtime.vision.mtmd import Projector

    alone = api.ask(TOYS / name, picture(0), "and why is that so?", max_new_tokens=6)
    with api.load(TOYS / name, max_new_tokens=6) as model:
        assert model.ask(picture(0), "what?").timing.encode_ms > 0
        with monkeypatch.context() as patch:
            for part, method in (
                *((Decoder, "__init__"), (Decoder, "reset"), (Encoder, "__init__"), (Encoder, "encode")),
                *((Projector, "__init__"), (Projector, "encode")),
            ):
                patch.delattr(part, method)
            second = model.ask(picture(0), "and why is that so?")
            followed = model.ask(picture(0), "more", history=[("what?", "a sky")])
        assert (second.token_ids, second.timing.encode_ms) == (alone.token_ids, 0)
        assert followed.timing.encode_ms == 0
        assert followed.prompt_tokens > model.ask(picture(0), "more").prompt_tokens
        assert model.ask(picture(1), "what?").timing.encode_ms > 0


def test_threads_that_share_a_model_each_get_upstreams_answer(model, shapes):
    def answer(number):
        image, question, _ = shapes[number]
        given = (str(image), image, image.read_bytes(), Image.open(io.BytesIO(image.read_bytes())))[
            number % 4
        ]
        return "".join(model.stream(given, question)) if number % 3 else model.ask(given, question).text

    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(answer, range(0, 30, 3))) + list(threads.map(answer, [1, 2, 4, 7])) == [
            shapes[number][2] for number in (*range(0, 30, 3), 1, 2, 4, 7)
        ]


@pytest.mark.usefixtures("scripted")
def test_a_pil_image_is_seen_as_its_file_is_and_is_left_as_it_was():
    with api.load("any") as model:
        for path in shared("odd-images").iterdir():
            try:
                expected, image = model.ask(path, "?").text, Image.open(path)
            except (api.EdgeHeronError, OSError):
                continue
            before = image.size, image.mode
            assert model.ask(image, "?").text == expected, path.name
            assert (image.size, image.mode) == before
        assert (
            len({model.ask(given, "?").text for given in (None, picture(0), [picture(0), picture(1)])}) == 3
        )


@pytest.mark.parametrize(
    ("image", "reason"),
    [
        (b"junk", "not an image"),
        ("nowhere.png", "cannot read"),
        (7, "not int"),
        (Image.new("RGB", (0, 0)), "0×0"),
        (Image.new("RGB", (500, 1)), "thinner"),
        (None, "exactly one image"),
    ],
)
def test_a_bad_image_is_refused_and_the_model_goes_on(model, shapes, image, reason):
    with pytest.raises(api.EdgeHeronError, match=reason):
        model.ask(image, "何？")
    with pytest.raises(api.EdgeHeronError, match=reason):
        list(model.stream(image, "何？"))
    assert model.ask(*shapes[0][:2]).text == shapes[0][2]


def test_an_answer_that_is_given_up_at_any_step_leaves_the_next_one_right(model, shapes):
    steps = []
    model.ask(*shapes[-1][:2])
    model.ask(*shapes[0][:2], on_event=steps.append)
    for last in range(len(steps) - 1):
        model.ask(*shapes[-1][:2], max_new_tokens=1)
        left = iter(range(last))
        with pytest.raises(InterruptedError):
            model.ask(*shapes[0][:2], on_event=lambda _, left=left: next(left, None) is None and stop())
        assert model.ask(*shapes[0][:2]).text == shapes[0][2]
        if isinstance(steps[last], Text):
            break


def stop():
    raise InterruptedError


def test_a_stream_that_nobody_reads_does_not_hold_the_model(model, shapes):
    stream = model.stream(*shapes[0][:2])
    first = next(stream)
    assert model.ask(*shapes[1][:2]).text == shapes[1][2]
    assert first + "".join(stream) == shapes[0][2]


def test_closing_stops_the_answer_being_written_and_refuses_the_next():
    model = api.load(TOYS / "sweep/f16")
    closer = threading.Thread(target=model.close)

    def close_meanwhile(event):
        if isinstance(event, Text) and closer.ident is None:
            with pytest.raises(api.EdgeHeronError, match="a listener cannot ask"):
                model.ask(picture(0), "again")
            closer.start()
            model.close()

    with pytest.raises(api.EdgeHeronError, match="was closed"):
        model.ask(picture(0), "what?", on_event=close_meanwhile)
    closer.join()
    with pytest.raises(api.EdgeHeronError, match="is closed"):
        model.ask(picture(0), "what?")


def test_after_warming_up_no_question_loads_anything():
    warming, asking = [], []
    with api.load(TOYS / "sweep/f16") as model:
        model.warm_up(warming.append)
        model.ask(picture(0), "what?", max_new_tokens=2, on_event=asking.append)
    assert {type(event) for event in warming} == {Loaded, Progress}
    assert Loaded not in map(type, asking)


def test_ask_answers_a_folder_as_json_lines_and_goes_on_past_a_bad_file(mini, shapes, tmp_path):
    image, question, expected = shapes[0]
    for name in ("a.png", "c.PNG"):
        (tmp_path / name).write_bytes(image.read_bytes())
    (tmp_path / "b.jpg").write_text("junk")
    (tmp_path / "notes.txt").write_text("no image")
    result = invoke("ask", tmp_path, image, question, "--model", mini("f16"), "--json", status=1)
    rows = parse_rows(result.stdout)
    assert [row["image"] for row in rows] == [
        *(str(tmp_path / n) for n in ("a.png", "b.jpg", "c.PNG")),
        str(image),
    ]
    assert [row.get("text") for row in rows] == [expected, None, expected, expected]
    assert "not an image" in rows[1]["error"]
    assert result.stderr.count("Loaded") == 1


def test_together_asks_one_question_about_all_the_images():
    options = ("what?", "--model", TOYS / "smol", "--no-tiling", "--max-new-tokens", 1, "--json")
    (one,) = parse_rows(invoke("ask", TOYS / "own/0.png", *options).stdout)
    (three,) = parse_rows(invoke("ask", TOYS / "own", *options, "--together").stdout)
    assert len(three["image"]) == 3
    assert three["image_tokens"] > 2 * one["image_tokens"] - one["prompt_tokens"]


def test_a_limit_on_image_tokens_is_kept_and_makes_another_run():
    def tokens(limit):
        model = api.Model(TOYS / "smol", max_image_tokens=limit)
        with api.load(model, max_new_tokens=1) as loaded:
            return loaded.name, loaded.ask(picture(0), "what?").image_tokens

    tile = json.loads((TOYS / "smol/manifest.json").read_text())["model"]["tile_tokens"]
    (whole_name, whole), (name, few) = tokens(None), tokens(tile)
    untiled = api.ask(api.Model(TOYS / "smol", tiling=False), picture(0), "what?", max_new_tokens=1)
    assert (name, few) == (f"{whole_name}-image{tile}", untiled.image_tokens)
    assert few < whole
    with pytest.raises(api.EdgeHeronError, match="takes at least"):
        tokens(tile - 1)
