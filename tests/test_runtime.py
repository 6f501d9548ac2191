"""The parts of the runtime, each against an outside authority where one exists."""

from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sentencepiece import SentencePieceProcessor
from transformers import CLIPImageProcessorPil

from edge_heron.device.hardware import Hardware
from edge_heron.runtime.families.frontend import open_frontend
from edge_heron.runtime.generation import GenerationRequest
from edge_heron.runtime.llama.decoder import MAX_SEQUENCES, Decoder, backend_in_log
from edge_heron.runtime.llama.xpos import XPosHook
from edge_heron.runtime.outputs import CharacterStream
from edge_heron.runtime.scheduler import MAX_BATCH_TOKENS, split_batches
from edge_heron_models.bundle import open_bundle
from edge_heron_models.errors import EdgeHeronError
from tests.support import toys
from tests.support.data import FORMAT_1


@pytest.fixture(scope="module")
def frontend(toy_bundle):
    return open_frontend(open_bundle(toy_bundle).manifest.model, toy_bundle)


@given(tokens=st.lists(st.integers(4, 382), max_size=30))
def test_streamed_text_is_sentencepieces(frontend, toy_bundle, tokens):
    stream = CharacterStream(bytewise=True)
    text = "".join(stream.feed(frontend.token_bytes(token, False)) for token in tokens) + stream.feed(
        b"", True
    )
    assert text == SentencePieceProcessor(model_file=str(toy_bundle / "tokenizer.model")).decode(tokens)


def test_a_character_split_over_tokens_arrives_whole(frontend):
    stream = CharacterStream(bytewise=True)
    pieces = [stream.feed(frontend.token_bytes(token, False)) for token in frontend.prompt_ids("鷺🙂")]
    assert "".join(pieces) == "##human: 鷺🙂\n##gpt: "
    assert pieces[pieces.index("鷺") - 2 :][:7] == ["", "", "鷺", "", "", "", "🙂"]


def test_special_tokens_and_the_row_beyond_the_tokenizer_add_no_text(frontend):
    assert [frontend.token_bytes(token, False) for token in (0, 1, 2, 3, 383)] == [b""] * 5


@settings(max_examples=40)
@given(width=st.integers(8, 700), height=st.integers(8, 700))
def test_pixels_are_clips_at_any_size(frontend, width, height):
    image = toys.picture(0, (width, height))
    expected = CLIPImageProcessorPil(size={"shortest_edge": 168}, crop_size=168)(image, return_tensors="np")
    assert np.abs(frontend.tiles(image).pixels - expected.pixel_values).max() <= 1e-5


@given(st.lists(st.integers(1, 1500), max_size=30))
def test_batches_keep_every_request_and_fit_the_decoder(limits):
    batches = split_batches({index: GenerationRequest([2], limit) for index, limit in enumerate(limits)})
    assert [index for batch in batches for index in batch] == list(range(len(limits)))
    for batch in batches:
        assert 0 < len(batch) <= MAX_SEQUENCES
        assert sum(request.tokens for request in batch.values()) <= MAX_BATCH_TOKENS


@pytest.mark.parametrize(
    ("method", "replacement", "error", "message"),
    [
        ("_on_node", lambda self, tensor, ask, _: not ask, EdgeHeronError, "reached 0 of 4 rotary nodes"),
        ("_scale", lambda self, tensor: 1 / 0, ZeroDivisionError, "division"),
    ],
)
def test_format_1s_xpos_cannot_fail_silently(monkeypatch, method, replacement, error, message):
    monkeypatch.setattr(XPosHook, method, replacement)
    decoder = Decoder(FORMAT_1 / "decoder.gguf", open_bundle(FORMAT_1).manifest.model.xpos, Hardware())
    with closing(decoder), pytest.raises(error, match=message):
        list(decoder.prefill([[2, 5, 6]], 1))


def test_a_file_that_llama_cpp_refuses_is_named(toy_bundle):
    with pytest.raises(EdgeHeronError, match=r"cannot load .*vision\.onnx: .*magic"):
        Decoder(toy_bundle / "vision.onnx", None, Hardware())


def test_a_partial_offload_is_reported_as_such():
    log = "layer   0 assigned to device CPU, is_swa = 0\nlayer   1 assigned to device CUDA0, is_swa = 0\n"
    assert backend_in_log(log) == "CPU+CUDA0"
