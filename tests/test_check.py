"""Each fault that is put into a conversion on purpose fails the check, at the stage that it belongs to."""

import json
import shutil

import pytest
from PIL import ImageOps

from edge_heron.runtime.resizing import image_rules
from edge_heron_convert.gguf_models import family as llama_cpp_family
from edge_heron_convert.merging import MergedCheckpoint
from tests.support import toy_families
from tests.support.cli import refusal

pytestmark = pytest.mark.slow


@pytest.fixture
def failure(tmp_path):
    def convert(source):
        out = tmp_path / "bundles" / "out"
        line = refusal("convert", source, "--out", out, "--no-check")
        assert list(out.parent.glob("*")) == []
        return line

    return convert


def after_staging(monkeypatch, edit):
    stage = llama_cpp_family.stage

    def stage_wrongly(source, checkpoint, model, processor, folder, on_event):
        stage(source, checkpoint, model, processor, folder, on_event)
        edit(folder)

    monkeypatch.setattr(llama_cpp_family, "stage", stage_wrongly)


def test_black_bars(toy_of, monkeypatch, failure):
    monkeypatch.setattr(
        image_rules._Square, "views", lambda _, image, sizes, __: [ImageOps.pad(image, sizes[0])]
    )
    assert "at the encoder stage" in failure(toy_of("gemma-3"))


def test_mtmds_own_token_count(toy_of, monkeypatch, failure):
    monkeypatch.setattr(image_rules._TokenBudget, "sizes", image_rules.Resizing.sizes)
    monkeypatch.setattr(image_rules._TokenBudget, "mtmd_tokens", (-1, -1))
    assert "at the image size stage" in failure(toy_of("gemma-4"))


def test_a_wrong_turn_token(toy_of, monkeypatch, failure):
    def edit(folder):
        path = folder / "chat_template.jinja"
        path.write_text(path.read_text().replace("<end_of_turn>", "<eos>"))

    after_staging(monkeypatch, edit)
    assert "at the prompt stage" in failure(toy_of("gemma-3"))


def test_a_wrong_number_in_the_decoder(toy_of, monkeypatch, failure):
    def edit(folder):
        config = json.loads((folder / "config.json").read_text())
        config["text_config"]["rope_parameters"]["sliding_attention"]["rope_theta"] = 1e6
        (folder / "config.json").write_text(json.dumps(config))

    after_staging(monkeypatch, edit)
    assert "at the decoder stage" in failure(toy_of("gemma-3"))


def test_a_dropped_adapter_tensor(toy_of, monkeypatch, failure, tmp_path):
    adapter = toy_families.write_adapter(tmp_path / "a", toy_of("gemma-3"), target_modules="all-linear")
    merge = MergedCheckpoint.__init__

    def drop_one(self, *arguments):
        merge(self, *arguments)
        self._updates.popitem()

    monkeypatch.setattr(MergedCheckpoint, "__init__", drop_one)
    assert "at the adapter stage" in failure(adapter)


@pytest.mark.parametrize("alpha", [6, 0.1], ids=["a large update", "one within the encoder's limit"])
def test_the_bases_mmproj(alpha, toy_of, converted, monkeypatch, failure, tmp_path):
    base = toy_of("gemma-3")
    adapter = toy_families.write_adapter(tmp_path / "a", base, target_modules="all-linear", lora_alpha=alpha)
    mmproj = converted(base, "f16", "fp16") / "mmproj.gguf"
    monkeypatch.setattr(
        llama_cpp_family.LlamaCppFamily,
        "write_encoder",
        lambda _, __, folder, *___: shutil.copy(mmproj, folder),
    )
    assert "at the encoder stage" in failure(adapter)
