"""The sampler and the logits processors, against llama.cpp's own and transformers'."""

import ctypes
import json
from collections import Counter

import llama_cpp
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForImageTextToText, NoRepeatNGramLogitsProcessor

from edge_heron import api
from edge_heron.records.decoding import Decoding
from edge_heron.records.messages import question_about
from edge_heron.runtime.chat import Vocabulary
from edge_heron.runtime.llama.decoder import Decoder
from edge_heron.runtime.sampling import processors_for, random_sampler
from tests.support.cli import invoke
from tests.support.conversations import FIRST, processor_inputs
from tests.support.toy_gguf import write_pair
from tests.support.toy_smolvlm import load_processor

SIZE = 50


def ours(logits, history, **settings):
    logits = logits.copy()
    for process in processors_for(Decoding(**settings), Vocabulary(len(logits), None, ())):
        process(logits, history)
    return logits


def llama_cpps(logits, history, settings):
    """Its samplers, chained as its common/sampling.cpp chains them."""
    biases = [llama_cpp.llama_logit_bias(*pair) for pair in settings["logit_bias"].items()]
    chain = llama_cpp.llama_sampler_chain_init(llama_cpp.llama_sampler_chain_default_params())
    penalties = [settings[f"{name}_penalty"] for name in ("repeat", "frequency", "presence")]
    for sampler in (
        llama_cpp.llama_sampler_init_logit_bias(
            SIZE, len(biases), (llama_cpp.llama_logit_bias * len(biases))(*biases)
        ),
        llama_cpp.llama_sampler_init_penalties(SIZE, 64, *penalties),
        llama_cpp.llama_sampler_init_top_k(settings["top_k"]),
        llama_cpp.llama_sampler_init_top_p(settings["top_p"], 1),
        llama_cpp.llama_sampler_init_min_p(settings["min_p"], 1),
    ):
        llama_cpp.llama_sampler_chain_add(chain, sampler)
    for token in history:
        llama_cpp.llama_sampler_accept(chain, token)
    rows = (llama_cpp.llama_token_data * SIZE)(*((token, logit, 0) for token, logit in enumerate(logits)))
    candidates = llama_cpp.llama_token_data_array(rows, SIZE, -1, False)
    llama_cpp.llama_sampler_apply(chain, ctypes.byref(candidates))
    kept = np.full(SIZE, -np.inf)
    for row in candidates.data[: candidates.size]:
        kept[row.id] = row.logit
    llama_cpp.llama_sampler_free(chain)
    return kept


@given(
    st.integers(0, 10**6),
    st.integers(1, 100),
    st.fixed_dictionaries(
        {
            "top_k": st.sampled_from([0, 1, 5, 49, 50, 1000]),
            "top_p": st.sampled_from([1, 0, 0.3, 0.95]),
            "min_p": st.sampled_from([0, 0.05, 0.5, 1]),
            "repeat_penalty": st.sampled_from([1, 0.7, 1.3]),
            "presence_penalty": st.sampled_from([0, -1, 1.5]),
            "frequency_penalty": st.sampled_from([0, -0.2, 0.6]),
            "logit_bias": st.dictionaries(st.integers(0, SIZE - 1), st.sampled_from([-100, 2.5]), max_size=3),
        }
    ),
)
def test_the_processors_together_leave_the_logits_that_llama_cpps_samplers_leave(seed, length, settings):
    chance = np.random.default_rng(seed)
    logits = 3 * chance.standard_normal(SIZE, np.float32)
    history = chance.integers(0, SIZE, length).tolist()
    found = ours(logits, history, temperature=0.7, **settings)
    np.testing.assert_allclose(found, llama_cpps(logits, history, settings), atol=1e-4)


@given(st.lists(st.integers(0, 5), min_size=1, max_size=20), st.integers(1, 4))
def test_the_ngram_ban_is_transformers(history, size):
    scores = NoRepeatNGramLogitsProcessor(size)(torch.tensor([history]), torch.zeros(1, 6))[0]
    assert ours(np.zeros(6, np.float32), history, no_repeat_ngram=size).tolist() == scores.tolist()


@pytest.mark.parametrize("temperature", [0.5, 1, 2])
def test_tokens_are_drawn_as_the_softmax_says(temperature):
    logits = np.array([1, 0, -1, 2, -np.inf], np.float32)
    sample = random_sampler(temperature, (7,))
    drawn = Counter(sample(logits, [0] * n) for n in range(3000))
    expected = torch.tensor(logits / temperature).softmax(0).tolist()
    assert [drawn[token] / 3000 for token in range(5)] == pytest.approx(expected, abs=0.03)


def test_logits_that_are_not_finite_are_an_error_not_token_zero(tmp_path, monkeypatch):
    read = Decoder.read
    with api.load(write_pair(tmp_path / "pair")) as model:
        model.warm_up()
        monkeypatch.setattr(Decoder, "read", lambda *given: [row * np.nan for row in read(*given)])
        with pytest.raises(api.EdgeHeronError, match="not finite"):
            model.ask(FIRST, "what")


@pytest.mark.slow
def test_log_probabilities_are_the_source_models_whatever_chose_the_tokens(converted, toy_smolvlm, tmp_path):
    FIRST.save(tmp_path / "a.png")
    options = (
        "--temperature",
        2,
        "--top-k",
        3,
        "--repeat-penalty",
        2,
        "--logit-bias",
        "70=4",
        "--max-new-tokens",
        8,
    )
    said = invoke(
        "ask", tmp_path / "a.png", "what", "--model", converted(toy_smolvlm, "f16"), "--json", *options
    )
    answer = json.loads(said.stdout)
    tokens = answer["token_ids"]
    model = AutoModelForImageTextToText.from_pretrained(toy_smolvlm, dtype=torch.float32)
    inputs = processor_inputs(load_processor(toy_smolvlm), question_about(FIRST, "what"), True)
    ids = torch.cat([inputs.input_ids, torch.tensor([tokens[:-1]])], 1)
    with torch.no_grad():
        logprobs = model(input_ids=ids, pixel_values=inputs.pixel_values).logits[0, -8:].log_softmax(1)
    assert answer["logprobs"] == pytest.approx(logprobs[range(8), tokens].tolist(), abs=0.02)
    assert tokens != logprobs.argmax(1).tolist()
