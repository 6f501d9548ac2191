"""Engines take conversations: a system text, turns, and any number of images."""

import base64
import io
from contextlib import closing

import pytest
from llama_cpp import Llama
from llama_cpp.llama_chat_format import MTMDChatHandler

from edge_heron import api
from edge_heron.events import Answered, Failed, ignore
from edge_heron.jobs.prepare import open_model
from edge_heron.records.answers import Decoding
from edge_heron.records.messages import Message, question_about
from tests.support.toy_gguf import write_pair
from tests.support.toys import picture

FIRST, SECOND = picture(0), picture(1)
CONVERSATIONS = {
    "system": (Message("system", ("be brief",)), Message("user", (FIRST, "what is it"))),
    "turns": (
        Message("user", (FIRST, "what")),
        Message("assistant", ("a sky",)),
        Message("user", ("why so",)),
    ),
    "two images": (Message("user", ("compare", FIRST, "with", SECOND, "please")),),
    "no image": (Message("user", ("hello there",)),),
    "plain": question_about(FIRST, "what"),
}


def generate(model, conversations):
    with closing(open_model(model, ignore, None)) as engine:
        events = list(engine.generate(conversations, conversations, Decoding(6)))
    return {event.question_id: event for event in events if isinstance(event, Answered | Failed)}


def in_openais_form(message):
    def part(each):
        if isinstance(each, str):
            return {"type": "text", "text": each}
        each.save(data := io.BytesIO(), "PNG")
        url = "data:image/png;base64," + base64.b64encode(data.getvalue()).decode()
        return {"type": "image_url", "image_url": {"url": url}}

    return {"role": message.role, "content": list(map(part, message.parts))}


def test_a_gguf_model_answers_each_as_llama_cpp_pythons_own_handler_does(tmp_path):
    model, theirs = write_pair(tmp_path / "pair"), {}
    handler = MTMDChatHandler(str(model.with_name("mmproj-toy-f16.gguf")), verbose=False)
    with closing(Llama(str(model), chat_handler=handler, n_ctx=2048, verbose=False)) as llama:
        for name, conversation in CONVERSATIONS.items():
            reply = llama.create_chat_completion(
                list(map(in_openais_form, conversation)), temperature=0, max_tokens=6
            )
            theirs[name] = (reply["choices"][0]["message"]["content"], reply["usage"]["prompt_tokens"])
    answers = {name: event.answer for name, event in generate(api.Model(model), CONVERSATIONS).items()}
    assert {name: (a.text, a.image_tokens + a.prompt_tokens) for name, a in answers.items()} == theirs
    assert (answers["turns"].timing.batch_size, answers["system"].timing.batch_size) == (2, 1)


@pytest.mark.parametrize("text", ["</s>", "<__media__>"])
def test_text_before_an_image_never_becomes_a_control_token(tmp_path, text):
    conversations = {
        0: (Message("system", (text,)), *question_about(FIRST, "what")),
        1: CONVERSATIONS["plain"],
    }
    ended = generate(api.Model(write_pair(tmp_path / "pair")), conversations)
    assert "control tokens" in ended[0].reason
    assert ended[1].answer.text


def test_a_server_gets_every_message_in_order(judge):
    generate(api.Model("gpt-6-sol", base_url=judge.base_url), CONVERSATIONS)
    system, turns, two, none, _ = (body["messages"] for body in judge.chats)
    assert system[0] == {"role": "system", "content": "be brief"}
    assert [message["role"] for message in turns] == ["user", "assistant", "user"]
    assert [part.get("text") for part in two[0]["content"]] == ["compare", None, "with", None, "please"]
    assert two[0]["content"][1] != two[0]["content"][3]
    assert none == [{"role": "user", "content": "hello there"}]


def test_a_bundle_refuses_what_its_prompt_cannot_hold_and_answers_the_rest(toy_bundle):
    ended = generate(api.Model(toy_bundle), CONVERSATIONS | {"other": question_about(SECOND, "what")})
    assert {name for name, event in ended.items() if isinstance(event, Answered)} == {"plain", "other"}
    assert len(ended) == 6
    assert "one image and then one question" in ended["turns"].reason
