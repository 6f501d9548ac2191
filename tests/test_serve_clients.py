"""`serve` takes the requests that real clients send, and ignores no field that would change an answer."""

import json
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import httpx2
import jsonschema
import openai
import pydantic
import pytest

from edge_heron import api
from edge_heron.jobs.serve.requests import parse_request
from edge_heron.records.decoding import Decoding
from tests.support.conversations import opened
from tests.support.serving import in_this_process, serving, user
from tests.support.toy_gguf import CONTROL, write_pair
from tests.support.toys import picture


class Shelf(pydantic.BaseModel):
    side: Literal["左", "右"]


class Tag(pydantic.BaseModel):
    item: str = pydantic.Field(max_length=4)
    shelf: Shelf


def tool(name, shape):
    return {"type": "function", "function": {"name": name, "parameters": shape.model_json_schema()}}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    for number in range(32):
        picture(number).save(folder / f"{number}.png")
    return write_pair(folder / "pair"), folder


@pytest.fixture(scope="module")
def url(files):
    with opened(api.Model(files[0])) as engine, in_this_process(engine) as ((host, port), _):
        yield f"http://{host}:{port}/v1"


@pytest.fixture
def asked(files):
    return {"model": "any", "messages": [user(files[1] / "0.png", "what")]}


@pytest.fixture
def chat(url):
    with openai.OpenAI(base_url=url, api_key="unused", max_retries=0) as client:
        yield client.chat.completions


def post(url, body):
    return httpx2.post(f"{url}/chat/completions", json=body, timeout=300)


def test_openais_parse_gets_the_apis_own_answer_streamed_or_not(chat, asked, files):
    choice = chat.parse(**asked, response_format=Tag).choices[0]
    answer = api.ask(files[0], files[1] / "0.png", "what", schema=Tag)
    assert choice.message.parsed == Tag.model_validate_json(answer.text)
    assert (choice.confidence, choice.fields["item"]["confidence"]) == (
        answer.confidence,
        answer.fields["item"].confidence,
    )
    with chat.stream(**asked, response_format=Tag) as stream:
        assert stream.get_final_completion().choices[0].message.parsed == choice.message.parsed


@pytest.mark.parametrize("stream", [False, True])
def test_json_that_is_cut_off_is_never_sent(url, chat, asked, stream):
    with pytest.raises(openai.LengthFinishReasonError):
        chat.parse(**asked, response_format=Tag, max_tokens=9)
    wanted = {"type": "json_schema", "json_schema": {"schema": Tag.model_json_schema()}}
    reply = post(url, asked | {"response_format": wanted, "max_tokens": 9, "stream": stream}).text
    assert ("item" in reply, '"length"' in reply) == (False, True)


def test_any_json_object(chat, asked):
    closes = {str(1 + len(CONTROL) + ord("}")): 50}
    reply = chat.create(**asked, response_format={"type": "json_object"}, logit_bias=closes)
    assert json.loads(reply.choices[0].message.content) == {}


@pytest.mark.parametrize("choice", ["required", {"type": "function", "function": {"name": "tag"}}])
@pytest.mark.parametrize("others", [[], [tool("shelf", Shelf)]])
def test_a_forced_tool_is_answered_through_its_schema(chat, asked, choice, others):
    request = asked | {"tools": [*others, tool("tag", Tag)], "tool_choice": choice}
    reply = chat.create(**request).choices[0]
    (call,) = reply.message.tool_calls
    assert (reply.finish_reason, reply.message.content) == ("tool_calls", None)
    assert call.function.name == "tag" or (others and choice == "required")
    shape = {"tag": Tag, "shelf": Shelf}[call.function.name]
    jsonschema.validate(json.loads(call.function.arguments), shape.model_json_schema())
    with chat.stream(**request) as stream:
        streamed = stream.get_final_completion().choices[0].message.tool_calls[0]
    assert streamed.function.arguments == call.function.arguments
    result = {"role": "tool", "tool_call_id": call.id, "content": "saved"}
    later = [*asked["messages"], reply.message.model_dump(), result]
    assert chat.create(model="any", messages=later, max_tokens=3).choices[0].message.content


@pytest.mark.parametrize(
    "extra",
    [
        {"tools": [tool("tag", Tag), {"type": "web_search"}]},
        {"tools": [tool("tag", Tag)], "tool_choice": "auto", "parallel_tool_calls": False},
        {"response_format": {"type": "text"}, "n": 1, "user": "me", "logprobs": False, "grammar": None},
        {"max_tokens": -1, "max_completion_tokens": 5, "top_p": 0.9, "cache_prompt": True, "mirostat": 0},
    ],
)
def test_what_changes_nothing_gets_the_plain_answer(url, asked, extra):
    plain, other = (post(url, asked | {"max_tokens": 5} | each).json() for each in ({}, extra))
    assert other["choices"] == plain["choices"]


@pytest.mark.parametrize(
    "extra",
    [
        {"grammar": 'root ::= "a"'},
        {"guided_regex": "a+"},
        {"guided_choice": ["a"]},
        {"typical_p": 0.5},
        {"temprature": 1},
        {"chat_template_kwargs": {"enable_thinking": False}},
        {"reasoning_effort": "high"},
        {"function_call": {"name": "tag"}},
        {"tool_choice": "required"},
        {"response_format": {"type": "json_object", "schema": {"type": "array", "uniqueItems": True}}},
        {"stop": ",", "response_format": {"type": "json_object"}},
    ],
)
def test_what_would_change_the_answer_and_cannot_be_done_is_refused_by_name(url, asked, extra):
    reply = post(url, asked | extra)
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, next(iter(extra)))


def test_ollamas_images_are_not_passed_over(url):
    reply = post(url, {"messages": [{"role": "user", "content": "what", "images": ["AAAA"]}]})
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, "images")


@pytest.mark.parametrize("name", ["json_schema", "guided_json"])
def test_the_schema_fields_of_llama_cpp_and_vllm_are_honoured(url, asked, name):
    reply = post(url, asked | {name: Shelf.model_json_schema()}).json()
    Shelf.model_validate_json(reply["choices"][0]["message"]["content"])


def test_null_turns_bare_strings_and_no_limit():
    messages = [
        {"role": "system", "content": None},
        {"role": "user", "content": ["a", {"type": "text", "text": "b"}]},
        {"role": "assistant", "content": None},
        {"role": "user", "content": "c"},
    ]
    request = parse_request(json.dumps({"messages": messages, "max_tokens": -1}).encode())
    assert request.decoding(Decoding(7)) == Decoding(7)
    turns = [(each.role, each.parts) for each in request.conversation(Decoding(system="s"))]
    assert turns == [("system", ("s",)), ("user", ("a", "b")), ("assistant", ("",)), ("user", ("c",))]


def test_logprobs_are_the_apis_and_spell_the_answer(chat, asked, files):
    answer = api.ask(files[0], files[1] / "0.png", "what", max_new_tokens=6)
    request = asked | {"logprobs": True, "top_logprobs": 3, "max_tokens": 6}
    entries = chat.create(**request).choices[0].logprobs.content
    assert [entry.logprob for entry in entries] == list(answer.logprobs)
    assert bytes(byte for entry in entries for byte in entry.bytes).decode() == answer.text
    for entry in entries:
        first, second, third = entry.top_logprobs
        assert (first.token, first.logprob) == (entry.token, entry.logprob)
        assert first.logprob >= second.logprob >= third.logprob
    chunks = chat.create(**request, stream=True)
    assert [entry for chunk in chunks for entry in chunk.choices[0].logprobs.content] == entries


@pytest.mark.slow
def test_64_clients_at_once_all_get_their_own_answers_under_the_servers_schema(files):
    model, folder = files
    questions = [(folder / f"{number % 32}.png", "x" * (1 + number // 32)) for number in range(64)]
    with api.load(model, schema=Tag) as loaded:
        expected = [loaded.ask(*each) for each in questions]
    with (
        serving(model, "--schema", json.dumps(Tag.model_json_schema())) as (url, _),
        ThreadPoolExecutor(64) as pool,
    ):
        replies = list(pool.map(lambda each: post(url, {"messages": [user(*each)]}).json(), questions))
    found = [
        (reply["choices"][0]["message"]["content"], reply["choices"][0]["confidence"]) for reply in replies
    ]
    assert found == [(answer.text, answer.confidence) for answer in expected]
    assert len(set(found)) > 32
