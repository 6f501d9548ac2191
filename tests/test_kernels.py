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
KINDS = [gguf.GGMLQuantizationType[name] for name in kernels.tensor_types()]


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
    assert taken == (ours and len(weights) >= panel)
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
    ("rows", "blocks", "count", "threads"),
    [(32, 1, 1, 1), (160, 3, 7, 2), (96, 43, 130, 5), (24, 2, 3, 2), (1131, 1, 541, 1)],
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


@pytest.mark.parametrize("last", [-63, -64, -65])
def test_q6_k_is_exact_on_both_sides_of_what_16_bits_hold(variant, last):
    """All weights are -32, so the first 16 products come to 32,736, to 32,768 or to 32,800."""
    weights = random_weights(KINDS[2], 32, 256, fill=0)
    weights[:, 192:208] = np.random.default_rng(5).integers(0, 256, (32, 16))  # the signed scales
    tokens = np.zeros((7, 256), np.float32)
    tokens[:, :16] = [-64] * 15 + [last]
    tokens[:, -1] = 127  # so that rounding changes nothing
    exact = tokens.astype(np.float64) @ gguf.dequantize(weights, KINDS[2]).T
    found = multiply(KINDS[2], weights, tokens, True)
    np.testing.assert_allclose(found, exact, atol=1e-5 * np.abs(exact).max())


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


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_every_variant_gives_the_same_bits(variant, kind, monkeypatch):
    weights, tokens = (
        random_weights(kind, 64, 768),
        np.random.default_rng(3).standard_normal((7, 768), np.float32),
    )
    ours = multiply(kind, weights, tokens, True)
    monkeypatch.setenv("EDGE_HERON_KERNELS", "avx2")
    assert np.array_equal(ours, multiply(kind, weights, tokens, True))


def tensor(context, data, kind=None, width=None):
    """ggml counts dimensions from the innermost."""
    code = int(kind) if kind else {"float32": 0, "float16": 1}[data.dtype.name]
    sizes = [width or data.shape[-1], *data.shape[-2::-1]]
    made = call(f"ggml_new_tensor_{data.ndim}d", context, code, *map(COUNT, sizes))
    ctypes.memmove(call("ggml_get_data", made), data.ctypes.data, data.nbytes)
    return made


def compute(context, node, shape, threads=2):
    """Returns the node's result with our kernels, and the operations that ran."""
    graph = call("ggml_new_graph", context)
    call("ggml_build_forward_expand", graph, node)
    nodes = [call("ggml_graph_node", graph, n) for n in range(call("ggml_graph_n_nodes", graph).value)]
    with closing(kernels.Kernels()) as own:
        for each in nodes:
            own.callback(each.value, True, own.state)
        call("ggml_graph_compute_with_ctx", context, graph, threads)
    result = np.empty(shape, np.float32)
    ctypes.memmove(result.ctypes.data, call("ggml_get_data", node), result.nbytes)
    operations = [ggml().ggml_op_desc(each).decode() for each in nodes]
    call("ggml_free", context)
    return result, [name for name in operations if name != "NONE"]


@pytest.mark.parametrize("in_place", [True, False])
def test_a_bias_a_residual_and_a_gelu_are_fused_only_where_the_product_is_overwritten(variant, in_place):
    chance = np.random.default_rng(4)
    weights = random_weights(KINDS[3], 64, 256)
    tokens = chance.standard_normal((19, 256), np.float32)
    bias = chance.standard_normal(64, np.float32)
    residual = 20 * chance.standard_normal((19, 64), np.float32) ** 3
    context = call("ggml_init", GgmlInitParams(8 << 20, None, False))
    node = call("ggml_mul_mat", context, tensor(context, weights, KINDS[3], 256), tensor(context, tokens))
    ending = "_inplace" if in_place else ""
    for addend in (bias, residual):
        node = call("ggml_add" + ending, context, node, tensor(context, addend))
    node = call("ggml_gelu" + ending, context, node)
    node = call("ggml_add" + ending, context, node, tensor(context, bias))
    found, operations = compute(context, node, residual.shape)
    x = multiply(KINDS[3], weights, tokens, False).astype(np.float64) + bias + residual
    expected = x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) + bias
    assert operations == ["MAP_CUSTOM2", *([] if in_place else ["ADD", "ADD", "GELU"]), "ADD"]
    # llama.cpp's GELU is a table of halves.
    np.testing.assert_allclose(found, expected, atol=1e-4 if in_place else 1e-2, rtol=1e-5)


@pytest.mark.parametrize("kind", ["F16", "BF16"])
@pytest.mark.parametrize(("rows", "width", "count"), [(64, 8, 128), (200, 328, 197)])
def test_products_of_halves_are_as_exact_as_rounding_the_tokens_to_halves(variant, kind, rows, width, count):
    chance = np.random.default_rng(6)
    kind = gguf.GGMLQuantizationType[kind]
    weights = gguf.quantize(chance.standard_normal((rows, width), np.float32), kind)
    tokens = chance.standard_normal((count, width), np.float32)
    tokens[::3, 5] *= 300  # as in a vision transformer
    tokens[1] = gguf.dequantize(weights, kind)[0]  # the largest product that there can be
    bias = chance.standard_normal(rows, np.float32)
    context = call("ggml_init", GgmlInitParams(8 << 20, None, False))
    node = call("ggml_mul_mat", context, tensor(context, weights, kind, width), tensor(context, tokens))
    node = call("ggml_add_inplace", context, node, tensor(context, bias))
    found, operations = compute(context, node, (count, rows))
    exact, rounded = (
        each.astype(np.float64) @ gguf.dequantize(weights, kind).T + bias
        for each in (tokens, tokens.astype(np.float16))
    )
    assert operations == ["MAP_CUSTOM2"]
    sizes = np.linalg.norm(exact, axis=1, keepdims=True)
    assert np.linalg.norm((found - exact) / sizes) < np.linalg.norm((rounded - exact) / sizes)


def attend(q, k, v, mask, threads=2, soft_cap=0.0):
    """Each is [heads, tokens, size], and the mask [queries, keys]. The result is [queries, heads, size]."""
    context = call("ggml_init", GgmlInitParams(64 << 20, None, False))
    sources = [None if each is None else tensor(context, each) for each in (q, k, v, mask)]
    settings = map(ctypes.c_float, (q.shape[2] ** -0.5, 0, soft_cap))
    node = call("ggml_flash_attn_ext", context, *sources, *settings)
    result, operations = compute(context, node, (q.shape[1], len(q), v.shape[2]), threads)
    assert operations == ["FLASH_ATTN_EXT" if soft_cap else "MAP_CUSTOM2"]
    return result


def exact_attention(q, k, v, mask):
    k, v = (each.astype(np.float64).repeat(len(q) // len(k), 0) for each in (k, v))
    scores = q @ k.transpose(0, 2, 1) / np.sqrt(q.shape[2]) + (0 if mask is None else mask)
    weights = np.exp(scores - scores.max(2, keepdims=True))
    return (weights / weights.sum(2, keepdims=True) @ v).transpose(1, 0, 2)


def attention_inputs(queries, keys, heads=2, key_heads=1, size=64, value_size=None):
    chance = np.random.default_rng(queries)
    q = 2 * chance.standard_normal((heads, queries, size), np.float32)
    k = chance.standard_normal((key_heads, keys, size)).astype(np.float16)
    v = chance.standard_normal((key_heads, keys, value_size or size)).astype(np.float16)
    return q, k, v


def causal_mask(queries, keys, used):
    """The queries are the last of the `used` cells."""
    is_visible = np.arange(keys) <= np.arange(used - queries, used)[:, None]
    return np.where(is_visible, 0, -np.inf).astype(np.float16)


@pytest.mark.parametrize("masking", ["none", "causal", "window", "graded"])
@pytest.mark.parametrize(
    "shape", [(1, 40), (5, 300, 6, 2, 128), (16, 16, 1, 1, 8), (70, 301, 3, 1, 72), (131, 256, 2, 2, 80, 32)]
)
def test_attention_is_exact_to_about_a_halfs_precision(variant, shape, masking):
    q, k, v = attention_inputs(*shape)
    queries, keys = shape[:2]
    mask = None if masking == "none" else causal_mask(queries, keys, keys)
    if masking == "window":
        mask[np.isfinite(causal_mask(queries, keys, keys - 9))] = -np.inf
    if masking == "graded":
        mask -= np.float16(np.arange(keys) % 7)
    np.testing.assert_allclose(attend(q, k, v, mask), exact_attention(q, k, v, mask), atol=2e-3)


@pytest.mark.parametrize("queries", [2, 40])
def test_attention_bears_huge_channels_a_sink_and_equal_vectors(variant, queries):
    q, k, v = attention_inputs(queries, 256)
    k[..., 3] += 60  # as a key's bias does
    v[..., 5] *= 1000
    k[0, 0] = q[0, 0]  # the first query gives nearly all its weight to this key
    q[1] = 0  # this head weighs all keys alike, which with equal values is the largest sum
    v[..., 6] = 60000
    found, expected = attend(q, k, v, None), exact_attention(q, k, v, None)
    assert (np.abs(found - expected) <= 2e-3 * np.abs(v).max(1)).all()


@pytest.mark.parametrize("queries", [3, 50])
def test_attention_depends_on_neither_unused_cells_nor_the_threads(variant, queries):
    q, k, v = attention_inputs(queries, 384, 4, 2)
    mask = causal_mask(queries, 384, 200)
    mask[:, 20:25] = -np.inf
    expected = attend(q, k, v, mask, threads=1)
    for each in (k, v):
        each[:, 20:25] = 6e4
        each[:, 200:] = np.nan
    assert np.array_equal(attend(q, k, v, mask, threads=3), expected)


@pytest.mark.parametrize("queries", [1, 20])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("where", range(3))
def test_attention_does_not_hide_a_value_that_is_not_finite(variant, queries, bad, where):
    q, k, v = inputs = attention_inputs(queries, 40)
    q[..., 3] = k[..., 3] = 1  # so that an infinite score is never -infinity, which has no weight
    inputs[where][0, 0, 3] = bad
    assert not np.isfinite(attend(q, k, v, None)[0, 0]).all()


def test_attention_with_a_soft_cap_is_left_to_llama_cpp():
    q, k, v = attention_inputs(20, 40)
    assert np.abs(attend(q, k, v, None, soft_cap=1) - exact_attention(q, k, v, None)).max() > 0.1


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
    assert taken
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
