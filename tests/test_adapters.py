"""An adapter's folder is a model."""

import json
import shutil

import peft
import pytest
import torch
from safetensors.torch import load_file, save_file

from edge_heron.events import ignore
from edge_heron_convert.as_published import published_processor
from edge_heron_convert.checkpoint import Checkpoint
from edge_heron_convert.merging import MergedCheckpoint
from edge_heron_convert.source import open_source
from edge_heron_models.bundle import open_bundle
from tests.support import toys
from tests.support.cli import invoke, refusal
from tests.support.oracle import mean_kl, open_local
from tests.support.toy_families import load, write_adapter
from tests.support.toy_smolvlm import write_checkpoint

pytestmark = pytest.mark.slow
WEIGHTS = "adapter_model.safetensors"
KINDS = {
    "plain": {"target_modules": "all-linear"},
    "DoRA": {"target_modules": ["q_proj", "fc1", "patch_embedding"], "use_dora": True},
    "rsLoRA with patterns": {
        "target_modules": r".*text_model.*\.(q|v)_proj",
        "use_rslora": True,
        "rank_pattern": {"v_proj": 2},
        "alpha_pattern": {"layers.1.self_attn.q_proj": 20},
    },
    "saved modules": {"target_modules": ["o_proj"], "modules_to_save": ["connector", "lm_head", "norm"]},
    "embeddings": {"target_modules": ["embed_tokens", "k_proj"]},
    "one layer": {"target_modules": ["q_proj"], "layers_to_transform": [1]},
}


@pytest.fixture
def adapter(toy_smolvlm, tmp_path):
    return write_adapter(tmp_path / "tuned", toy_smolvlm, **KINDS["plain"])


def edit_settings(adapter, **changes):
    path = adapter / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def assert_is_pefts(bundle, base, adapter):
    model = load(base)
    processor = published_processor(open_source(base, ignore), model.config.model_type)
    asked = (processor, toys.picture(0, (150, 90)), "何が写っていますか？ 詳しく。")
    with open_local(bundle) as ours:
        assert mean_kl(ours, model, *asked) > 1e-3
        assert mean_kl(ours, peft.PeftModel.from_pretrained(model, adapter), *asked) < 1e-4


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("tied", [False, True], ids=["own head", "tied"])
def test_each_kind_gives_what_peft_gives_unmerged(kind, tied, tmp_path):
    base = write_checkpoint(tmp_path / "base", tied=tied)
    adapter = write_adapter(tmp_path / "tuned", base, **KINDS[kind])
    invoke("convert", adapter, "--out", tmp_path / "out", "--quant", "f16")
    assert_is_pefts(tmp_path / "out", base, adapter)


def test_names_of_transformers_4_and_a_trained_head_reach_llama_cpps_converter(toy_of, tmp_path):
    base = toy_of("gemma-3")
    adapter = write_adapter(tmp_path / "tuned", base, target_modules=["q_proj"], modules_to_save=["lm_head"])
    old = shutil.copytree(adapter, tmp_path / "old")
    renames = {
        "model.model.language_model.": "model.language_model.model.",
        "model.model.vision_tower.": "model.vision_tower.vision_model.",
        "model.lm_head": "model.language_model.lm_head",
    }
    tensors = load_file(adapter / WEIGHTS)
    for new, earlier in renames.items():
        assert any(new in name for name in tensors)
        tensors = {name.replace(new, earlier): tensor for name, tensor in tensors.items()}
    save_file(tensors, old / WEIGHTS)
    invoke("convert", old, "--out", tmp_path / "out", "--quant", "f16")
    assert_is_pefts(tmp_path / "out", base, adapter)


def test_heron_git_takes_an_adapter_of_both_its_parts(checkpoint, tmp_path):
    """It equals a checkpoint that is merged here by the formula."""
    adapter = tmp_path / "tuned"
    adapter.mkdir()
    merged = shutil.copytree(checkpoint, tmp_path / "merged")
    factors, chance = {}, torch.Generator().manual_seed(0)
    for shard in merged.glob("*.safetensors"):
        tensors = {name: tensor.float() for name, tensor in load_file(shard).items()}
        for name, weight in tensors.items():
            if name.endswith(("query_key_value.weight", "fc1.weight")):
                down, up = (
                    torch.randn(shape, generator=chance) / 16
                    for shape in ((2, weight.shape[1]), (len(weight), 2))
                )
                module = "base_model.model." + name.removesuffix(".weight")
                factors |= {f"{module}.lora_A.weight": down, f"{module}.lora_B.weight": up}
                weight += 2 * (up @ down)
        save_file(tensors, shard)
    save_file(factors, adapter / WEIGHTS)
    settings = {"peft_type": "LORA", "r": 2, "lora_alpha": 4, "target_modules": ["query_key_value", "fc1"]}
    (adapter / "adapter_config.json").write_text(json.dumps(settings))
    assert "names no base model" in refusal("convert", adapter, "--out", tmp_path / "a")
    invoke("convert", adapter, "--base", checkpoint, "--out", tmp_path / "a", "--quant", "f16")
    invoke("convert", merged, "--out", tmp_path / "b", "--quant", "f16")
    assert open_bundle(tmp_path / "a").fingerprint == open_bundle(tmp_path / "b").fingerprint


def test_a_small_update_is_not_rounded_to_the_bases_type(toy_smolvlm, adapter):
    edit_settings(adapter, lora_alpha=0.001)
    source = open_source(adapter, ignore)
    base = Checkpoint(toy_smolvlm, source.shards)
    name = "model.text_model.layers.0.mlp.up_proj.weight"
    factors = load_file(adapter / WEIGHTS)
    down, up = (factors[f"base_model.model.{name[:-7]}.lora_{part}.weight"] for part in "AB")
    change = MergedCheckpoint(base, source.adapter).read(name) - base.read(name)
    assert (change - 0.001 / 4 * up @ down).norm() < 0.01 * change.norm()


def _without(adapter, *endings):
    tensors = load_file(adapter / WEIGHTS)
    module = "text_model.layers.0.mlp.up_proj."
    kept = {name: t for name, t in tensors.items() if not name.endswith(tuple(module + e for e in endings))}
    save_file(kept, adapter / WEIGHTS)


def _with(adapter, name, *shape):
    save_file(load_file(adapter / WEIGHTS) | {name: torch.ones(shape)}, adapter / WEIGHTS)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (
            lambda a: _without(a, "lora_B.weight"),
            "lora_B of model.text_model.layers.0.mlp.up_proj is missing",
        ),
        (
            lambda a: _without(a, "lora_A.weight", "lora_B.weight"),
            "has no tensors for model.text_model.layers.0",
        ),
        (lambda a: _with(a, "base_model.model.model.other.lora_A.weight", 4, 4), "has no place in the base"),
        (lambda a: _with(a, "base_model.model.lm_head.weight", 999, 64), "If the vocabulary was resized"),
        (lambda a: edit_settings(a, r=8), "has rank 4, and adapter_config.json says 8"),
        (lambda a: edit_settings(a, target_modules=["q_proj"]), "so peft would ignore them"),
        (lambda a: edit_settings(a, exclude_modules=".*vision_model.*"), "so peft would ignore them"),
        (lambda a: _with(a, "base_model.model.x.lora_A.default.weight", 4, 4), "not named as peft saves it"),
        (lambda a: edit_settings(a, use_dora=True), "lora_magnitude_vector of"),
        (lambda a: edit_settings(a, peft_type="IA3"), "peft_type is 'IA3'"),
        (lambda a: edit_settings(a, init_lora_weights="pissa"), "init_lora_weights is 'pissa'"),
        (lambda a: edit_settings(a, bias="all"), "bias is 'all'"),
        (lambda a: edit_settings(a, a_later_variant={"on": 1}), "a_later_variant is"),
        (lambda a: edit_settings(a, target_modules="("), "not a regular expression"),
        (lambda a: edit_settings(a, base_model_name_or_path="/gone/base"), "--base"),
        (lambda a: (a / WEIGHTS).unlink(), f"no {WEIGHTS}"),
        (lambda a: (a / WEIGHTS).write_bytes((a / WEIGHTS).read_bytes()[:9000]), "truncated"),
    ],
)
def test_an_adapter_is_used_whole_or_refused_by_name(adapter, damage, cause, tmp_path):
    damage(adapter)
    assert cause in refusal("convert", adapter, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_base_is_found_above_the_adapter_or_on_the_hub(toy_smolvlm, adapter, hub, tmp_path):
    shutil.copytree(toy_smolvlm, tmp_path / "models/base")
    edit_settings(adapter, base_model_name_or_path="./models/base")
    assert open_source(adapter, ignore).folder.samefile(tmp_path / "models/base")
    edit_settings(adapter, base_model_name_or_path="owner/base")
    assert "--base" in refusal("convert", adapter, "--out", tmp_path / "out")
    hub.repositories |= {"owner/base": toy_smolvlm, "owner/tuned": adapter}
    hub.licence = "cc-by-nc-4.0"
    said = invoke("convert", "owner/tuned", "--out", tmp_path / "out", "--quant", "f16", "--yes").stderr
    assert "non-commercial" in said
    assert open_bundle(tmp_path / "out").manifest.source.base == "owner/base"
    assert_is_pefts(tmp_path / "out", toy_smolvlm, adapter)


def test_a_quantized_base_is_refused_before_its_weights_are_downloaded(toy_smolvlm, adapter, hub, tmp_path):
    base = hub.repositories["owner/base-bnb-4bit"] = shutil.copytree(toy_smolvlm, tmp_path / "base")
    config = json.loads((base / "config.json").read_text()) | {"quantization_config": {"load_in_4bit": True}}
    (base / "config.json").write_text(json.dumps(config))
    edit_settings(adapter, base_model_name_or_path="owner/base-bnb-4bit")
    assert "give --base, the unquantized model" in refusal(
        "convert", adapter, "--out", tmp_path / "out", "-y"
    )
    assert "model.safetensors" not in hub.downloads


def test_the_adapters_own_template_is_the_one_that_counts(toy_smolvlm, adapter, tmp_path):
    template = (toy_smolvlm / "chat_template.jinja").read_text().replace("Assistant:", "Clerk:")
    (adapter / "chat_template.jinja").write_text(template)
    invoke("convert", adapter, "--out", tmp_path / "out")
    assert open_bundle(tmp_path / "out").manifest.model.after_question.endswith("Clerk:")


def test_run_converts_an_adapter_again_once_it_is_trained_further(toy_smolvlm, adapter, bench):
    options = ("run", "--model", adapter, "--bench", bench, "--limit", 1, "--max-new-tokens", 2)
    assert "1 answered" in invoke(*options).stderr
    assert "Check passed" not in invoke(*options).stderr
    save_file({name: 2 * tensor for name, tensor in load_file(adapter / WEIGHTS).items()}, adapter / WEIGHTS)
    said = invoke(*options).stderr
    assert "Check passed" in said
    assert "1 answered" in said
