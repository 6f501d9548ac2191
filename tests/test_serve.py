"""`serve`, through OpenAI's own SDK and through plain HTTP."""

import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx2
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_heron import api
from edge_heron.jobs.serve.limits import MAX_BODY_BYTES
from edge_heron.jobs.serve.requests import parse_request
from edge_heron.records.decoding import Decoding
from edge_heron.runtime.outputs import ReplyStream
from tests.support.cli import invoke, refusal, texts, until
from tests.support.data import ROOT, shared
from tests.support.loopback import Loopback
from tests.support.serving import EndlessEngine, in_this_process, serving, user

TOYS = ROOT / "tests/released/7600059/files"
HELLO = {"messages": [{"role": "user", "content": "hello"}]}


@pytest.fixture(scope="module")
def url(mini):
    with serving(mini("f16")) as (address, _):
        yield address


def chat(url, *messages, key="none", **options):
    with openai.OpenAI(base_url=url, api_key=key, max_retries=0) as client:
        reply = client.chat.completions.create(model="any", messages=messages, **options)
        return list(reply) if options.get("stream") else reply


def text(reply):
    if isinstance(reply, list):
        return "".join(choice.delta.content or "" for chunk in reply for choice in chunk.choices)
    return reply.choices[0].message.content


@pytest.mark.slow
def test_many_clients_at_once_each_get_upstreams_answer(url, shapes):
    def answer(number):
        return text(chat(url, user(*shapes[number][:2]), stream=number % 2 == 1))

    with ThreadPoolExecutor(8) as clients:
        assert list(clients.map(answer, range(len(shapes)))) == [expected for _, _, expected in shapes]


@pytest.mark.slow
def test_usage_and_the_reason_for_ending_are_the_same_whole_and_streamed(url, mini, shapes):
    image, question, _ = shapes[0]
    direct = api.ask(mini("f16"), image, question)
    whole = chat(url, user(image, question))
    *chunks, last = chat(url, user(image, question), stream=True, stream_options={"include_usage": True})
    assert whole.usage == last.usage
    assert (whole.usage.prompt_tokens, whole.usage.completion_tokens) == (
        577 + direct.prompt_tokens,
        direct.answer_tokens,
    )
    assert whole.choices[0].finish_reason == chunks[-1].choices[0].finish_reason == "stop"
    cut = chat(url, user(image, question), max_completion_tokens=1)
    assert (cut.choices[0].finish_reason, cut.usage.completion_tokens) == ("length", 1)
    assert [model["id"] for model in httpx2.get(f"{url}/models").json()["data"]] == [whole.model]


@pytest.mark.slow
def test_a_stop_string_ends_the_answer_before_it(url, shapes):
    image, question, expected = max(shapes, key=lambda row: len(row[2]))
    stop = expected[5:8]
    for stream in (False, True):
        reply = chat(url, user(image, question), stop=["absent", stop], stream=stream)
        assert text(reply) == expected[: expected.index(stop)]


@given(
    st.lists(st.text("abc", max_size=3), max_size=8),
    st.lists(st.text("abc", min_size=1, max_size=4), max_size=3),
)
def test_no_part_of_a_stop_string_is_ever_streamed(pieces, stops):
    stream, sent, written = ReplyStream("", stops), "", ""
    for number, piece in enumerate(pieces, 1):
        sent, written = sent + stream.feed(piece, final=number == len(pieces)), written + piece
        if stream.stopped:
            break
    assert stream.stopped == any(stop in "".join(pieces) for stop in stops)
    assert (
        sent
        == stream.split.reply
        == written[: min((written.find(s) for s in stops if s in written), default=None)]
    )


@pytest.mark.slow
@pytest.mark.parametrize("model", ["smol", "gguf"])
def test_it_answers_as_run_does_with_the_same_settings_and_takes_turns(model):
    settings = {"system": "Be brief.", "prompt": "Q: {question}", "max_new_tokens": 5}
    flags = [part for name, value in settings.items() for part in (f"--{name.replace('_', '-')}", value)]
    invoke("run", "--model", TOYS / model, "--bench", TOYS / "own", "--name", "ran", *flags)
    image = TOYS / "own/0.png"
    question = json.loads(invoke("export", "ran").stdout.splitlines()[0])["prompt"]
    with api.load(TOYS / model, **settings) as loaded:
        followed = loaded.ask(image, "why?", history=[(question, "so")], system="Other.")
    with serving(TOYS / model, *flags) as (address, _):
        assert text(chat(address, user(image, question))) == next(iter(texts("ran").values()))
        system, answer = {"role": "developer", "content": "Other."}, {"role": "assistant", "content": "so"}
        reply = chat(address, system, user(image, question), answer, {"role": "user", "content": "why?"})
    assert (text(reply), reply.usage.prompt_tokens) == (
        followed.text,
        followed.image_tokens + followed.prompt_tokens,
    )


@pytest.mark.slow
def test_an_image_is_taken_only_as_data(url, shapes):
    with closing(Loopback()) as elsewhere:
        for place in (f"{elsewhere.url}/a.png", str(shapes[0][0]), shapes[0][0].as_uri()):
            with pytest.raises(openai.BadRequestError, match="fetches no URL and reads no file"):
                chat(url, user(place, "何？"))
        assert elsewhere.requests == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"messages": []}, "at least 1 item"),
        (HELLO, "exactly one image"),
        ({"messages": [user("data:image/png;base64,***", "?")]}, "not valid base64"),
        ({"messages": [user("data:image/png;base64,AAAA", "?")]}, "image 1 is not an image"),
        ({"messages": [{"role": "assistant", "content": "so"}]}, "must be the user's"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"n": 2}, "n is not supported"),
        ({"temperature": 1, "top_p": 1.5}, "top_p"),
        ({"logit_bias": {"99999": 1}}, "names the token 99999"),
        ({"logprobs": True, "top_logprobs": 21}, "top_logprobs"),
        ({"response_format": {"type": "json_schema"}}, "response_format"),
    ],
)
@pytest.mark.parametrize("stream", [False, True])
def test_a_bad_request_gets_openais_error_shape(url, shapes, change, cause, stream):
    body = {"messages": [user(*shapes[0][:2])], "stream": stream} | change
    reply = httpx2.post(f"{url}/chat/completions", json=body)
    error = reply.json()["error"]
    assert (reply.status_code, error["type"], set(error)) == (
        400,
        "invalid_request_error",
        {"message", "type", "param", "code"},
    )
    assert cause in error["message"]


@pytest.mark.slow
def test_photos_as_people_save_them_get_the_clean_files_answer(url, mini, shapes):
    _, question, expected = next(row for row in shapes if row[0].name == "002.png")
    with api.load(mini("f16")) as loaded:
        for path in sorted(shared("odd-images").iterdir()):
            reply = httpx2.post(f"{url}/chat/completions", json={"messages": [user(path, question)]}).json()
            if "error" in reply:
                with pytest.raises(api.EdgeHeronError):
                    loaded.ask(path, question)
            else:
                assert reply["choices"][0]["message"]["content"] == expected, path.name


@pytest.mark.slow
def test_other_faults_get_their_own_status(url):
    def status(path="/chat/completions", **request):
        reply = httpx2.post(url + path, **request)
        assert reply.json()["error"]["message"]
        return reply.status_code

    as_json = {"Content-Type": "application/json"}
    assert status(content=b'{"messages": "\\ud800', headers=as_json) == 400
    assert status(content=json.dumps(HELLO), headers={"Content-Type": "text/plain"}) == 415
    assert status(content=b" " * (MAX_BODY_BYTES + 1), headers=as_json) == 413
    assert status(json=HELLO, headers={"Host": "rebound.example"}) == 403
    assert (status("/embeddings", json={}), status("/models", json={})) == (404, 405)


_JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from(["user", "text", "image_url", "data:;base64,", ""]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["role", "content", "type", "text", "image_url", "url"]), inner)
    ),
)


@given(_JSON, st.sampled_from(["stop", "seed", "n", "temperature", "stream_options", "max_tokens"]), _JSON)
def test_any_json_is_read_or_refused(content, name, value):
    body = json.dumps({"messages": [{"role": "user", "content": content}], name: value}).encode()
    with suppress(api.EdgeHeronError):
        request = parse_request(body)
        assert request.conversation(request.decoding(Decoding()))[-1].role == "user"


@pytest.mark.slow
def test_beyond_loopback_it_needs_a_key_and_with_one_it_checks_it():
    assert "needs a key" in refusal("serve", "--model", TOYS / "smol", "--host", "0.0.0.0")
    assert "is empty" in refusal("serve", "--model", TOYS / "smol", "--api-key-env", "UNSET_NAME")
    environment = os.environ | {"EDGE_HERON_API_KEY": "sesame"}
    with serving(TOYS / "smol", "--max-new-tokens", 1, env=environment) as (address, _):
        with pytest.raises(openai.AuthenticationError):
            chat(address, *HELLO["messages"], key="wrong")
        assert chat(address, *HELLO["messages"], key="sesame").usage.completion_tokens == 1
        assert httpx2.get(f"{address}/models").status_code == 401
        assert httpx2.get(address.replace("v1", "health")).json()["status"] == "ok"
        assert "choose another --port" in refusal("serve", "--port", httpx2.URL(address).port)


@pytest.mark.parametrize("extra", [{}, {"stream": True}, {"stream": True, "seed": 1}])
def test_the_queue_is_bounded_and_a_client_that_leaves_stops_its_work(extra):
    engine, body = EndlessEngine("endless"), json.dumps(HELLO | extra)
    head = "POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    with in_this_process(engine, max_queue=1) as (address, _):
        base = f"http://127.0.0.1:{address[1]}"

        def waiting():
            return httpx2.get(f"{base}/health").json()["requests"]

        with socket.create_connection(address) as first:
            with socket.create_connection(address) as second:
                for count, client in enumerate((first, second), 1):
                    client.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
                    until(lambda count=count: waiting() == count and engine.started)
                with pytest.raises(openai.RateLimitError):
                    chat(f"{base}/v1", *HELLO["messages"])
            until(lambda: waiting() == 1)
        until(lambda: engine.stopped == 1)
        assert len(text(chat(f"{base}/v1", *HELLO["messages"], max_tokens=3))) == 3
        assert engine.started == 2  # the one that left while it waited was never begun


@pytest.mark.slow
def test_the_example_in_the_docs_runs(url, shapes, capsys):
    image, question, expected = shapes[0]
    example = (ROOT / "docs/serving.md").read_text(encoding="utf-8").split("```python")[1].split("```")[0]
    for shown, real in {
        "http://127.0.0.1:8000/v1": url,
        "photo.jpg": str(image),
        "What is this?": question,
    }.items():
        example = example.replace(f'"{shown}"', repr(real))
    exec(example)
    assert capsys.readouterr().out.strip() == expected
