"""Sampling, constrained answers, thoughts and the kept prefix, on bundles and on GGUF pairs."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForImageTextToText

from edge_heron import api
from edge_heron.events import Answered, Failed, Text
from edge_heron.records.decoding import Decoding
from edge_heron.records.messages import question_about
from edge_heron.runtime.chat import Vocabulary
from edge_heron.runtime.generation import ContextBudget
from edge_heron.runtime.llama.decoder import Decoder
from edge_heron.runtime.outputs import ReplyStream
from edge_heron.runtime.sampling import ChoiceSampler
from edge_heron.text.reasoning import open_reasoning, split_reasoning
from tests.support import toy_gguf
from tests.support.conversations import FIRST, SECOND, endings, generate, opened, processor_inputs
from tests.support.toy_gguf import KINDS, TEMPLATE, write_pair
from tests.support.toy_smolvlm import load_processor

QUESTIONS = {n: question_about(FIRST, text) for n, text in enumerate(["what", "why so", "and where", "who"])}


@pytest.fixture
def model(request, tmp_path, converted, toy_checkpoint, toy_smolvlm):
    if request.param in KINDS:
        return api.Model(write_pair(tmp_path / "pair", request.param))
    return api.Model(converted({"heron": toy_checkpoint, "smolvlm": toy_smolvlm}[request.param], "f16"))


every_engine = pytest.mark.parametrize("model", ["heron", "smolvlm", "tiles"], indirect=True)


def tokens(ended):
    return {key: event.answer.token_ids for key, event in ended.items()}


@every_engine
def test_a_sampled_answer_depends_only_on_the_seed_and_its_own_question(model):
    warm = Decoding(8, temperature=1.5, seed=3)
    with opened(model) as engine:
        whole = tokens(endings(engine, QUESTIONS, warm))
        assert whole != tokens(endings(engine, QUESTIONS, replace(warm, seed=4)))
        greedy = tokens(endings(engine, QUESTIONS, Decoding(8)))
        assert whole != greedy == tokens(endings(engine, QUESTIONS, Decoding(8, temperature=1e-300, seed=3)))
    assert tokens(generate(model, QUESTIONS, warm, wanted=[2])) == {2: whole[2]}
    assert tokens(generate(model, {"alone": question_about(FIRST.copy(), "who")}, warm)) == {
        "alone": whole[3]
    }


def test_questions_do_not_share_their_random_numbers(tmp_path):
    asked = {0: QUESTIONS[0], 1: question_about(SECOND, "what"), 2: question_about(FIRST, "when")}
    drawn = tokens(generate(api.Model(write_pair(tmp_path / "pair")), asked, Decoding(4, temperature=1e9)))
    assert len(set(drawn.values())) == 3


@every_engine
def test_a_constrained_question_gets_one_of_its_letters_and_others_decode_as_usual(model):
    with opened(model) as engine:
        free = tokens(endings(engine, QUESTIONS, Decoding(6), choices={0: "AB"}))
        choices = {0: ["A", "B"], 1: ["C"], 2: ["A", "no such token"]}
        ended = endings(engine, QUESTIONS, Decoding(6, constrained=True), choices=choices)
    first, second = ended[0].answer, ended[1].answer
    assert (first.text in choices[0], second.text, first.answer_tokens, first.stop_reason) == (
        True,
        "C",
        1,
        "stop",
    )
    assert "drop `constrained`" in ended[2].reason
    assert (len(free[0]), ended[3].answer.token_ids) == (6, free[3])


def test_the_constrained_letter_is_the_one_that_transformers_finds_likeliest(converted, toy_smolvlm):
    decoding, letters = Decoding(constrained=True, temperature=5, no_repeat_ngram=1), list("ABCDEFGH")
    bundle = api.Model(converted(toy_smolvlm, "f16"))
    ended = generate(bundle, QUESTIONS, decoding, choices=dict.fromkeys(QUESTIONS, letters))
    model = AutoModelForImageTextToText.from_pretrained(toy_smolvlm, dtype=torch.float32)
    processor = load_processor(toy_smolvlm)
    for key, conversation in QUESTIONS.items():
        logits = model(**processor_inputs(processor, conversation, True)).logits[0, -1]
        assert (
            ended[key].answer.text
            == letters[logits[processor.tokenizer.convert_tokens_to_ids(letters)].argmax()]
        )


@pytest.mark.parametrize(
    ("steps", "written"),
    [
        ([[0.14, 0.16, 0.2, 0.01, 0.48, 0.01]], [" A"]),  # a letter's spellings count together
        ([[0.02, 0.02, 0.01, 0.01, 0.93, 0.01], [0.1, 0.1, 0.1, 0.6, 0.05, 0.05]], ["Answer:", " B"]),
        ([[0.01, 0.01, 0.2, 0.01, 0.76, 0.01], [0.02, 0.01, 0.01, 0.01, 0.05, 0.9]], ["Answer:", "B"]),
        ([[0.01, 0.03, 0.01, 0.01, 0.93, 0.01]] * 3, ["Answer:", "Answer:", " A"]),
    ],
)
def test_letters_are_read_where_the_model_means_one(steps, written):
    texts = ["A", " A", "B", " B", "Answer:", ""]
    vocabulary = Vocabulary(6, lambda token, _: texts[token].encode(), [5])
    choose = ChoiceSampler((vocabulary.spellings("A"), vocabulary.spellings("B")), vocabulary.stop_ids, 3)
    assert [texts[choose(np.log(np.array(each, np.float32)), [])] for each in steps] == written


def test_a_ggufs_suppressed_tokens_are_never_written(tmp_path):
    usual = {
        t for ids in tokens(generate(api.Model(write_pair(tmp_path / "a")), QUESTIONS)).values() for t in ids
    }
    ended = generate(api.Model(write_pair(tmp_path / "b", suppressed=[*usual, 99999])), QUESTIONS)
    assert all(len(ids) == 6 and usual.isdisjoint(ids) for ids in tokens(ended).values())


@pytest.fixture
def say(tmp_path, monkeypatch):
    """Has a GGUF model write these control tokens and texts, and gives its ending and what was streamed."""
    control = [*toy_gguf.CONTROL, "[THINK]", "[/THINK]"]
    monkeypatch.setattr(toy_gguf, "CONTROL", control)

    def spell(piece):
        return (
            [1 + control.index(piece)] if piece in control else [1 + len(control) + b for b in piece.encode()]
        )

    def run(*pieces, template=TEMPLATE, less=0, **settings):
        forced, plan = [token for piece in pieces for token in spell(piece)], ContextBudget.plan
        monkeypatch.setattr(ContextBudget, "plan", lambda *given: replace(plan(*given), forced=forced))
        with opened(api.Model(write_pair(tmp_path / "pair", template=template))) as engine:
            decoding = Decoding(len(forced) - less, **settings)
            events = list(engine.generate({0: QUESTIONS[0]}, [0], decoding, {0: "AB"}))
        (ending,) = (event for event in events if isinstance(event, Answered | Failed))
        return ending, "".join(event.text for event in events if isinstance(event, Text))

    return run


@pytest.mark.parametrize(
    ("opening", "pieces"),
    [
        ("", ["<think>10 10</think>\n\n赤です。"]),
        ("", ["[THINK]", "10 10", "[/THINK]", "赤です。"]),
        ("", ["<|channel>thought\n10 10<channel|>赤です。"]),
        ("<think>\n", ["10 10\n</think>赤です。"]),
        ("[THINK]", ["10 10", "[/THINK]", "赤です。"]),
    ],
)
def test_only_the_text_after_a_thought_is_the_answer(say, opening, pieces):
    ending, streamed = say(*pieces, "</s>", template=TEMPLATE + "{{ " + repr(opening) + " }}")
    assert (ending.answer.thought, ending.answer.text, streamed) == ("10 10", "赤です。", "赤です。")


@pytest.mark.parametrize(
    ("opening", "pieces"),
    [
        ("", ["<think>it is"]),
        ("<think>", ["it is red"]),
        ("", ["<think>red</think>\n", "</s>"]),
        ("", ["[THINK]"]),
    ],
)
def test_a_reply_that_is_all_thought_fails_its_question(say, opening, pieces):
    ending, streamed = say(*pieces, template=TEMPLATE + opening)
    assert ("`max_new_tokens`" in ending.reason, streamed) == (True, "")


def test_a_thought_that_the_template_has_closed_hides_nothing(say):
    assert say("<b>red", template=TEMPLATE + "<think>\n\n</think>\n\n")[0].answer.text == "<b>red"


def test_the_first_word_of_a_thought_is_never_taken_for_a_choice(say):
    assert say("A", template=TEMPLATE + "<think>", constrained=True)[0].unsupported


@pytest.mark.parametrize(("less", "text"), [(0, "赤い"), (1, "赤"), (2, "赤"), (3, "赤")])
def test_an_answer_that_is_cut_off_ends_on_a_whole_character(say, less, text):
    ending, streamed = say("赤い", less=less)
    assert (ending.answer.text, streamed, ending.answer.stop_reason) == (text, text, "length")


@given(
    st.sampled_from(["", "<think>"]),
    st.lists(st.sampled_from([*"<[ \na赤", "think>", "<think>", "</think>"])),
)
def test_a_streamed_reply_ends_as_the_whole_text_reads(opening, pieces):
    stream, whole = ReplyStream(opening), opening + "".join(pieces)
    sent = "".join(stream.feed(piece, False) for piece in pieces) + stream.feed("", True)
    reply = split_reasoning(whole).reply
    assert stream.split.reply == reply
    assert sent == reply or ("</think>" in whole and not whole.lstrip().startswith("<think>"))


def test_an_open_thought_is_found_only_at_the_end_of_the_markup():
    markups = ["<|assistant|>\n<think>\n", "use <think> tags\nAssistant:", "<think></think>", ""]
    assert list(map(open_reasoning, markups)) == ["<think>", "", "", ""]


@pytest.mark.parametrize("model", ["heron", "smolvlm", *KINDS], indirect=True)
def test_the_last_image_is_not_read_again_and_the_answers_are_a_fresh_engines(model, monkeypatch):
    later = [
        ({0: question_about(FIRST.copy(), "why so", "be brief")}, Decoding(12)),
        (
            {n: question_about(FIRST, "x" * 60 + str(n), "be brief") for n in range(8)},
            Decoding(12),
        ),  # a larger cache
    ]
    fresh = [tokens(generate(model, *call)) for call in later]
    resets, reset = [], Decoder.reset
    monkeypatch.setattr(Decoder, "reset", lambda *given: resets.append(reset(*given)))
    with opened(model) as engine:
        asked = {n: question_about(FIRST, "what" * n, "be brief") for n in (1, 2)}
        next(
            event for event in engine.generate(asked, asked, Decoding(30)) if isinstance(event, Text)
        )  # left early
        again = [endings(engine, *call) for call in later]
        assert (list(map(tokens, again)), len(resets)) == (fresh, 1)
        assert {event.answer.timing.encode_ms for ended in again for event in ended.values()} == {0}
        changed = FIRST.copy()
        changed.putpixel((0, 0), (1, 2, 3))
        endings(engine, {0: question_about(changed, "what", "be brief")})
        assert len(resets) == 2


@every_engine
def test_a_prefix_that_was_only_half_read_is_not_kept(model):
    with opened(model) as engine:
        whole = tokens(endings(engine, QUESTIONS))
        events = engine.generate({0: question_about(SECOND, "what")}, [0], Decoding(1))
        next(event for event in events if getattr(event, "task", "") == "Reading the image" and event.done)
        assert tokens(endings(engine, QUESTIONS)) == whole
