"""What a request may hold, and what `serve` lets go of afterwards. perf/serving.py measures the megabytes."""

import base64
import io
import json
import weakref
from contextlib import closing

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, TiffImagePlugin

from edge_heron.events import ignore
from edge_heron.files import image_decoding
from edge_heron.files.image_decoding import open_images
from edge_heron.jobs.ask import answer_conversation, ask_one
from edge_heron.jobs.prepare import open_model
from edge_heron.jobs.serve import limits, requests, worker
from edge_heron.jobs.serve.requests import CompletionRequest, HttpError, parse_request
from edge_heron.records.decoding import Decoding
from edge_heron.records.messages import images_in
from edge_heron.records.model import Model
from edge_heron.runtime.llama import decoder
from tests.support import toys
from tests.support.cli import invoke, texts
from tests.support.scripted import ScriptedEngine
from tests.support.serving import in_this_process, user
from tests.support.toy_gguf import write_pair

EMPTY = {"type": "text", "text": ""}


@pytest.fixture(autouse=True)
def steady_memory(monkeypatch):
    """What this process happens to hold decides nothing."""
    for module in (limits, requests, worker):
        monkeypatch.setattr(module, "resident_bytes", lambda: 0)


def shown(image, kind="PNG", **options):
    data = io.BytesIO()
    image.save(data, kind, **options)
    return {"type": "image_url", "image_url": "data:;base64," + base64.b64encode(data.getvalue()).decode()}


def asking(*parts, **fields):
    return {"messages": [{"role": "user", "content": parts}]} | fields


def post(address, body):
    return httpx2.post(f"http://127.0.0.1:{address[1]}/v1/chat/completions", json=body, timeout=None)


def conversation(body):
    return parse_request(json.dumps(body).encode()).conversation(Decoding())


@pytest.mark.parametrize(
    ("make", "most", "cause"),
    [
        (lambda count: asking(*[EMPTY] * count), limits.MAX_PARTS, "1,024 parts"),
        (lambda count: {"messages": asking(EMPTY)["messages"] * count}, limits.MAX_MESSAGES, "256 items"),
        (lambda count: asking(*[shown(toys.picture(0))] * count), limits.MAX_IMAGES, "16 images"),
        (
            lambda count: asking(*[EMPTY | {"text": "🦩" * count}] * 2),
            limits.MAX_TEXT_BYTES // 8,
            "200,000 bytes of text",
        ),
    ],
)
def test_a_limit_may_be_reached_and_not_passed(make, most, cause):
    assert conversation(make(most))
    with pytest.raises(HttpError, match=f"at most {cause}"):
        conversation(make(most + 1))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (asking(*[EMPTY] * 30_000), "50,000 JSON values"),
        (asking(EMPTY, ignored=[[]] * 60_000), "50,000 JSON values"),
        (asking(EMPTY, ignored="a" * 2_000_001), "at most 2 MB"),
        (asking(EMPTY, ignored="data:" + "a" * 2_000_001 + "🦩"), "at most 2 MB"),
    ],
)
def test_json_that_would_swell_is_refused_unparsed(body, cause, monkeypatch):
    monkeypatch.setattr(CompletionRequest, "model_validate_json", None)
    with pytest.raises(HttpError, match=cause) as refused:
        conversation(body)
    assert refused.value.status == 413


@given(st.text('\\",[{a', max_size=12))
def test_punctuation_in_a_question_is_not_counted_as_json(text):
    text += ",[" * limits.MAX_JSON_VALUES
    assert conversation(asking(EMPTY | {"text": text}))[0].parts == (text,)


def test_the_images_share_their_pixels_and_their_room(monkeypatch):
    photo = shown(Image.new("RGB", (500, 500)))
    request = parse_request(json.dumps(asking(photo, photo, photo)).encode())
    with pytest.raises(
        image_decoding.ImageError, match="image 3 takes 2 MB to decode, and there is room for 1"
    ):
        request.conversation(Decoding(), room_bytes=3_500_000)
    monkeypatch.setattr(limits, "MAX_PIXELS_IN_ALL", 1_000_000)
    assert len(images_in(conversation(asking(*[photo] * 4)))) == 4
    with pytest.raises(HttpError, match="over 1 megapixels in all"):
        conversation(asking(*[photo] * 5))


def test_a_phones_photo_is_answered_however_short_memory_is():
    with in_this_process(ScriptedEngine("m"), max_memory=1) as (address, _):
        assert post(address, asking(shown(Image.new("L", (9248, 6936)), "JPEG"))).status_code == 200
        refused = post(address, asking(shown(Image.new("1", (8000, 7999)))))
    assert refused.status_code == 400
    assert "there is room for 139 MB; scale it down" in refused.json()["error"]["message"]


def test_metadata_that_swells_is_stopped_while_it_is_read(monkeypatch):
    """Each tag that Pillow has stored counts as a terabyte."""
    tags = []
    read = TiffImagePlugin.ImageFile._safe_read
    monkeypatch.setattr(TiffImagePlugin.ImageFile, "_safe_read", lambda *a: tags.append(1) or read(*a))
    monkeypatch.setattr(limits, "resident_bytes", lambda: 10**12 * len(tags))
    monkeypatch.setattr(limits, "_CHECK_EVERY_S", 0)
    photo = shown(toys.picture(0), "TIFF", tiffinfo={50_000 + tag: "a long value" for tag in range(50)})
    with in_this_process(ScriptedEngine("m")) as (address, _):
        tags.clear()
        refused = post(address, asking(photo))
        assert (refused.status_code, len(tags)) == (400, 1)
        assert "remove their metadata" in refused.json()["error"]["message"]
        tags.clear()
        assert post(address, asking(shown(toys.picture(0), "GIF"))).status_code == 200


def test_what_a_header_takes_is_missing_from_the_room_for_its_pixels(monkeypatch):
    readings = iter([0, 0, limits.IMAGE_ROOM_BYTES + limits.METADATA_BYTES])
    monkeypatch.setattr(requests, "resident_bytes", lambda: next(readings))
    with pytest.raises(image_decoding.ImageError, match="there is room for 0 MB"):
        conversation(asking(shown(toys.picture(0))))


def test_running_out_of_memory_is_a_503(monkeypatch):
    def exhausted(*_):
        raise MemoryError

    body = asking(shown(toys.picture(0)))
    monkeypatch.setattr(Image.Image, "crop", exhausted)
    with in_this_process(ScriptedEngine("m")) as (address, _):
        reply = post(address, body)
    assert (reply.status_code, reply.json()["error"]["code"]) == (503, "out_of_memory")


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_run_ask_and_serve_see_the_same_pixels_of_a_reduced_photo(kind, bench, scripted, monkeypatch):
    monkeypatch.setattr(image_decoding, "MAX_DECODED_PIXELS", 10_000)
    photo = bench / "images/0.png"
    toys.picture(0, (201, 150)).save(photo, kind)
    assert open_images(photo)[0].size == (101, 75)
    invoke("run", "--model", "m", "--bench", bench, "--name", "ran", "--limit", 1)
    question = json.loads(invoke("export", "ran").stdout.splitlines()[0])["prompt"]
    with in_this_process(ScriptedEngine("m")) as (address, _):
        served = post(address, {"messages": [user(photo, question)]}).json()["choices"][0]["message"]
    asked = invoke("ask", "--model", "m", photo, question).stdout.strip()
    assert [served["content"]] == [asked] == list(texts("ran").values())


def test_a_bundle_frees_a_requests_pixels_once_it_has_encoded_them_and_never_a_callers(toy_bundle):
    own = toys.picture(0)
    served = conversation(asking(shown(own), EMPTY | {"text": "what"}))
    with closing(open_model(Model(toy_bundle), ignore, None)) as engine:
        answer = answer_conversation(engine, served, Decoding(4), ignore)
    with pytest.raises(ValueError, match="closed image"):
        images_in(served)[0].tobytes()
    with closing(open_model(Model(toy_bundle), ignore, None)) as engine:
        assert ask_one(engine, own, "what", Decoding(4)).token_ids == answer.token_ids
    assert own.tobytes() == toys.picture(0).tobytes()


@pytest.mark.parametrize("kind", ["bundle", "gguf"])
def test_nothing_of_a_request_is_held_after_its_reply(kind, converted, toy_smolvlm, tmp_path, monkeypatch):
    model = converted(toy_smolvlm, "f16") if kind == "bundle" else write_pair(tmp_path / "pair")
    images = []
    contexts = []
    make_context = decoder.Decoder._make_context

    def watched(*arguments, **options):
        image = image_decoding.decode_image(*arguments, **options)
        images.append(weakref.ref(image))
        return image

    def recorded(self, cells):
        make_context(self, cells)
        contexts.append(self)

    monkeypatch.setattr(requests, "decode_image", watched)
    monkeypatch.setattr(decoder.Decoder, "_make_context", recorded)
    monkeypatch.setattr(decoder, "_KEPT_TEXT_CELLS", 256)
    photo = shown(toys.picture(0))
    short = asking(photo, EMPTY | {"text": "what"}, max_tokens=4)
    with closing(open_model(Model(model), ignore, None)) as engine, in_this_process(engine) as (address, _):
        expected = post(address, short).json()["choices"]
        assert (
            post(
                address, short | {"max_tokens": 10**6, "stop": expected[0]["message"]["content"]}
            ).status_code
            == 200
        )
        assert post(address, asking(photo, photo | {"image_url": "data:;base64,AAAA"})).status_code == 400
        post(address, {})  # requests take turns, so by this reply the others have been tidied up
        assert [image() for image in images] == [None] * 3
        assert contexts[-1]._context_cells < contexts[-1].prefix_cells + 512
        made = len(contexts)
        monkeypatch.setattr(decoder.Decoder, "reset", None)  # the image is not read again
        assert post(address, short).json()["choices"] == expected
        assert len(contexts) == made >= 3
