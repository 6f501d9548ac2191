import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_heron.judge.marks import read_marks
from edge_heron.records.judges import Marks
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
    "{}点 {}点",
    "{}点、{}点",
    "{}点{}点",
    "評価：{}点／{}点",
    "アシスタント1は{}点、アシスタント2は{}点です。",
    "アシスタント1の評価: {}点\nアシスタント2の評価: {}点",
    '{{"assistant_1": {}, "assistant_2": {}, "assistant_1_reason": "3 birds"}}',
    '```json\n{{\n  "Assistant 1": {{"score": {}, "why": "x"}},\n  "Assistant 2": {{"score": "{}"}}\n}}\n```',
    'Here it is: {{"scores": [{}, {}], "box": [1, 2]}}',
    '{{"scores": {{"assistant1_score": {}, "assistant2_score": {}}}}}',
    '{{"score": "{} {}"}}',
    '[{{"assistant": 1, "score": {}}}, {{"assistant": "Assistant 2", "score": {}}}]',
    "<think>\nAssistant 1: 1.25\nAssistant 2: 1.25\n</think>\n{} {}",
    "1.25 1.25\n</think>\n{} {}",
]
marks = st.one_of(st.integers(0, 10), st.integers(0, 100).map(lambda tenths: tenths / 10))


@pytest.mark.slow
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
        "The box is at\nOutput: (7, 4)\nI would give Assistant 1 a 9 and Assistant 2 a 3.",
        "Assistant 1 earns 8, while the other only says:\n10 10",
        "<think>\nAssistant 1: 8\nAssistant 2: 7",
        '{"assistant_1": 8}',
        '{"assistant_1": 8, "assistant_2": 70}',
        '{"assistant_1": 8, "assistant_2": true}',
        '{"assistant_1": 8, "assistant_2": NaN}',
        '{"assistant_1": 8, "assistant_2": 7, "assistant_2": 6}',
        '{"accuracy": {"assistant_1": 8, "assistant_2": 7}}',
        '{"accuracy": {"assistant_1": 8, "assistant_2": 7}, "det',
        '{"scores": [8, 7, 6]}',
        '{"point": [3, 4]}',
    ],
)
def test_what_is_ambiguous_is_never_guessed(reply):
    assert read_marks(reply) is None


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS[:-2])
@given(
    first=marks, second=marks, before=st.sampled_from(["", "The second only says:\n", "It ends </think>\n"])
)
def test_marks_that_an_answer_gives_itself_are_never_read(form, first, second, before):
    answer = form.format(first, second)
    assert read_marks(before + answer, ["正解", answer]) is None
    assert read_marks(f"9.25 1.25\nIt says\n</think>{answer}", [f"</think>{answer}"]) == Marks(9.25, 1.25)


def test_numbers_in_an_answer_do_not_hide_real_marks():
    assert read_marks("8 9\n理由", ["6 7 8 9 10 と、18 9、8, 9, 10"]) == Marks(8, 9)
    assert read_marks("10 10\nis all that it says.\nAssistant 1: 8\nAssistant 2: 1", ["10 10"]) == Marks(8, 1)


@pytest.mark.parametrize(
    ("reply", "found"),
    [
        ("Assistant 1: 8\nAssistant 2: 7\nThe fir", Marks(8, 7)),
        ("Hmm.</think>So.\nAssistant 1: 8\nAssistant 2: 7\nThe fir", Marks(8, 7)),
        ("A guess.\nAssistant 1: 8\nAssistant 2: 7\nBut wa", None),
        ("A guess:\nAssistant 1: 8\nAssistant 2: 7\nBut wa", None),
        ("Assistant 1: 8\nAssistant 2: 1", None),
    ],
)
def test_a_reply_that_is_cut_off_counts_only_where_it_cannot_be_a_thought(reply, found):
    assert read_marks(reply, cut_off=True) == found


@given(st.text('0123456789 .,/*\n:-()Assistant{}[]"点') | st.text())
def test_any_text_gives_marks_on_the_scale_or_none(reply):
    found = read_marks(reply)
    assert found is None or (0 <= found.reference <= 10 and 0 <= found.answer <= 10)


def test_real_gpt4_reviews_read_as_upstream_read_them():
    paths = [*shared("reviews").glob("*_reviews.json"), shared("llava-bench-ja/sample_reviews.json")]
    rows = [row for path in paths for row in read_rows(path)]
    assert len(rows) == 399
    assert [read_marks(row["content"]) for row in rows] == [Marks(*row["tuple"]) for row in rows]
