"""Forced tokens take no pass of the decoder, and text before the image is read once."""

import json
from dataclasses import replace

import numpy as np
import pytest

from edge_heron import api
from edge_heron.files.schemas import read_schema
from edge_heron.records.decoding import Decoding
from edge_heron.records.messages import Message, question_about
from edge_heron.runtime.llama.decoder import PREFIX_SEQUENCE, Decoder
from edge_heron.runtime.scheduler import Scheduler
from tests.support import toy_gguf
from tests.support.conversations import FIRST, SECOND, endings, generate, opened
from tests.support.toys import picture

FIELDS = {
    "品名": {"const": "緑茶 500ml"},
    "unit_price": {"type": "string", "pattern": "^[0-9]{3}$"},
    "best_before_date": {"type": ["integer", "null"], "minimum": 1, "maximum": 9},
}
TAG = Decoding(200, schema=read_schema({"type": "object", "properties": FIELDS, "required": list(FIELDS)}))
ASKED = {0: question_about(FIRST, "what")}
kinds = pytest.mark.parametrize("kind", toy_gguf.KINDS)


@pytest.fixture
def passes(monkeypatch):
    """The rows of each call to llama.cpp, but for an mmproj file's images."""
    seen = []
    decode = Decoder._decode

    def record(self, rows, embeddings):
        seen.append(list(rows))
        decode(self, rows, embeddings)

    monkeypatch.setattr(Decoder, "_decode", record)
    return seen


def assert_alike(found, expected):
    assert found.token_ids == expected.token_ids
    np.testing.assert_allclose(found.logprobs, expected.logprobs, atol=5e-3)
    assert found.confidence == pytest.approx(expected.confidence, rel=0.02)


@pytest.mark.slow
@kinds
@pytest.mark.parametrize("overlap", [False, True])
def test_forced_tokens_are_read_as_a_batch_with_the_logits_of_single_steps(
    kind, overlap, tmp_path, passes, monkeypatch
):
    asked = {key: question_about(FIRST, text) for key, text in enumerate(("what", "why so", "how"))}
    with opened(api.Model(toy_gguf.write_pair(tmp_path / "pair", kind))) as engine:

        def answers():
            passes.clear()
            decoding = replace(TAG, overlap=overlap)
            events = [*engine.generate(asked, asked, decoding), *engine.generate({}, [], decoding)]
            return {event.question_id: event.answer for event in events if hasattr(event, "answer")}

        answers()  # the self-test has passes of its own
        batched = answers()
        batched_passes = len(passes)
        monkeypatch.setattr(Scheduler, "_look_ahead", lambda *_: None)
        stepwise = answers()
    assert batched_passes < 20 < 60 < len(passes)
    for key in asked:
        assert json.loads(batched[key].text)["品名"] == "緑茶 500ml"
        assert_alike(batched[key], stepwise[key])


@pytest.mark.parametrize("limit", [1, 2, 9, 10])
def test_forced_tokens_stop_at_the_limit(limit, tmp_path):
    model = api.Model(toy_gguf.write_pair(tmp_path / "pair"))
    answer = generate(model, ASKED, replace(TAG, max_new_tokens=limit))[0].answer
    assert (answer.answer_tokens, answer.stop_reason) == (limit, "length")


@pytest.mark.slow
def test_forced_text_is_spelled_as_the_sources_tokenizer_spells_it(converted, toy_of, passes):
    import transformers

    checkpoint = toy_of("qwen3-vl")
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    answer = generate(api.Model(converted(checkpoint, "f16", "fp16")), ASKED, TAG)[0].answer
    pieces = "|".join(tokenizer.convert_ids_to_tokens(list(answer.token_ids)))
    for text in ('緑茶 500ml", "unit_price":', 'best_before_date":'):
        assert "|".join(tokenizer.tokenize(text)) in pieces
    # The space after the last name may begin " null", so the model chooses it.
    assert tokenizer.convert_tokens_to_ids('":') in [rows[-1].token for rows in passes if len(rows) > 2]


def with_system(image, system="be brief and name the price"):
    return {0: (Message("system", (system,)), Message("user", ("look", image, "what")))}


def tokens_before_an_image(passes):
    return sum(len(rows) for rows in passes if (rows[0].sequence, rows[0].position) == (PREFIX_SEQUENCE, 0))


def assert_text_before_the_image_is_kept(model, passes):
    other = picture(2, FIRST.size)
    fresh = generate(model, with_system(other))[0].answer
    changed = generate(model, with_system(SECOND, "be long"))[0].answer
    with opened(model) as engine:
        endings(engine, with_system(FIRST))
        engine.trim()
        passes.clear()
        kept = endings(engine, with_system(other))[0].answer
        assert tokens_before_an_image(passes) == 0
        reread = endings(engine, with_system(SECOND, "be long"))[0].answer
        assert tokens_before_an_image(passes) > 0
    assert (kept.token_ids, kept.logprobs) == (fresh.token_ids, fresh.logprobs)
    assert (reread.token_ids, reread.logprobs) == (changed.token_ids, changed.logprobs)
    assert kept.logprobs != changed.logprobs


@pytest.mark.slow
@kinds
def test_text_before_the_image_is_kept_across_photos_and_gives_the_same_bits(kind, tmp_path, passes):
    assert_text_before_the_image_is_kept(api.Model(toy_gguf.write_pair(tmp_path / "pair", kind)), passes)


@pytest.mark.slow
def test_a_bundle_keeps_it_too(converted, toy_smolvlm, passes):
    assert_text_before_the_image_is_kept(api.Model(converted(toy_smolvlm, "q8_0")), passes)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["qwen3.5", "gemma-3"])
def test_so_do_linear_attention_and_sliding_windows(family, converted, toy_of, passes):
    assert_text_before_the_image_is_kept(api.Model(converted(toy_of(family), "q8_0", "int8")), passes)
