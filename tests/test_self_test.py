"""A model proves itself on the device, and a backend that computes something else is never used."""

import hashlib
import json
import shutil
from types import SimpleNamespace

import pytest

from edge_heron.runtime import probe
from edge_heron.runtime.llama import graph, kernels
from edge_heron.runtime.llama.decoder import Decoder
from edge_heron.runtime.llama.graph import GraphEdits
from edge_heron.runtime.self_test import SelfTest
from edge_heron.runtime.vision.encoder import Encoder
from edge_heron.runtime.vision.mtmd import Projector
from edge_heron.runtime.weights import Weights
from edge_heron_models.bundle import open_bundle
from tests.support.cli import export, invoke, refusal
from tests.support.data import FORMAT_1
from tests.support.toy_gguf import KINDS, write_pair

SHORT = ("--limit", 1, "--max-new-tokens", 4)
EDITS = [("_keep_norm", b"norm-")]
EDITS += [("_read_norm", stem) for stem in (b"Qcur-", b"Kcur-", b"Vcur-")]
EDITS += [("_scale", stem) for stem in (b"Qcur-", b"Kcur-")]


def trials(bundle, status=0):
    found = json.loads(invoke("doctor", "--model", bundle, "--json", status=status).stdout)["self_test"]
    return [(trial["part"], trial["passed"]) for trial in found]


def ignore_edit(monkeypatch, method, stem, unless_stepwise=False):
    """As a back end would that took no notice of it: the edit is counted, and has no effect."""
    real = getattr(GraphEdits, method)

    def edit(self, node, name):
        before = bytes(node)
        real(self, node, name)
        if name == stem and not (unless_stepwise and self._stepwise):
            memoryview(node).cast("B")[:] = before

    monkeypatch.setattr(GraphEdits, method, edit)


@pytest.mark.slow
@pytest.mark.parametrize("quant", ["f16", "q4_k_m"])
@pytest.mark.parametrize(("method", "stem"), EDITS)
def test_dropping_any_one_edit_fails_the_self_test(mini, monkeypatch, quant, method, stem):
    assert trials(mini(quant)) == [("encoder", True), ("decoder", True)]
    ignore_edit(monkeypatch, method, stem)
    assert set(trials(mini(quant), status=1)) == {("encoder", True), ("decoder", False)}


def test_a_run_refuses_where_no_way_is_right_and_caches_nothing(toy_bundle, bench, monkeypatch):
    ignore_edit(monkeypatch, "_scale", b"Kcur-")
    assert "would answer wrongly on this device" in refusal(
        "run", "--model", toy_bundle, "--bench", bench, "--name", "a"
    )
    assert "0 answers" in invoke("list", "runs").stdout


def test_a_run_falls_back_to_a_slower_way_that_is_right_and_says_so_each_time(
    toy_bundle, bench, monkeypatch, tmp_path
):
    run = ("run", "--model", toy_bundle, "--bench", bench, "--name", "a", *SHORT)
    monkeypatch.setenv("EDGE_HERON_KERNELS", "0")
    invoke(*run)
    monkeypatch.setenv("EDGE_HERON_HOME", str(tmp_path / "another device"))
    ignore_edit(monkeypatch, "_read_norm", b"Vcur-", unless_stepwise=True)
    for name in ("first.db", "second.db"):
        assert "It runs on the CPU, node by node instead" in invoke(*run, "--db", tmp_path / name).stderr
    expected = export("a", "--db", tmp_path / "home/cache.db")[0]["metadata"]["token_ids"]
    assert export("a", "--db", tmp_path / "second.db")[0]["metadata"]["token_ids"] == expected
    assert "takes the fastest backend that passed" in refusal("doctor", "--model", toy_bundle)


def test_it_is_replayed_once_for_each_build_and_always_by_doctor(toy_bundle, bench, monkeypatch):
    replays, real = [], probe._logits
    monkeypatch.setattr(probe, "_logits", lambda *given: replays.append(1) or real(*given))
    ask = ("ask", bench / "images/0.png", "何？", "--model", toy_bundle, "--max-new-tokens", 1)
    assert (invoke(*ask).stdout, len(replays)) == (invoke(*ask).stdout, 1)
    trials(toy_bundle)
    monkeypatch.setattr("edge_heron.runtime.self_test._files", lambda folder: [("rebuilt", 1, 1)])
    invoke(*ask)
    assert len(replays) == 3


def test_an_encoder_that_is_wrong_here_is_refused(toy_bundle, bench, monkeypatch):
    real = Encoder.encode
    monkeypatch.setattr(Encoder, "encode", lambda self, tile: real(self, tile) * 1.05)
    assert "The encoder on CPU failed: 5.0% off" in refusal("run", "--model", toy_bundle, "--bench", bench)


def test_an_edit_that_finds_no_node_is_an_error_in_every_decode(toy_bundle, bench, monkeypatch):
    ask = ("ask", bench / "images/0.png", "何？", "--model", toy_bundle, "--max-new-tokens", 1)
    invoke(*ask)
    monkeypatch.setattr(graph, "_VALUE", b"other")
    assert "made 10 of 12 edits" in refusal(*ask)


def test_a_bundle_of_format_1_is_held_to_the_cpu():
    assert trials(FORMAT_1) == [("encoder", True), ("decoder", True)]


@pytest.mark.parametrize("kind", KINDS)
def test_a_gguf_model_is_held_to_the_cpu_with_or_without_its_mmproj(kind, tmp_path):
    model = write_pair(tmp_path / "pair", kind)
    assert trials(model) == [("decoder", True), ("encoder", True)]
    model.with_name("mmproj-toy-f16.gguf").unlink()
    assert trials(model) == [("decoder", True)]


def test_a_backend_that_computes_a_gguf_model_wrongly_is_never_used(tmp_path, bench, monkeypatch):
    """As one would that lost each sequence's prefix. The reference, which has an observer, is spared."""
    model, fork = write_pair(tmp_path / "pair"), Decoder.fork
    monkeypatch.setattr(Decoder, "fork", lambda self, sequence: self._callback and fork(self, sequence))
    assert trials(model, status=1) == [("decoder", False)]
    assert "would answer wrongly on this device" in refusal("run", "--model", model, "--bench", bench)


def test_an_mmproj_that_is_wrong_on_the_gpu_runs_on_the_cpu(tmp_path, bench, monkeypatch):
    model = write_pair(tmp_path / "pair")
    ask = ("ask", bench / "images/0.png", "what", "--model", model, "--max-new-tokens", 6)
    expected, load, encode = invoke(*ask).stdout, Projector.__init__, Projector._encode_view

    def opened(self, path, decoder, resizing, on_gpu, *rest, **options):
        load(self, path, decoder, resizing, False, *rest, **options)
        self.gain = 1.2 if on_gpu else 1

    mmproj = SelfTest.mmproj

    def beside_a_gpu_decoder(self, decoder, limit):
        return mmproj(self, SimpleNamespace(model=decoder.model, on_gpu=True), limit)

    monkeypatch.setattr(Projector, "__init__", opened)
    monkeypatch.setattr(Projector, "_encode_view", lambda self, view: encode(self, view) * self.gain)
    monkeypatch.setattr(SelfTest, "mmproj", beside_a_gpu_decoder)
    said = invoke(*ask)
    assert "The encoder on the GPU failed: 20.0% off" in said.stderr
    assert said.stdout == expected


def test_an_encoder_that_our_kernels_compute_wrongly_runs_on_llama_cpps(tmp_path, bench, monkeypatch):
    if obstacle := kernels.why_unavailable():
        pytest.skip(obstacle)
    model = write_pair(tmp_path / "pair")
    encode = Projector._encode_view
    monkeypatch.setattr(
        Projector, "_encode_view", lambda self, view: encode(self, view) * (1.2 if self._kernels else 1)
    )
    said = invoke("ask", bench / "images/0.png", "what", "--model", model, "--max-new-tokens", 1).stderr
    assert f"The encoder on the CPU with {kernels.name()} kernels failed: 20.0% off" in said
    assert "It runs on the CPU instead" in said


def test_the_noise_that_sets_a_gguf_models_limit_reaches_its_logits(tmp_path):
    model = write_pair(tmp_path / "pair")
    assert 0.021 < probe.record_text_probe(Weights.of_gguf([model], None)).logit_limit < 0.1


def test_the_probe_is_checked_like_any_file_and_is_no_part_of_the_cache_key(toy_bundle, tmp_path):
    copy = shutil.copytree(toy_bundle, tmp_path / "copy")
    (copy / "probe.npz").write_bytes(b"")
    assert "probe.npz is truncated" in refusal("doctor", "--model", copy)
    manifest = json.loads((copy / "manifest.json").read_text())
    manifest["files"]["probe.npz"] = {"bytes": 0, "sha256": hashlib.sha256().hexdigest()}
    (copy / "manifest.json").write_text(json.dumps(manifest))
    assert open_bundle(copy).fingerprint == open_bundle(toy_bundle).fingerprint
