"""A checkpoint is data: nothing in its files chooses code, and pickles load only where that is safe."""

import json
import shutil

import pytest
import torch
import transformers
from transformers.image_processing_base import ImageProcessingMixin

from edge_heron_convert.checkpoint import Checkpoint
from edge_heron_convert.gguf_models import family as llama_cpp_family
from edge_heron_models.bundle import open_bundle
from edge_heron_models.errors import EdgeHeronError
from tests.support.cli import invoke, refusal
from tests.test_convert import as_pickles

MARK = "chosen_by_the_checkpoint"
CODE_KEYS = {
    "_attn_implementation_internal": f"owner/{MARK}",
    "_attn_implementation": f"owner/{MARK}",
    "attn_implementation": f"owner/{MARK}",
    "auto_map": dict.fromkeys(("AutoConfig", "AutoModel", "AutoImageProcessor"), f"{MARK}.Model"),
    "custom_pipelines": {"task": {"impl": f"{MARK}.Model"}},
    "processor_class": MARK,
    "image_processor_type": MARK,
    "tokenizer_class": MARK,
    "gguf_file": MARK,
    "a_key_of_a_later_version": MARK,
}


def with_code_keys(settings):
    """In every object, at any depth, but for the tables of tokens."""
    return {
        name: with_code_keys(value) if isinstance(value, dict) and "token" not in name else value
        for name, value in settings.items()
    } | CODE_KEYS


@pytest.fixture
def given_to_transformers(monkeypatch):
    given = []

    def watch(kind):
        real = kind.__init__

        def init(self, *arguments, **settings):
            given.append(repr(settings))
            real(self, *arguments, **settings)

        monkeypatch.setattr(kind, "__init__", init)

    for kind in (transformers.PretrainedConfig, ImageProcessingMixin, transformers.PreTrainedTokenizerBase):
        watch(kind)
    return given


@pytest.mark.parametrize(
    "family", ["toy_checkpoint", "toy_smolvlm", pytest.param("gemma-3", marks=pytest.mark.slow)]
)
def test_keys_that_name_code_never_reach_transformers_and_change_nothing(
    family, request, toy_of, converted, given_to_transformers, hub, monkeypatch, tmp_path
):
    original = request.getfixturevalue(family) if family.startswith("toy") else toy_of(family)
    run = llama_cpp_family.run_converter

    def run_if_clean(staged, *arguments):
        assert [
            path for path in staged.iterdir() if MARK in path.name or MARK.encode() in path.read_bytes()
        ] == []
        run(staged, *arguments)

    monkeypatch.setattr(llama_cpp_family, "run_converter", run_if_clean)
    folder = shutil.copytree(original, tmp_path / "source")
    for path in folder.glob("*config.json"):
        path.write_text(json.dumps(with_code_keys(json.loads(path.read_text()))))
    audio = {"audio_tokenizer_class": "AutoModel", "audio_tokenizer_name_or_path": f"owner/{MARK}"}
    (folder / "audio_tokenizer_config.json").write_text(json.dumps(audio))
    (folder / f"{MARK}.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")

    invoke("convert", folder, "--out", tmp_path / "out", "--quant", "f16")
    assert given_to_transformers
    assert [settings for settings in given_to_transformers if MARK in settings] == []
    assert hub.requests == []
    assert not (tmp_path / "ran").exists()
    assert (
        open_bundle(tmp_path / "out").fingerprint
        == open_bundle(converted(original, "f16", "auto")).fingerprint
    )


def test_a_setting_that_the_reference_is_not_shown_is_refused_if_it_changes_the_pixels(checkpoint, tmp_path):
    path = checkpoint / "preprocessor_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"use_square_size": True}))
    assert "use_square_size" in refusal("convert", checkpoint, "--out", tmp_path / "out")


@pytest.mark.parametrize("version", ["2.6.0", "2.9.1+cpu", "2.10.0a0+b558c98"])
def test_an_older_torch_opens_no_pickle_and_downloads_none(checkpoint, hub, tmp_path, monkeypatch, version):
    as_pickles(checkpoint)
    hub.repositories["owner/toy"] = checkpoint
    monkeypatch.setattr(torch, "__version__", version)
    monkeypatch.setattr(torch, "load", lambda *_, **__: pytest.fail("a pickle was opened"))
    for source in (checkpoint, "owner/toy"):
        line = refusal("convert", source, "--out", tmp_path / "out", "--yes")
        assert "torch>=2.10" in line
        assert "safetensors" in line
    assert not [name for name in hub.downloads if name.endswith(".bin")]
    with pytest.raises(EdgeHeronError, match=r"torch>=2\.10"):
        Checkpoint(checkpoint, ["pytorch_model-1.bin"])


def test_safetensors_load_under_any_torch_and_pickles_from_2_10(checkpoint, monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.6.0")
    assert Checkpoint(checkpoint, [path.name for path in checkpoint.glob("*.safetensors")]).shapes
    as_pickles(checkpoint)
    monkeypatch.setattr(torch, "__version__", "2.10.0+cpu")
    assert Checkpoint(checkpoint, ["pytorch_model-1.bin"]).shapes
