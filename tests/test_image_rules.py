"""The sizes that edge-heron gives an image, against transformers' own functions."""

from hypothesis import given
from hypothesis import strategies as st
from transformers.models.gemma4.image_processing_pil_gemma4 import get_aspect_ratio_preserving_size
from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import smart_resize

from edge_heron.runtime.resizing.image_rules import _PixelRange, _TokenBudget

SIDES = st.integers(40, 7000) | st.integers(3, 400).map(lambda n: 16 * n)
ANY_SIDES = st.integers(1, 7000)


@given(SIDES, SIDES, st.sampled_from([28, 32]), st.integers(1, 64), st.integers(64, 16_384))
def test_qwens(width, height, step, least, most):
    areas = least * step**2, most * step**2
    (ours,) = _PixelRange(step, *areas).sizes((width, height), None, len)
    assert ours[::-1] == smart_resize(height, width, step, *areas)


@given(ANY_SIDES, ANY_SIDES, st.sampled_from([70, 140, 280, 560, 1120]))
def test_gemma_4s(width, height, tokens):
    (ours,) = _TokenBudget(48, 0, tokens * 48**2).sizes((width, height), None, len)
    assert ours[::-1] == get_aspect_ratio_preserving_size(height, width, 16, 9 * tokens, 3)


@given(ANY_SIDES, ANY_SIDES, st.integers(1, 3000))
def test_a_limit_is_kept_and_never_adds_tokens(width, height, limit):
    for rule in (_PixelRange(32, 64 * 32**2, 1024 * 32**2), _TokenBudget(32, 0, 280 * 32**2)):
        own, limited = (
            w * h // 32**2 for each in (None, limit) for w, h in rule.sizes((width, height), each, len)
        )
        assert limited == own if own <= limit else 1 <= limited <= limit
