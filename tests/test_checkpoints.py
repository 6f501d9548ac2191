"""Checkpoints as fine-tuning leaves them: newer layouts, other settings, adapters and stale files."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from edge_heron import api
from edge_heron.events import ignore
from edge_heron.runtime.families.frontend import open_frontend
from edge_heron_convert.families import open_family
from edge_heron_convert.source import open_source
from edge_heron_convert.weight_files import find_shards
from edge_heron_models import heron_git, idefics3
from edge_heron_models.bundle import open_bundle
from edge_heron_models.errors import EdgeHeronError
from tests.support.cli import invoke, refusal
from tests.support.conversations import CONVERSATIONS, FIRST, generate, processor_inputs
from tests.support.data import shared
from tests.support.toy_smolvlm import load_processor, write_checkpoint

pytestmark = pytest.mark.slow

INDEX = "model.safetensors.index.json"


@pytest.fixture(scope="module")
def originals(toy_checkpoint, tmp_path_factory):
    """SmolVLM's rope base is not the default, which is what a reader that misses it would get."""
    return {
        "heron": toy_checkpoint,
        "smol": write_checkpoint(tmp_path_factory.mktemp("smol"), rope_theta=100_000),
    }


@pytest.fixture
def copy(originals, tmp_path):
    return lambda family: shutil.copytree(originals[family], tmp_path / family)


def edit(path, place, value=...):
    """Set the dotted `place`, or without a value remove it, and return what was there."""
    whole = part = json.loads(path.read_text()) if path.exists() else {}
    *parents, key = place.split(".")
    for name in parents:
        part = part.setdefault(name, {})
    old = part.pop(key, None)
    if value is not ...:
        part[key] = value
    path.write_text(json.dumps(whole))
    return old


def as_transformers_5(folder):
    """The differences that 5.27 made when it saved SmolVLM-256M again; Heron-GIT's rope as GPT-NeoX's."""
    config, images = folder / "config.json", folder / "preprocessor_config.json"
    if (folder / "tokenizer.json").exists():
        edit(config, "text_config.rope_scaling")
        rope = {"rope_type": "default", "rope_theta": edit(config, "text_config.rope_theta")}
        edit(config, "text_config.rope_parameters", rope)
        edit(config, "dtype", edit(config, "torch_dtype"))
        tokenizer = folder / "tokenizer_config.json"
        edit(tokenizer, "added_tokens_decoder")
        edit(tokenizer, "extra_special_tokens", edit(tokenizer, "additional_special_tokens"))
        edit(tokenizer, "tokenizer_class", "TokenizersBackend")
        (folder / "special_tokens_map.json").unlink(missing_ok=True)
    else:
        edit(config, "rope_parameters.rope_theta", edit(config, "rotary_emb_base"))
        edit(config, "rope_parameters.partial_rotary_factor", edit(config, "rotary_pct"))
    edit(folder / "processor_config.json", "image_processor", json.loads(images.read_text()))
    images.unlink()
    return folder


@pytest.mark.parametrize("family", ["heron", "smol"])
def test_transformers_5s_layout_gives_the_very_same_bundle(copy, originals, converted, family):
    new, old = (converted(folder, "f16") for folder in (as_transformers_5(copy(family)), originals[family]))
    assert open_bundle(new).fingerprint == open_bundle(old).fingerprint


@pytest.mark.parametrize(("family", "config"), [("heron", heron_git.Config), ("smol", idefics3.TextConfig)])
def test_the_check_catches_a_misread_config(copy, tmp_path, monkeypatch, family, config):
    monkeypatch.setattr(config, "rope_base", 10_000.0 if family == "smol" else 100_000.0)
    line = refusal("convert", as_transformers_5(copy(family)), "--out", tmp_path / "out")
    assert "is wrong at the decoder stage" in line


def test_the_check_catches_a_misread_encoder_config(copy, tmp_path, monkeypatch):
    folder = copy("heron")
    edit(folder / "config.json", "vision_config.layer_norm_eps", 1.0)
    monkeypatch.setattr(
        heron_git.VisionConfig, "model_dump", lambda self: vars(self) | {"layer_norm_eps": 1e-5}
    )
    assert "encoder's mean cosine" in refusal("convert", folder, "--out", tmp_path / "out", "--quant", "f16")


@pytest.mark.parametrize(
    ("family", "file", "place", "value"),
    [
        ("smol", "config", "text_config.rope_scaling", {"rope_type": "llama3", "factor": 8.0}),
        ("smol", "config", "text_config.rope_scaling", {"type": "linear", "factor": 2.0}),
        ("smol", "config", "text_config.rope_parameters", {"rope_type": "yarn", "rope_theta": 100_000}),
        ("smol", "config", "text_config.rope_parameters", {"full_attention": {"rope_theta": 5}}),
        ("smol", "config", "text_config.rope_parameters.rope_theta", 500_000),  # the old key disagrees
        ("smol", "config", "text_config.partial_rotary_factor", 0.5),
        ("smol", "config", "text_config.rope_interleaved", True),
        ("smol", "config", "text_config.qk_layer_norms", True),
        ("smol", "config", "text_config.sliding_window", 128),
        ("smol", "config", "text_config.layer_types", ["sliding_attention"] * 2),
        ("smol", "config", "text_config.final_logit_softcapping", 30),
        ("smol", "config", "text_config.is_causal", False),
        ("smol", "config", "text_config.hidden_act", "gelu"),
        ("smol", "config", "text_config.model_type", "qwen3"),
        ("smol", "config", "tie_word_embeddings", True),
        ("smol", "config", "vision_config.hidden_act", "swoosh"),
        ("smol", "config", "quantization_config", {"quant_method": "bitsandbytes"}),
        ("smol", "config", "transformers_weights", "other.safetensors"),
        ("smol", "preprocessor_config", "rescale_factor", 1.0),
        ("smol", "preprocessor_config", "do_center_crop", True),
        ("smol", "preprocessor_config", "size.longest_edge", 5000),
        ("smol", "processor_config", "image_seq_len", 64),
        ("heron", "config", "rope_scaling", {"type": "linear", "factor": 2.0}),
        ("heron", "config", "rope_theta", 500_000),
        ("heron", "config", "rope_parameters.rope_theta", 500_000),
        ("heron", "config", "rope_parameters.partial_rotary_factor", 0.5),
        ("heron", "config", "rope_parameters.rope_type", "dynamic"),
        ("heron", "config", "rotary_emb_base", None),
        ("heron", "config", "rotary_emb_base", "10000"),
        ("heron", "config", "attention_bias", True),
        ("heron", "config", "num_image_with_embedding", 8),
        ("heron", "config", "quantization_config", {"bits": 4}),
        ("heron", "config", "vision_config.num_channels", 1),
        ("heron", "preprocessor_config", "rescale_factor", 1 / 127.5),
    ],
)
def test_a_setting_that_is_not_implemented_is_refused_by_name(copy, family, file, place, value):
    folder = copy(family)
    edit(folder / f"{file}.json", place, value)
    with pytest.raises(EdgeHeronError, match=rf"/{file}\.json: .*{place.rpartition('.')[2]}"):
        open_family(open_source(folder, ignore))


def test_settings_that_change_nothing_are_let_through(copy, originals):
    folder = copy("smol")
    harmless = {"rope_interleaved": False, "sliding_window": None, "do_sample": True, "unsloth_version": "1"}
    harmless |= {"layer_types": ["full_attention"] * 2, "rope_scaling": {"rope_type": "default"}}
    for key, value in (harmless | {"rope_parameters": {"rope_theta": 1e5}}).items():
        edit(folder / "config.json", f"text_config.{key}", value)
    ours, plain = (open_family(open_source(each, ignore)).spec for each in (folder, originals["smol"]))
    assert ours == plain


@pytest.mark.parametrize("version", ["v0", "v1"])
def test_the_published_heron_configs_hold_nothing_that_is_refused(version):
    config = heron_git.Config.model_validate_json(shared(f"hub-configs/{version}_config.json").read_text())
    pixels = shared("hub-configs/v0_preprocessor_config.json").read_text()
    assert (config.rope_base, heron_git.PreprocessorConfig.model_validate_json(pixels).resample) == (
        10_000,
        3,
    )


@pytest.mark.parametrize(("classes", "tied", "splits"), [("SmolVLM", False, True), ("Idefics3", True, False)])
def test_smolvlm2_and_other_variants_answer_as_transformers_does(
    tmp_path, converted, toy_smolvlm, classes, tied, splits
):
    folder = write_checkpoint(tmp_path / "variant", classes, tied)
    edit(folder / "preprocessor_config.json", "do_image_splitting", splits)
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
    pixels = load_processor(folder).image_processor(FIRST, return_tensors="pt")
    assert type(model).__name__ == f"{classes}ForConditionalGeneration"
    bundle, asked = converted(folder, "f16"), CONVERSATIONS["system"]
    tiles = open_frontend(open_bundle(bundle).manifest.model, bundle).tiles(FIRST)
    np.testing.assert_allclose(tiles.pixels, pixels.pixel_values[0], atol=1e-5)
    tokens = list(generate(api.Model(bundle), {0: asked})[0].answer.token_ids)
    ids = processor_inputs(load_processor(toy_smolvlm), asked, splits).input_ids
    ids = torch.cat([ids, torch.tensor([tokens[:-1]], dtype=torch.long)], 1)
    logits = model(input_ids=ids, pixel_values=pixels.pixel_values).logits[0, -len(tokens) :]
    assert (logits.max(1).values - logits[range(len(tokens)), tokens]).max() <= 0.02


def test_a_head_that_was_trained_apart_is_not_dropped_for_a_flag(copy, tmp_path):
    folder = copy("smol")
    for place in ("tie_word_embeddings", "text_config.tie_word_embeddings"):
        edit(folder / "config.json", place, True)
    assert "lm_head.weight differs" in refusal("convert", folder, "--out", tmp_path / "out")


@pytest.mark.parametrize("file", ["adapter_config.json", "adapter_model.safetensors", "lora_weights.bin"])
@pytest.mark.parametrize("family", ["heron", "smol"])
def test_an_adapter_beside_the_weights_is_refused_with_the_way_to_part_them(copy, tmp_path, family, file):
    folder = copy(family)
    (folder / file).write_text("{}")
    line = refusal("convert", folder, "--out", tmp_path / "out", "--no-check")
    assert file in line
    assert "a folder of their own" in line


def test_an_adapter_that_lacks_its_weights_is_refused_before_any_large_download(hub, tmp_path):
    (folder := tmp_path / "tuned").mkdir()
    (folder / "adapter_config.json").write_text("{}")
    hub.repositories["owner/tuned"] = folder
    for source in (folder, "owner/tuned"):
        assert "no adapter_model.safetensors" in refusal("convert", source, "--out", tmp_path / "out")
    assert hub.downloads == ["adapter_config.json"]


def test_an_adapter_saved_into_the_weights_is_named_as_one(copy, tmp_path):
    weights = copy("smol") / "model.safetensors"
    tensors = {f"base_model.model.{name}": tensor.clone() for name, tensor in load_file(weights).items()}
    save_file(tensors | {"base_model.model.lm_head.lora_A.default.weight": torch.ones(1)}, weights)
    assert "merge_and_unload" in refusal("convert", weights.parent, "--out", tmp_path / "out")


def test_an_adapter_in_a_subfolder_is_warned_of(copy):
    folder, notices = copy("heron"), []
    (folder / "checkpoint-500").mkdir()
    (folder / "checkpoint-500/adapter_config.json").write_text("{}")
    open_source(folder, notices.append)
    assert "checkpoint-500 is not applied" in notices[-1].text


def test_one_file_beside_a_stale_index_converts_here_and_from_the_hub(
    copy, originals, converted, hub, tmp_path
):
    folder, tensors = copy("heron"), {}
    for shard in list(folder.glob("model-*")):
        tensors |= {name: tensor.clone() for name, tensor in load_file(shard).items()}
        shard.unlink()
    save_file(tensors, folder / "model.safetensors")
    assert "out of date" in invoke("convert", folder, "--out", tmp_path / "out", "--quant", "f16").stderr
    assert (
        open_bundle(tmp_path / "out").fingerprint
        == open_bundle(converted(originals["heron"], "f16")).fingerprint
    )
    hub.repositories["owner/tuned"] = folder
    assert open_source("owner/tuned", ignore).shards == ["model.safetensors"]


def numbered(count, *numbers):
    return [f"model-{number:05}-of-{count:05}.safetensors" for number in numbers]


@pytest.mark.parametrize(
    ("present", "chosen"),
    [
        (["model.safetensors", *numbered(3, 1, 2, 3)], ["model.safetensors"]),
        (numbered(2, 1, 2), numbered(2, 1, 2)),
        (["pytorch_model.bin"], ["pytorch_model.bin"]),
        # A copy that was cut short must show as one, and not give way to older weights.
        ([*numbered(3, 1), *numbered(2, 1, 2), "pytorch_model.bin"], numbered(3, 1, 2, 3)),
        (numbered(2, 1), numbered(3, 1, 2, 3)),
        ([*numbered(1, 1), *numbered(2, 1, 2)], numbered(3, 1, 2, 3)),
    ],
)
def test_an_index_gives_way_only_where_the_weights_are_beyond_doubt(tmp_path, present, chosen):
    edit(tmp_path / INDEX, "weight_map", dict(zip("abc", numbered(3, 1, 2, 3), strict=True)))
    assert find_shards([INDEX, *present], tmp_path.joinpath, tmp_path, ignore) == chosen
