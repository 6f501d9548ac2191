"""A model under test behind an OpenAI-compatible endpoint."""

import base64
import io
from contextlib import closing

import pytest
from PIL import Image

from edge_heron.engines.served import ServedEngine
from edge_heron.events import Answered, Failed
from edge_heron.records.decoding import Decoding
from edge_heron.records.messages import question_about
from edge_heron.remote.endpoint import resolve_endpoint
from edge_heron_models.errors import EdgeHeronError
from tests.support.cli import export, invoke, refusal, report, texts
from tests.support.judge import api_error, completion, with_usage
from tests.support.loopback import Response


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


def test_a_served_answer_is_reused_only_to_resume_its_own_run(served, judge):
    judge.reply = lambda body: completion("前")  # the replies name one model throughout, as Ollama's do
    invoke(*served)
    judge.reply = lambda body: completion("後")
    assert "Nothing was asked" in invoke(*served).stderr
    invoke(*served, "--name", "later")
    assert [set(texts(name).values()) for name in ("served", "later")] == [{"前"}, {"後"}]
    assert " 0 answered" in invoke(*served, "--name", "later").stderr
    invoke(*served, "--replace", "--limit", 2)
    assert list(texts("served").values()) == ["後", "後"]
    assert [row["text"] for row in export("served", "--retired")] == ["前"] * 9


@pytest.mark.parametrize("first", [2, 9])
def test_a_run_stops_when_the_replies_name_another_model(served, judge, first):
    judge.reply = lambda body: completion("赤", model="old.gguf" if len(judge.chats) <= 2 else "new.gguf")
    invoke(*served, "--limit", first, status=int(first > 2))
    assert "now replies as" in refusal(*served)
    ((backend,),) = (entry["backends"] for entry in report())
    assert (len(texts("served")), backend["decoder"].endswith("(old.gguf)")) == (2, True)


def test_shards_that_two_served_models_answered_do_not_merge_into_one_run(served, judge, tmp_path):
    invoke(*served, "--shard", "1/2")
    judge.reply = lambda body: completion("赤", model="another")
    invoke(*served, "--shard", "2/2", "--db", tmp_path / "other.db")
    assert "replies from another model" in invoke("merge", tmp_path / "other.db", status=1).stderr
    assert report()[0]["answered"] == 6


def test_served_and_local_answers_have_one_limit_and_a_board_says_where_they_differ(served, judge, bench):
    invoke(*served)
    assert {body["max_tokens"] for body in judge.chats} == {256}
    invoke(*served, "--name", "long", "--max-new-tokens", 999)
    judge.models, judge.reply = ["gpt-6-sol"], lambda body: completion("8 6")
    invoke("sync", "--judge", "gpt-6-sol")
    assert "different limits on an answer's tokens (long: 999; served: 256)" in invoke("report").stdout


@pytest.fixture
def ask(judge):
    """The Answered or Failed event of each of so many questions."""

    def events(count=1, decoding=None, name="gpt-6-sol", azure=False, **money):
        question = question_about(Image.new("RGB", (8, 8)), "何色？")
        endpoint = resolve_endpoint(judge.base_url, azure=azure)
        with closing(ServedEngine(name, endpoint, {}, None, **money)) as engine:
            found = engine.generate(
                dict.fromkeys(range(count), question), range(count), decoding or Decoding()
            )
            return [event for event in found if isinstance(event, Answered | Failed)]

    return events


@pytest.mark.parametrize(
    "reply",
    [
        completion("<think>\n迷う\n</think>\n\n赤"),
        completion("迷う</think>赤"),
        completion("赤", reasoning_content="迷う"),
        completion("赤", reasoning="迷う"),
        completion([{"type": "thinking", "thinking": "迷う"}, {"type": "text", "text": "赤"}]),
        completion("<think>迷う</think>赤\ufffd", "length"),
    ],
)
def test_a_thought_is_kept_apart_from_the_answer(ask, judge, reply):
    judge.reply = lambda body: reply
    assert [(event.answer.text, event.answer.thought) for event in ask()] == [("赤", "迷う")]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (completion(None, reasoning_content="赤"), "only reasoning"),
        (completion("<think>赤</think>\n"), "only reasoning"),
        (completion("<think>迷", "length"), "max_new_tokens"),
        (completion("", "length", reasoning="迷"), "max_new_tokens"),
        (completion(None), "no text"),
        (completion("赤", "error"), "error"),
        (completion("赤", "abort"), "abort"),
        (completion("赤", "content_filter"), "filter"),
        (Response(completion("赤").body | {"error": {"message": "the upstream died"}}), "error"),
        (completion({"unknown": "赤"}), "no text"),
        (completion([{"type": "audio"}]), "no text"),
    ],
)
def test_no_failed_reply_becomes_an_answer(ask, judge, reply, cause):
    judge.reply = lambda body: reply
    assert cause in ask()[0].reason


def test_a_model_that_says_nothing_has_answered(ask, judge):
    judge.reply = lambda body: completion("")
    assert ask()[0].answer.text == ""


def test_sampling_settings_are_sent_and_constraints_are_refused(ask, judge):
    ask()
    ask(decoding=Decoding(temperature=0.7))
    ask(decoding=Decoding(temperature=0.7, seed=5))
    assert [(body["temperature"], body.get("seed")) for body in judge.chats] == [
        (0, None),
        (0.7, 0),
        (0.7, 5),
    ]
    with pytest.raises(EdgeHeronError, match="drop `constrained`"):
        ask(decoding=Decoding(constrained=True))


@pytest.mark.parametrize("usage", [(6000, 1024), (0, 0)])
def test_a_run_stops_at_its_cap(ask, judge, usage):
    judge.reply = lambda body: with_usage(completion("赤"), *usage)
    with pytest.raises(EdgeHeronError, match=r"cost cap of \$0\.10"):
        ask(9, Decoding(max_new_tokens=1024), max_cost=0.1)
    assert len(judge.chats) == 4  # at the preset's price, each costs $0.022


def test_a_model_on_loopback_is_free_until_it_is_given_a_price(ask, judge):
    judge.models = ["llava"]
    assert len(ask(2, name="llava", max_cost=0)) == 2
    with pytest.raises(EdgeHeronError, match="cost cap"):
        ask(name="llava", max_cost=0, price=(1, 1))


def test_a_rate_limit_fails_no_question(ask, judge):
    judge.reply = lambda body: api_error(429) if len(judge.chats) % 6 else completion("赤")
    assert [event.answer.text for event in ask(2)] == ["赤", "赤"]


def test_azure_is_sent_the_limit_that_its_reasoning_models_take(ask, judge, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-key-0123")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", judge.url)
    ask(azure=True)
    assert ("max_tokens" in judge.chats[0], judge.chats[0]["max_completion_tokens"]) == (False, 256)


def test_a_server_that_refuses_everything_stops_the_run(served, judge):
    judge.reply, judge.listed = lambda body: api_error(400), ["another"]
    said = invoke(*served, status=1).stderr
    assert ("every request was refused" in said, "does not list llava" in said) == (True, True)
