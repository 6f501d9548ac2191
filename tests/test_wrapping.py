"""Japanese lines, broken as they are set in print."""

from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from edge_heron_tui.widgets.text import wrap

WORDS = st.sampled_from(["猫", "です。", "は、", "「犬」", "か？", "（例）。", "abc", " word ", "12"])


@given(st.lists(WORDS, min_size=1).map("".join), st.integers(10, 40))
def test_no_line_begins_with_a_closing_mark_or_ends_with_an_opening_one(text, width):
    for line in filter(None, wrap(text.strip(), width)):
        assert line[0] not in "。、？」）"
        assert line[-1] not in "「（"


@given(
    st.text(st.characters(exclude_categories=("C", "Z", "M")) | st.sampled_from(" \n。「")),
    st.integers(2, 40),
)
def test_every_character_is_kept_in_order_and_every_line_fits(text, width):
    lines = wrap(text, width)
    assert "".join("".join(lines).split()) == "".join(text.split())
    assert max(map(cell_len, lines)) <= width


def test_a_full_stop_takes_its_neighbour_along_and_english_breaks_between_words():
    assert wrap("これは猫です。", 12) == ["これは猫で", "す。"]
    assert wrap("a small cat", 9) == ["a small", "cat"]
