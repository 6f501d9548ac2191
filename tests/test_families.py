"""The families that llama.cpp converts, from a checkpoint to an application, on toys."""

import json
import shutil
import unicodedata

import gguf
import openai
import pytest
from PIL import Image

from edge_heron.events import ignore
from edge_heron.records.messages import question_about
from edge_heron_convert.as_published import published_processor
from edge_heron_convert.source import open_source
from edge_heron_models.bundle import open_bundle
from tests.support import toy_families
from tests.support.cli import invoke, refusal
from tests.support.data import shared
from tests.support.oracle import mean_kl, open_local
from tests.support.serving import serving, user

pytestmark = pytest.mark.slow
QUESTION = unicodedata.normalize("NFD", "このパンの値段は、ガイドブックのとおりですか？")
SHAPES = ((90, 60), (333, 333), (420, 900), (1400, 300), (1250, 940))


def photos():
    paths = sorted(shared("heron-bench/images").glob("*.jpg"))
    return [Image.open(path).convert("RGB").resize(size) for path, size in zip(paths, SHAPES, strict=False)]


def worst_kl(ours, source, checkpoint):
    processor = published_processor(open_source(checkpoint, ignore), source.config.model_type)
    return max(mean_kl(ours, source, processor, photo, QUESTION) for photo in photos())


def sweep_and_serve(source, bench, out):
    """Returns the f16 bundle."""
    few = ("--max-new-tokens", 4)
    options = ("--bench", bench, "--limit", 2, "--quant", "f16,q8_0", "--out", out, "--json", *few)
    candidates = json.loads(invoke("sweep", source, *options).stdout)["candidates"]
    assert [each["quant"] for each in candidates] == ["f16", "q8_0"]
    assert 0 < candidates[1]["mean_kl"] < 0.05
    picture = bench / "images/0.png"
    asked = json.loads(invoke("ask", picture, QUESTION, "--model", out / "q8_0", "--json", *few).stdout)
    with serving(out / "q8_0", *few) as (url, _):
        client = openai.OpenAI(base_url=url, api_key="none")
        message = user(picture, QUESTION)
        message["content"].reverse()
        reply = client.chat.completions.create(model="toy", messages=[message])
    assert reply.choices[0].message.content == asked["text"]
    return out / "f16"


@pytest.mark.parametrize("family", toy_families.FAMILIES)
def test_each_family_goes_from_checkpoint_to_serve_and_is_its_source(family, toy_of, bench, tmp_path):
    checkpoint = toy_of(family)
    bundle = sweep_and_serve(checkpoint, bench, tmp_path / "out")
    assert set(open_bundle(bundle).manifest.files) == {"decoder.gguf", "mmproj.gguf", "probe.npz"}
    with open_local(bundle) as ours:
        limit = 5e-3 if family == "gemma-4" else 1e-4
        assert worst_kl(ours, toy_families.load(checkpoint), checkpoint) <= limit


def test_an_adapter_of_encoder_and_decoder_goes_from_its_folder_to_serve(toy_of, bench, tmp_path):
    import peft

    base = toy_of("qwen3-vl")
    adapter = toy_families.write_adapter(tmp_path / "tuned", base, target_modules="all-linear")
    bundle = sweep_and_serve(adapter, bench, tmp_path / "out")
    with open_local(bundle) as ours:
        assert worst_kl(ours, peft.PeftModel.from_pretrained(toy_families.load(base), adapter), base) <= 1e-4
        assert worst_kl(ours, toy_families.load(base), base) > 1e-2


@pytest.mark.parametrize("family", ["qwen2.5-vl", "gemma-4-causal"])
def test_other_architectures_and_settings_are_accepted_once_they_pass(family, toy_of, converted):
    with open_local(converted(toy_of(family), "f16", "fp16")) as ours:
        assert worst_kl(ours, toy_families.load(toy_of(family)), toy_of(family)) <= 1e-3


@pytest.fixture
def ready_made(toy_of, converted, tmp_path):
    """The files of a bundle without its manifest, as someone else would publish them."""

    def make(family):
        bundle = converted(toy_of(family), "f16", "fp16")
        shutil.copy(bundle / "mmproj.gguf", tmp_path / "mmproj-toy.gguf")
        return shutil.copy(bundle / "decoder.gguf", tmp_path / "toy-f16.gguf")

    return make


@pytest.mark.parametrize(
    ("family", "published"),
    [
        ("gemma-3", {}),
        ("gemma-4", {"max_soft_tokens": 280}),
        ("qwen3-vl", {"size": {"shortest_edge": 65_536, "longest_edge": 16_777_216}}),
    ],
)
def test_a_ready_made_pair_gets_its_familys_published_rule(family, published, toy_of, ready_made, tmp_path):
    checkpoint = shutil.copytree(toy_of(family), tmp_path / "source")
    path = checkpoint / "preprocessor_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | published))
    with open_local(ready_made(family)) as ours:
        limit = 5e-3 if family == "gemma-4" else 1e-4
        assert worst_kl(ours, toy_families.load(checkpoint), checkpoint) <= limit


def test_verify_passes_a_bundle_and_fails_a_pair_that_lost_the_budget(toy_of, converted, ready_made, bench):
    checkpoint = toy_of("qwen3-vl")
    options = ("--source", checkpoint, "--bench", bench, "--limit", 2, "--max-new-tokens", 4)
    result = json.loads(invoke("verify", converted(checkpoint, "f16", "fp16"), *options, "--json").stdout)
    assert (result["identical_prompts"], result["faults"]) == (2, [])
    assert max(result["encoder"]["mean_kl"], result["decoder"]["mean_kl"], result["mean_kl"]) <= 1e-4
    assert "does not see a 96×64 image as this source does" in refusal(
        "verify", ready_made("qwen3-vl"), *options
    )


@pytest.mark.parametrize("family", ["qwen3-vl", "gemma-4"])
def test_a_limit_only_lowers_an_images_tokens(family, toy_of, converted):
    def counts(limit):
        with open_local(converted(toy_of(family), "f16", "fp16"), max_image_tokens=limit) as model:
            groups = (model.group({0: question_about(Image.new("RGB", size), "?")}) for size in sizes)
            return [model.layout(group).ids.count(-1) for group in groups]

    sizes = [*SHAPES, (3000, 16)]
    own = counts(None)
    assert counts(5000) == own
    for limit in (10, 70):
        for before, after in zip(own, counts(limit), strict=True):
            assert after == before if before <= limit else limit / 2 <= after <= limit


def test_a_limit_that_a_model_cannot_meet_is_refused(toy_of, converted, bench):
    bundle = converted(toy_of("gemma-3"), "f16", "fp16")
    line = refusal("ask", bench / "images/0.png", "?", "--model", bundle, "--max-image-tokens", 100)
    assert "takes at least 256 tokens an image" in line


def test_run_converts_a_checkpoints_folder_once(toy_of, bench):
    options = ("run", "--model", toy_of("gemma-3"), "--bench", bench, "--limit", 1, "--max-new-tokens", 2)
    first, second = invoke(*options).stderr, invoke(*options).stderr
    assert "Check passed" in first
    assert "1 answered" in first
    assert "Check passed" not in second
    assert "runs at q4_k_m" in second


def test_an_int8_mmproj_is_checked_unquantized_first(toy_of, converted):
    bundle = converted(toy_of("gemma-3"), "q8_0", "int8")
    assert gguf.GGMLQuantizationType.Q8_0 in {
        t.tensor_type for t in gguf.GGUFReader(bundle / "mmproj.gguf").tensors
    }
    assert "passed" in invoke("doctor", "--model", bundle).stdout
