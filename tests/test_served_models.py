"""A model under test behind an OpenAI-compatible endpoint."""

import base64
import io

import pytest
from PIL import Image

from tests.support.cli import export, invoke, refusal, report
from tests.support.judge import api_error, completion


@pytest.fixture
def served(judge, bench):
    judge.models, judge.reply = ["llava"], lambda body: completion(body["messages"][0]["content"][1]["text"])
    return ("run", "--model", "llava", "--base-url", judge.base_url, "--bench", bench, "--name", "served")


def sent_image(body):
    url = body["messages"][0]["content"][0]["image_url"]["url"]
    return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))


def test_images_are_sent_with_a_notice_and_answers_are_cached(served, judge):
    assert f"Sending images and questions to llava at {judge.base_url}" in invoke(*served).stderr
    assert all(row["text"] == row["prompt"] for row in export("served"))
    assert [(sent_image(body).size, body["temperature"]) for body in judge.chats] == [((96, 64), 0)] * 9
    invoke(*served)
    assert len(judge.chats) == 9


def test_no_environment_variable_makes_a_run_send_images(served, judge, bench):
    assert "a served model needs --base-url" in refusal("run", "--model", "llava", "--bench", bench)
    assert "--base-url is empty" in refusal("run", "--model", "llava", "--base-url", "", "--bench", bench)
    assert judge.requests == []


def test_a_photos_exif_stays_on_the_device(served, judge, tmp_path):
    exif = Image.Exif()
    exif[0x010F], exif[0x0112] = "My phone", 6
    Image.new("RGB", (40, 20)).save(tmp_path / "photo.jpg", exif=exif)
    invoke("ask", *served[1:5], tmp_path / "photo.jpg", "What?")
    image = sent_image(judge.chats[0])
    assert (image.size, dict(image.getexif())) == ((20, 40), {})


def test_parameters_and_the_tag_are_part_of_the_cache_key(served, judge):
    for extra in ((), ("--tag", "v2"), ("--param", "temperature=null", "--param", "seed=1")):
        invoke(*served[:-2], "--limit", 1, *extra)
    assert (len(judge.chats), len(report())) == (3, 3)
    assert (judge.chats[2]["seed"], "temperature" in judge.chats[2]) == (1, False)


def test_a_refused_request_fails_its_question_alone(served, judge):
    judge.reply = lambda body: api_error(400) if "sky" in str(body) else completion("はい")
    assert "3 of 9 questions failed" in refusal(*served)
    assert report()[0]["answered"] == 6


def test_a_server_that_is_down_or_lacks_the_model_stops_the_run(served, judge, unreachable):
    judge.reply = lambda body: api_error(500)
    assert "3 requests in a row failed" in refusal(*served)
    judge.models = []
    assert "check --model" in refusal(*served)
    assert "cannot reach" in refusal(*served[:-2], "--base-url", unreachable, status=75)
