"""The x86 kernels, against llama.cpp's own and against exact arithmetic."""

import ctypes
from contextlib import closing
from pathlib import Path

import gguf
import llama_cpp
import numpy as np
import pytest

from edge_heron.device.hardware import Hardware
from edge_heron.runtime.llama import kernels
from edge_heron.runtime.llama.decoder import Decoder, Mode, TokenInput
from edge_heron.runtime.llama.native import GgmlInitParams, ggml
from edge_heron_models.bundle import open_bundle
from tests.support.cli import export, invoke
from tests.support.data import FORMAT_1

POINTER, SIZE, COUNT = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int64
KINDS = [gguf.GGMLQuantizationType[name] for name in (*kernels.K_QUANTS, "Q8_0")]


@pytest.fixture(autouse=True)
def available():
    if obstacle := kernels.why_unavailable():
        assert "compiler failed" not in obstacle
        pytest.skip(obstacle)


@pytest.fixture(params=[*kernels.VARIANTS, "emulated avx512-vnni", "emulated avx-vnni"])
def variant(request, monkeypatch):
    """What the processor lacks is emulated with SIMDe, and so is all of it once more."""
    name = request.param.removeprefix("emulated ")
    if name != request.param or not kernels._processor_flags().issuperset(kernels.VARIANTS[name][0]):
        if not Path("/usr/include/simde").exists():
            pytest.skip("libsimde-dev is not installed")
        flags = [flag for flag in kernels.VARIANTS[name][1] if flag.startswith("-D")]
        monkeypatch.setitem(kernels.VARIANTS, name := f"emulated {name}", ((), (*flags, "-DEMULATED", "-O0")))
    monkeypatch.setenv("EDGE_HERON_KERNELS", name)
    assert (kernels.why_unavailable(), kernels.name()) == (None, name)
    return name


def call(name, *arguments):
    function = ctypes.CDLL(ggml()._name)[name]
    function.restype = POINTER
    return POINTER(function(*arguments))


def multiply(kind, weights, tokens, ours, threads=2):
    """`weights` are raw blocks, a row each; `tokens` is [tokens, width]."""
    context = call("ggml_init", GgmlInitParams(64 << 20, None, False))
    tensors = []
    for data, code in ((weights, int(kind)), (tokens, 0)):
        tensors.append(call("ggml_new_tensor_2d", context, code, COUNT(tokens.shape[1]), COUNT(len(data))))
        ctypes.memmove(call("ggml_get_data", tensors[-1]), data.ctypes.data, data.nbytes)
    node, graph = call("ggml_mul_mat", context, *tensors), call("ggml_new_graph", context)
    call("ggml_build_forward_expand", graph, node)
    with closing(kernels.Kernels()) as own:
        if ours:
            own.callback(node.value, True, own.state)
        taken = ggml().ggml_op_desc(node) != b"MUL_MAT"
        call("ggml_graph_compute_with_ctx", context, graph, threads)
    result = np.empty((len(tokens), len(weights)), np.float32)
    ctypes.memmove(result.ctypes.data, call("ggml_get_data", node), result.nbytes)
    call("ggml_free", context)
    panel = 32 if "avx512" in kernels.name() else 16
    assert taken == (ours and len(weights) % panel == 0 and kind.name in kernels.tensor_types())
    return result


def random_weights(kind, rows, width, fill=None):
    chance, (block, size) = np.random.default_rng(rows), gguf.GGML_QUANT_SIZES[kind]
    raw = chance.integers(0, 256, (rows, width // block, size), np.uint8)
    if fill is not None:
        raw[:] = fill
    start, count = {"Q6_K": (size - 2, 1), "Q8_0": (0, 1)}.get(kind.name, (0, 2))
    scales = chance.uniform(-1e-3, 1e-3, (*raw.shape[:2], count)).astype(np.float16)
    raw[..., start : start + 2 * count] = scales.view(np.uint8)
    return raw.reshape(rows, -1)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
@pytest.mark.parametrize(
    ("rows", "blocks", "count", "threads"), [(32, 1, 1, 1), (160, 3, 7, 2), (96, 43, 130, 5), (24, 2, 3, 2)]
)
def test_products_are_llama_cpps_up_to_the_order_of_float_sums(variant, kind, rows, blocks, count, threads):
    width = 256 * blocks + 64 * (kind.name == "Q8_0" and blocks == 3)
    weights = random_weights(kind, rows, width)
    tokens = np.random.default_rng(1).standard_normal((count, width), np.float32)
    tokens[0, :256] *= count == 1  # a block of zeros
    ours, theirs = (multiply(kind, weights, tokens, own, threads) for own in (True, False))
    np.testing.assert_allclose(ours, theirs, atol=2e-5 * np.abs(theirs).max())


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_the_largest_weights_and_activations_do_not_overflow(variant, kind):
    weights = random_weights(kind, 32, 512, fill=127 if kind.name == "Q8_0" else 255)
    tokens = np.float32([[127], [-127]]).repeat(512, 1)
    exact = tokens.astype(np.float64) @ gguf.dequantize(weights, kind).T
    np.testing.assert_allclose(multiply(kind, weights, tokens, True), exact, atol=1e-5 * np.abs(exact).max())


def test_a_tokens_result_depends_on_neither_its_batch_nor_the_threads(variant):
    weights, tokens = (
        random_weights(KINDS[0], 64, 1024),
        np.random.default_rng(2).standard_normal((7, 1024), np.float32),
    )
    alone = [multiply(KINDS[0], weights, tokens[i : i + 1], True, threads=1)[0] for i in range(7)]
    assert np.array_equal(multiply(KINDS[0], weights, tokens, True, threads=3), alone)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_value_that_is_not_finite_is_not_hidden(variant, bad):
    tokens = np.ones((1, 256), np.float32)
    tokens[0, 3] = bad
    assert not np.isfinite(multiply(KINDS[0], random_weights(KINDS[0], 32, 256), tokens, True)).any()


@pytest.mark.parametrize("kind", KINDS[:3], ids=lambda kind: kind.name)
def test_every_variant_gives_the_same_bits(variant, kind, monkeypatch):
    weights, tokens = (
        random_weights(kind, 64, 768),
        np.random.default_rng(3).standard_normal((7, 768), np.float32),
    )
    ours = multiply(kind, weights, tokens, True)
    monkeypatch.setenv("EDGE_HERON_KERNELS", "avx2")
    assert np.array_equal(ours, multiply(kind, weights, tokens, True))


def logits_of(bundle, xpos, **options):
    with closing(Decoder(bundle / "decoder.gguf", xpos, Hardware(), **options)) as decoder:
        list(decoder.prefill([list(range(4, 304))], 8))
        decoder.fork(0)
        return np.stack(decoder.read([TokenInput(5 + n, 300 + n, 0, True) for n in range(8)]))


def test_format_1_keeps_its_xpos_beside_our_products(variant, monkeypatch):
    bundle = FORMAT_1.with_name("q8_0")
    xpos = open_bundle(bundle).manifest.model.xpos
    taken = []
    take = kernels.Kernels.take
    monkeypatch.setattr(kernels.Kernels, "take", lambda self, node: taken.append(node) or take(self, node))
    ours = logits_of(bundle, xpos)
    assert bool(taken) == ("Q8_0" in kernels.tensor_types())
    expected = logits_of(bundle, xpos, mode=Mode(own_kernels=False))
    without = logits_of(bundle, None)
    assert np.abs(ours - expected).mean() < np.abs(without - expected).mean() / 5


def test_a_run_records_its_kernels_and_needs_no_compiler(toy_bundle, bench, tmp_path, monkeypatch):
    run = ("run", "--model", toy_bundle, "--bench", bench, "--limit", 1, "--max-new-tokens", 1, "--name", "a")
    invoke(*run)
    best = kernels.name()
    monkeypatch.setattr(kernels, "_load", kernels._load.__wrapped__)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("CC", str(tmp_path / "no-such-compiler"))
    invoke(*run, "--db", tmp_path / "plain.db")
    used = [
        export("a", *db)[0]["metadata"]["backend"]["kernels"] for db in ((), ("--db", tmp_path / "plain.db"))
    ]
    assert used == [best, "llama.cpp"]
    assert "cannot be built" in invoke("doctor").stdout


def test_a_build_with_amx_repacks_no_weights_and_keeps_our_kernels(toy_bundle, monkeypatch):
    """Repacking is the only way into llama.cpp's AMX code. Here, only its list of features is made up."""
    logs, best = [], kernels.name()
    monkeypatch.setattr(
        "edge_heron.runtime.llama.decoder.backend_in_log", lambda log: logs.append(log) or "CPU"
    )
    monkeypatch.setattr(kernels, "_load", kernels._load.__wrapped__)

    def load(**options):
        with closing(Decoder(toy_bundle / "decoder.gguf", None, Hardware("cpu"), **options)) as decoder:
            return decoder.kernels, "REPACK model buffer" in logs[-1] or "AMX model buffer" in logs[-1]

    features = llama_cpp.llama_print_system_info().replace(b" AMX_INT8 = 1 |", b"")
    monkeypatch.setattr(llama_cpp, "llama_print_system_info", lambda: features)
    assert load(mode=Mode(own_kernels=False)) == ("llama.cpp", True)
    features += b"AMX_INT8 = 1 | "
    assert load(mode=Mode(own_kernels=False)) == ("llama.cpp", False)
    assert load() == (best, False)
