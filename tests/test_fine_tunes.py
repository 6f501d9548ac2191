"""Checkpoints as training leaves them."""

import json
import shutil

import pytest
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer

from edge_heron.engines.opening import open_engine
from edge_heron.engines.resolve import Ready
from edge_heron.events import ignore
from edge_heron.records.model import Model
from edge_heron_models.bundle import open_bundle
from tests.support import toy_families, toy_gguf
from tests.support.cli import invoke, refusal
from tests.support.oracle import open_local
from tests.support.toy_smolvlm import SPECIAL

pytestmark = pytest.mark.slow
PARTS = (
    "{% if m.content is string %}{{ m.content }}{% else %}{% for part in m.content %}"
    "{{ part.text or '<image>' }}{% endfor %}{% endif %}{% endfor %}"
)


@pytest.fixture
def tuned(toy_smolvlm, tmp_path):
    return shutil.copytree(toy_smolvlm, tmp_path / "tuned")


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def convert(source, *options):
    out = source.with_name("out")
    invoke("convert", source, "--out", out, "--quant", "f16", *options)
    return out


def forced(bundle, bench, token):
    """The answer of a model that can say nothing but this token."""
    options = ("--model", bundle, "--logit-bias", f"{token}=100", "--max-new-tokens", 2, "--json")
    answer = json.loads(invoke("ask", bench / "images/0.png", "?", *options).stdout)
    return answer["text"], answer["token_ids"]


def revision(bundle):
    return open_engine(Model(bundle), Ready(bundle), ignore, None).revision


@pytest.mark.parametrize("generation", [{"eos_token_id": 257}, None], ids=["another stop", "no file"])
def test_the_templates_end_of_turn_ends_an_answer(tuned, generation, bench):
    path = tuned / "generation_config.json"
    edit(path, **generation) if generation else path.unlink()
    end = 256 + SPECIAL.index("<end_of_utterance>")
    bundle = convert(tuned)
    assert forced(bundle, bench, end) == ("", [end])
    assert revision(bundle) == 1


def test_a_fine_tunes_tags_are_kept_and_the_templates_tokens_are_not(tuned, toy_smolvlm, converted, bench):
    for path in tuned.glob("tokenizer*.json"):
        path.write_text(path.read_text().replace("<|im_end|>", "<cell>"))
    tokenizer = Tokenizer.from_file(str(tuned / "tokenizer.json"))
    bundle = convert(tuned)
    assert forced(bundle, bench, tokenizer.token_to_id("<cell>"))[0] == "<cell><cell>"
    assert forced(bundle, bench, tokenizer.token_to_id("<|im_start|>"))[0] == ""
    assert (revision(bundle), revision(converted(toy_smolvlm, "f16"))) == (1, 0)


def test_a_gguf_file_ends_at_its_templates_end_of_turn_and_keeps_other_tags(tmp_path):
    template = toy_gguf.TEMPLATE.replace("</s>", "<|image_end|>").replace("<s>", "")
    with open_local(toy_gguf.write_pair(tmp_path / "pair", template=template)) as model:
        vocabulary = model.chat.vocabulary
        ids = {text: number for number, text in enumerate(toy_gguf.CONTROL, 1)}
        assert ids["<|image_end|>"] in vocabulary.stop_ids
        shown = {text: vocabulary.token_bytes(number, False) for text, number in ids.items()}
    assert {text for text in shown if shown[text]} == {"\n\n"}


def test_a_trainers_folder_takes_what_it_lacks_from_its_base(tuned, toy_smolvlm, converted):
    for path in tuned.iterdir():
        if path.name not in ("config.json", "model.safetensors"):
            path.unlink()
    tensors = load_file(tuned / "model.safetensors")
    save_file({f"_orig_mod.{name}": t.clone() for name, t in tensors.items()}, tuned / "model.safetensors")
    line = refusal("convert", tuned, "--out", tuned.with_name("out"))
    assert "tokenizer.json is missing; give --base" in line
    whole = open_bundle(converted(toy_smolvlm, "f16")).fingerprint
    assert open_bundle(convert(tuned, "--base", toy_smolvlm)).fingerprint == whole
    edit(tuned / "config.json", _name_or_path=str(toy_smolvlm))
    assert open_bundle(convert(tuned, "--force")).fingerprint == whole


def test_so_does_one_that_llama_cpp_converts(toy_of, converted, tmp_path):
    base, tuned = toy_of("gemma-3"), tmp_path / "checkpoint-500"
    tuned.mkdir()
    shutil.copy(base / "config.json", tuned)
    tensors = {f"_orig_mod.{name}": t.clone() for name, t in load_file(base / "model.safetensors").items()}
    save_file(tensors, tuned / "model.safetensors")
    made = open_bundle(convert(tuned, "--base", base))
    assert made.fingerprint == open_bundle(converted(base, "f16", "fp16")).fingerprint


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model_type": "llama"}, "unknown architecture 'llama'"),
        ({"quantization_config": {"quant_method": "fp8"}}, "has a quantization_config"),
        ({"text_config": toy_families.DECODER | {"hidden_size": "wide"}}, "hidden_size"),
        ({"model_type": "paligemma"}, "llama.cpp cannot convert the architecture PaliGemma"),
    ],
)
def test_what_cannot_be_converted_is_refused_before_its_weights_come(changes, cause, toy_of, hub, tmp_path):
    folder = hub.repositories["owner/tuned"] = shutil.copytree(toy_of("gemma-3"), tmp_path / "tuned")
    edit(folder / "config.json", **changes)
    assert cause in refusal("convert", "owner/tuned", "--out", tmp_path / "out", "--yes")
    assert "model.safetensors" not in hub.downloads


def test_a_catalogue_name_converts_the_checkpoint_behind_its_gguf_files(toy_of, hub, tmp_path):
    hub.repositories["google/gemma-3-4b-it"] = toy_of("gemma-3")
    invoke("convert", "gemma-3-4b", "--out", tmp_path / "out", "--yes")
    manifest = open_bundle(tmp_path / "out").manifest
    assert (manifest.name, manifest.licence, manifest.vision) == ("gemma-3-4b", "Gemma Terms of Use", "int8")
    assert manifest.format_version == 3


@pytest.mark.parametrize(
    ("kind", "template", "limit", "lapsed"),
    [
        ("tiles", toy_gguf.TEMPLATE, None, False),
        ("tiles", toy_gguf.TEMPLATE, 16, True),
        ("tiles", "{% for m in messages %}{{ ' ' if m.content is string }}" + PARTS, None, True),
        ("two-way attention", toy_gguf.TEMPLATE, None, True),
        ("2-D positions", toy_gguf.TEMPLATE, None, True),
    ],
)
def test_a_pairs_earlier_answers_lapse_only_if_its_input_may_differ(kind, template, limit, lapsed, tmp_path):
    with open_local(
        toy_gguf.write_pair(tmp_path / "pair", kind, template=template), max_image_tokens=limit
    ) as model:
        assert model.revision == lapsed
