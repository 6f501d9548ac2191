"""Engines take conversations: a system text, turns, and any number of images."""

import base64
import io
import shutil
import tracemalloc
from contextlib import closing

import pytest
import torch
from llama_cpp import Llama
from llama_cpp.llama_chat_format import MTMDChatHandler
from PIL import Image
from sentencepiece import SentencePieceProcessor
from transformers import AutoModelForImageTextToText

from edge_heron import api
from edge_heron.events import Answered, ignore
from edge_heron.jobs.ask import ask_one
from edge_heron.jobs.prepare import open_model
from edge_heron.records.decoding import Decoding
from edge_heron.records.messages import Message, question_about
from edge_heron.runtime.chat import Prompt, group_by_prefix
from edge_heron.runtime.families.frontend import open_frontend
from edge_heron_models.bundle import open_bundle
from tests.support.conversations import CONVERSATIONS, FIRST, generate, processor_inputs
from tests.support.toy_gguf import TEMPLATE, write_pair
from tests.support.toy_smolvlm import load_processor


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
    system, turns, two, none, *_ = (body["messages"] for body in judge.chats)
    assert system[0] == {"role": "system", "content": "be brief"}
    assert [message["role"] for message in turns] == ["user", "assistant", "user"]
    assert [part.get("text") for part in two[0]["content"]] == ["compare", None, "with", None, "please"]
    assert two[0]["content"][1] != two[0]["content"][3]
    assert none == [{"role": "user", "content": "hello there"}]


def test_a_template_that_has_no_system_role_makes_that_conversation_unsupported(tmp_path):
    template = "{{ raise_exception('no system role') if messages[0].role == 'system' }}" + TEMPLATE
    ended = generate(api.Model(write_pair(tmp_path / "pair", template=template)), CONVERSATIONS)
    assert ended["system"].unsupported
    assert ended["plain"].answer.text


def test_heron_git_takes_any_conversation_with_one_image(toy_bundle):
    ended = generate(api.Model(toy_bundle), CONVERSATIONS)
    assert {name for name, event in ended.items() if isinstance(event, Answered)} == {
        "plain",
        "system",
        "turns",
    }
    assert all(ended[name].unsupported for name in ("two images", "no image", "side by side"))
    assert "exactly one image" in ended["two images"].reason


def test_heron_gits_turns_are_written_as_upstream_trains_them(toy_bundle):
    frontend = open_frontend(open_bundle(toy_bundle).manifest.model, toy_bundle)
    encode = SentencePieceProcessor(model_file=str(toy_bundle / "tokenizer.model")).encode
    turns = [2, *encode("##human: what\n##gpt: "), *encode("a sky"), 3, *encode("##human: why so\n##gpt: ")]
    assert frontend.tokenize(CONVERSATIONS["turns"]).ids == turns
    assert frontend.question_prompt("what", "be brief").ids == [
        2,
        *encode("be brief\n##human: what\n##gpt: "),
    ]


@pytest.mark.parametrize("tiling", [False, True])
def test_a_smolvlm_bundle_answers_each_as_transformers_does(converted, toy_smolvlm, tiling):
    ended = generate(api.Model(converted(toy_smolvlm, "f16"), tiling=tiling), CONVERSATIONS)
    model = AutoModelForImageTextToText.from_pretrained(toy_smolvlm, dtype=torch.float32)
    processor = load_processor(toy_smolvlm)
    for name, conversation in CONVERSATIONS.items():
        inputs, answer = processor_inputs(processor, conversation, tiling), ended[name].answer
        assert answer.image_tokens + answer.prompt_tokens == inputs.input_ids.shape[1]
        tokens = list(answer.token_ids)
        ids = torch.cat([inputs.input_ids, torch.tensor([tokens[:-1]], dtype=torch.long)], 1)
        with torch.no_grad():
            logits = model(input_ids=ids, pixel_values=inputs.get("pixel_values")).logits[0, -len(tokens) :]
        assert (logits.max(1).values - logits[range(len(tokens)), tokens]).max() <= 0.02


def test_a_checkpoint_with_a_template_of_its_own_is_never_given_smolvlms(converted, toy_smolvlm, tmp_path):
    template = shutil.copytree(toy_smolvlm, tmp_path / "tuned") / "chat_template.jinja"
    template.write_text(
        template.read_text().replace("m.role | capitalize", "'User' if m.role == 'user' else 'AI'")
    )
    ended = generate(api.Model(converted(template.parent, "f16", "fp32", "--no-check")), CONVERSATIONS)
    assert ended["turns"].unsupported
    assert ended["plain"].answer.token_ids
    assert "single_question" not in (converted(toy_smolvlm, "f16") / "manifest.json").read_text()


def test_ask_applies_the_prompt_and_the_system_text(judge):
    with closing(open_model(api.Model("gpt-6-sol", base_url=judge.base_url), ignore, None)) as engine:
        ask_one(engine, FIRST, "what", Decoding(system="be brief", prompt="{question}, in {one} word"))
    system, user = judge.chats[0]["messages"]
    assert (system["content"], user["content"][1]["text"]) == ("be brief", "what, in {one} word")


def test_a_large_photo_is_told_from_another_by_its_last_row_without_being_copied():
    photos = [Image.new("RGB", (2000, 3001)) for _ in range(3)]
    photos[2].putpixel((1999, 3000), (1, 0, 0))
    conversations = {n: question_about(photo, "?") for n, photo in enumerate(photos)}
    tracemalloc.start()
    groups, _ = group_by_prefix(conversations, lambda _: Prompt((), [1]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [list(group.prompts) for group in groups] == [[0, 1], [2]]
    assert peak < 2000 * 3001
