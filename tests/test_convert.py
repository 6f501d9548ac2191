import json
import os
import shutil
from pathlib import Path

import gguf
import pytest
import torch
from filelock import FileLock
from safetensors.torch import load_file, save_file

from edge_heron.events import Progress
from edge_heron_convert import convert as converting
from edge_heron_convert import onnx_family
from edge_heron_convert.heron_git import decoder as mapping
from edge_heron_models.bundle import open_bundle
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.precisions import QUANTIZATIONS
from tests.support.cli import in_new_process, invoke, refusal
from tests.support.data import edit_json

pytestmark = pytest.mark.slow

SHARD = "model-00001-of-00003.safetensors"
DENSE = "transformer.layers.0.attention.dense.weight"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out" / "bundle"


def assert_nothing_left(out):
    assert not out.parent.exists() or list(out.parent.iterdir()) == []


def edit_tensors(checkpoint, change):
    tensors = {name: tensor.clone() for name, tensor in load_file(checkpoint / SHARD).items()}
    change(tensors)
    save_file(tensors, checkpoint / SHARD)


def as_pickles(checkpoint, **extra):
    """Saved as v0 is: .bin shards, with buffers, and with some tensors in float32."""
    homes = {}
    for number, shard in enumerate(sorted(checkpoint.glob("*.safetensors"))):
        tensors = {name: t.float() if t.ndim == 1 else t for name, t in load_file(shard).items()}
        tensors[f"transformer.layers.{number}.attention.bias"] = torch.ones(2, 2, dtype=torch.bool)
        torch.save(tensors | extra, checkpoint / f"pytorch_model-{number}.bin")
        homes |= dict.fromkeys(tensors, f"pytorch_model-{number}.bin")
        shard.unlink()
    (checkpoint / "model.safetensors.index.json").unlink()
    (checkpoint / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": homes}))


def test_a_bundle_says_what_it_is_and_where_it_came_from(checkpoint, out):
    (checkpoint / "README.md").write_text("---\nlicense:\n- cc-by-nc-4.0\n---\n# Toy\n")
    result = invoke("convert", checkpoint, "--out", out)
    manifest = json.loads((out / "manifest.json").read_text())
    assert [manifest[key] for key in ("format_version", "quant", "licence")] == [2, "q4_k_m", "cc-by-nc-4.0"]
    assert manifest["source"]["name"] == "toy"
    assert SHARD in manifest["source"]["files"]
    assert {*manifest["files"], "manifest.json"} == {path.name for path in out.iterdir()}
    assert str(checkpoint.parent) not in json.dumps(manifest)
    assert "non-commercial" in result.stderr
    assert (result.stdout, list(out.parent.iterdir())) == ("", [out])
    decoder = gguf.GGUFReader(out / "decoder.gguf")
    assert "xPos" in decoder.fields["general.description"].contents()
    assert gguf.GGMLQuantizationType.Q4_K in {tensor.tensor_type for tensor in decoder.tensors}


def test_pickled_shards_give_the_very_same_bundle(checkpoint, toy_bundle, out):
    as_pickles(checkpoint)
    invoke("convert", checkpoint, "--out", out)
    assert open_bundle(out).fingerprint == open_bundle(toy_bundle).fingerprint


@pytest.mark.parametrize("quant", QUANTIZATIONS)
def test_every_quantization_passes_its_check(converted, toy_checkpoint, quant):
    manifest = open_bundle(converted(toy_checkpoint, quant)).manifest
    assert 0 < manifest.check["mean_kl"] < QUANTIZATIONS[quant].max_mean_kl
    decoder = gguf.GGUFReader(converted(toy_checkpoint, quant) / "decoder.gguf")
    assert decoder.fields["general.file_type"].contents() == gguf.LlamaFileType[f"MOSTLY_{quant.upper()}"]


def test_the_decoder_holds_the_sources_own_weights(converted, toy_checkpoint):
    source = {k: v for shard in toy_checkpoint.glob("*.safetensors") for k, v in load_file(shard).items()}
    ours = {
        t.name: t.data for t in gguf.GGUFReader(converted(toy_checkpoint, "f16") / "decoder.gguf").tensors
    }
    up, gate = source["transformer.layers.1.mlp.packed_input_proj.weight"].chunk(2)
    gamma = source["transformer.layers.1.post_attention_layernorm.weight"]
    for name, expected in {"ffn_up": up, "ffn_gate": gate, "attn_norm": gamma}.items():
        assert ours[f"blk.1.{name}.weight"].tolist() == expected.tolist()


@pytest.mark.parametrize("slip", ["beta", "xpos"])
def test_a_wrong_mapping_fails_loudly_even_at_four_bits(checkpoint, out, monkeypatch, slip):
    if slip == "beta":
        monkeypatch.setitem(mapping._RENAMED_IN_LAYER, "attn_norm.bias", "post_attention_layernorm.weight")
    else:
        monkeypatch.setattr("edge_heron.runtime.llama.graph.query_scales", lambda *_: 1)
    assert "at the decoder stage: the unquantized decoder" in refusal("convert", checkpoint, "--out", out)
    assert_nothing_left(out)


def test_a_wrong_encoder_fails_loudly(checkpoint, out, monkeypatch):
    monkeypatch.setattr("edge_heron_convert.heron_git.family.load_weights", _load_negated)
    assert "encoder's mean cosine" in refusal("convert", checkpoint, "--out", out, "--quant", "f16")
    assert_nothing_left(out)


def _load_negated(module, checkpoint, prefix):
    for name, parameter in module.named_parameters():
        parameter.data = checkpoint.read(prefix + name) * (-1 if "fc2" in name else 1)


def test_a_decoder_spoilt_in_quantization_fails_loudly(checkpoint, out, monkeypatch):
    def spoil(source, target, *_):
        shutil.copy(source, target)
        (head,) = (t for t in gguf.GGUFReader(target, "r+").tensors if t.name == "output.weight")
        head.data[:] = -head.data

    monkeypatch.setattr(converting, "quantize", spoil)
    assert "the mean KL from the source" in refusal("convert", checkpoint, "--out", out)
    assert_nothing_left(out)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda c: (c / SHARD).unlink(), f"{SHARD} is missing"),
        (lambda c: os.truncate(c / SHARD, 50_000), f"{SHARD} is truncated"),
        (lambda c: (c / SHARD).write_text("version https://git-lfs.github.com/spec/v1"), "Git LFS pointer"),
        (
            lambda c: edit_json(c / "config.json", model_type="video_blip"),
            "unknown architecture 'video_blip'",
        ),
        (lambda c: edit_json(c / "config.json", use_parallel_residual=False), "use_parallel_residual"),
        (lambda c: edit_json(c / "config.json", hidden_size="wide"), "config.json: hidden_size"),
        (lambda c: edit_json(c / "config.json", vocab_size=400), "but config.json implies [400, 256]"),
        (lambda c: edit_json(c / "config.json", vocab_size=100), "another model's tokenizer"),
        (lambda c: (c / "config.json").write_text("{"), "config.json is not valid JSON"),
        (lambda c: (c / "config.json").unlink(), "config.json is missing"),
        (lambda c: (c / "tokenizer.model").unlink(), "tokenizer.model is missing"),
        (lambda c: (c / "tokenizer.model").write_text("<html>"), "not a SentencePiece model"),
        (
            lambda c: edit_json(c / "preprocessor_config.json", resample=2),
            "preprocessor_config.json: resample",
        ),
        (lambda c: (c / "model.safetensors.index.json").unlink(), "has no weights"),
        (
            lambda c: edit_json(c / "model.safetensors.index.json", weight_map={"a": "../b"}),
            "outside its folder",
        ),
        (lambda c: edit_tensors(c, lambda t: t.pop(DENSE)), f"{DENSE} is missing"),
        (lambda c: edit_tensors(c, lambda t: t.update({"x.lora_A": torch.ones(1)})), "x.lora_A has no place"),
        (lambda c: edit_tensors(c, lambda t: t[DENSE][0].fill_(torch.nan)), f"{DENSE} holds NaN"),
        (lambda c: edit_tensors(c, lambda t: t.update({DENSE: t[DENSE].float() * 1e7})), "too large for f16"),
        (lambda c: (as_pickles(c), os.truncate(c / "pytorch_model-1.bin", 9000)), "model-1.bin is truncated"),
    ],
)
def test_a_bad_checkpoint_gets_a_one_line_cause(checkpoint, out, damage, cause):
    damage(checkpoint)
    assert cause in refusal("convert", checkpoint, "--out", out)
    assert_nothing_left(out)


def test_code_in_a_pickle_is_not_run(checkpoint, out, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    as_pickles(checkpoint, payload=Payload())
    assert "more than weights" in refusal("convert", checkpoint, "--out", out)
    assert not (tmp_path / "ran").exists()


def test_a_bundle_is_replaced_only_when_asked(toy_checkpoint, bundle):
    assert "--force" in refusal("convert", toy_checkpoint, "--out", bundle, "--quant", "f16")
    assert open_bundle(bundle).manifest.quant == "q4_k_m"
    invoke("convert", toy_checkpoint, "--out", bundle, "--quant", "f16", "--force")
    assert open_bundle(bundle).manifest.quant == "f16"


def test_force_never_deletes_what_is_not_a_bundle(checkpoint, bundle):
    (bundle / "notes.txt").write_text("mine")
    assert "notes.txt" in refusal("convert", checkpoint, "--out", bundle, "--force")
    assert "no part of a bundle" in refusal("convert", checkpoint, "--out", checkpoint, "--force")
    assert (bundle / "notes.txt").read_text() == "mine"


def test_force_goes_by_the_manifest_and_not_by_the_names_of_files(toy_checkpoint, bundle, out):
    out.mkdir(parents=True)
    for folder in (out, bundle):
        (folder / "tokenizer.json").write_text("mine")
        assert "holds tokenizer.json" in refusal("convert", toy_checkpoint, "--out", folder, "--force")
        assert (folder / "tokenizer.json").read_text() == "mine"


def test_a_users_backup_beside_a_bundle_is_not_taken_for_a_leftover(toy_checkpoint, bundle):
    backups = [shutil.copytree(bundle, bundle.with_name(name)) for name in (".bundle.old", ".bundle.partial")]
    invoke("convert", toy_checkpoint, "--out", bundle, "--quant", "f16", "--force", "--no-check")
    assert [open_bundle(backup).manifest.quant for backup in backups] == ["q4_k_m", "q4_k_m"]


def test_a_checkpoint_that_is_saved_again_during_its_conversion_is_refused(checkpoint, out):
    def save_again(event):
        if isinstance(event, Progress) and event.task == "Checksumming the source" and not event.done:
            edit_json(checkpoint / "config.json", transformers_version="5.0.0")

    with pytest.raises(EdgeHeronError, match="changed while it was being converted"):
        converting.convert(checkpoint, out, converting.ConvertOptions("f16", check=False), save_again)
    assert_nothing_left(out)


def test_an_interrupted_conversion_leaves_the_old_bundle(toy_checkpoint, bundle):
    def interrupt(event):
        if isinstance(event, Progress) and event.task.startswith("Quantizing"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        converting.convert(toy_checkpoint, bundle, converting.ConvertOptions("q8_0", force=True), interrupt)
    assert open_bundle(bundle).manifest.quant == "q4_k_m"
    assert list(bundle.parent.glob(".bundle*")) == []


def test_what_a_killed_conversion_left_is_cleared(toy_checkpoint, out):
    (out.parent / ".bundle.edge-heron-partial").mkdir(parents=True)
    (out.parent / ".bundle.edge-heron-partial" / "f16.gguf").write_text("half")
    invoke("convert", toy_checkpoint, "--out", out, "--quant", "q8_0", "--no-check")
    assert list(out.parent.iterdir()) == [out]
    assert open_bundle(out).manifest.check is None
    assert not (out / "f16.gguf").exists()


def test_two_conversions_do_not_share_a_destination(toy_checkpoint, out):
    out.parent.mkdir()
    with FileLock(out.parent / ".bundle.edge-heron-lock"):
        assert "another edge-heron is writing" in refusal("convert", toy_checkpoint, "--out", out)


def test_disk_space_is_checked_first(toy_checkpoint, out, monkeypatch):
    usage = shutil.disk_usage(toy_checkpoint)._replace(free=1_000_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    line = refusal("convert", toy_checkpoint, "--out", out)
    assert "not enough disk space" in line
    assert "1.0 MB free" in line
    assert_nothing_left(out)


def test_a_write_that_fails_midway_leaves_nothing(toy_checkpoint, out):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))"
    _, err = in_new_process("convert", toy_checkpoint, "--out", out, prelude=limit, status=1)
    assert err.splitlines()[-1] == f"Error: {out}: File too large"
    assert_nothing_left(out)


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="needs /dev/full")
@pytest.mark.parametrize(("module", "step"), [(onnx_family, "write_gguf"), (converting, "quantize")])
def test_a_disk_that_fills_midway_is_named_as_the_cause(toy_checkpoint, out, monkeypatch, module, step):
    real = getattr(module, step)

    def onto_a_full_disk(first, target, *rest):
        target.symlink_to("/dev/full")
        real(first, target, *rest)

    monkeypatch.setattr(module, step, onto_a_full_disk)
    line = refusal("convert", toy_checkpoint, "--out", out, "--no-check")
    assert "disk" in line
    assert "full" in line
    assert_nothing_left(out)


def test_llama_cpp_is_given_no_folder_name_to_write_to(tmp_path, monkeypatch, converted, toy_checkpoint):
    """On Windows it opens its output by a narrow path."""
    import llama_cpp

    from edge_heron_convert import quantize

    source, folder, calls = converted(toy_checkpoint, "f16") / "decoder.gguf", tmp_path / "山田 花子", []
    folder.mkdir()
    monkeypatch.chdir(tmp_path)
    quantize.quantize(Path(os.path.relpath(source)), Path("山田 花子/a.gguf"), "q8_0", 1, lambda event: None)
    assert (folder / "a.gguf").read_bytes()[:4] == b"GGUF"
    monkeypatch.setattr(llama_cpp, "llama_log_set", lambda *_: None)
    monkeypatch.setattr(llama_cpp, "llama_model_quantize", lambda *given: calls.append(given[1]) or 0)
    quantize._child(str(source), str(folder / "b.gguf"), "q8_0", "1", "{}")
    assert (calls, Path.cwd()) == ([b"b.gguf"], folder)
