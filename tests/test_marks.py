import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_heron.judge.marks import read_marks
from edge_heron.records.verdicts import Marks
from tests.support.data import read_rows, shared

FORMS = [
    "{} {}",
    "{}, {}",
    "{}  {} ",
    "{}\t{}",
    "{}\u3000{}",
    "{}、{}",
    "{}，{}",
    "**{} {}**",
    "**{}** **{}**",
    "\n\n{} {}\r",
    "```text\n{} {}\n```",
    "Scores: {} {}",
    "{}/10 {}/10",
    "Assistant 1: {}\nAssistant 2: {}",
    "Assistant 1: {}, Assistant 2: {}",
    "**Overall**\n- **Assistant 1:** {}/10\n- **Assistant 2:** {}/10",
    "I compared 1 and 2.\nAssistant 1: {} (right)\nAssistant 2: {} (wrong on 3 points)",
    "I worked it out first.\nOutput: ({}, {})",
]
marks = st.one_of(st.integers(0, 10), st.integers(0, 100).map(lambda tenths: tenths / 10))


@pytest.mark.parametrize("form", FORMS)
@given(first=marks, second=marks)
def test_the_forms_that_judges_write_are_read(form, first, second):
    reply = form.format(first, second) + "\nAssistant 1 names 2 birds; Assistant 2 names 3."
    assert read_marks(reply) == Marks(first, second)


def test_full_width_digits_are_read():
    assert read_marks("８　７．５\n理由") == Marks(8, 7.5)


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "nan 7",
        "inf inf",
        "85 70",
        "85 70\nAssistant 1: 8\nAssistant 2: 7",
        "-1 -1",
        "7,5",
        "8",
        "8\n7",
        "8 7 6",
        "8/5 7/5",
        "1*0 7",
        "1e1 7",
        "Assistant 1 and 2 are both good.",
        "Assistant 1: 8",
        "Assistant 1: 2 birds\nAssistant 2: 3 birds",
        "Assistant 1: 8\nAssistant 2: 7\nAssistant 1: 6\nAssistant 2: 7",
        "Assistant 1: 8\nAssistant 2: 7\n(2, 9)",
        "The box is at\n(0.2, 0.9)\nand neither assistant says so.",
    ],
)
def test_what_is_ambiguous_is_never_guessed(reply):
    assert read_marks(reply) is None


@given(st.text("0123456789 .,/*\n:-()Assistant") | st.text())
def test_any_text_gives_marks_on_the_scale_or_none(reply):
    found = read_marks(reply)
    assert found is None or (0 <= found.reference <= 10 and 0 <= found.answer <= 10)


def test_real_gpt4_reviews_read_as_upstream_read_them():
    paths = [*shared("reviews").glob("*_reviews.json"), shared("llava-bench-ja/sample_reviews.json")]
    rows = [row for path in paths for row in read_rows(path)]
    assert len(rows) == 399
    assert [read_marks(row["content"]) for row in rows] == [Marks(*row["tuple"]) for row in rows]
