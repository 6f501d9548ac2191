"""Signs of trouble that need no reference."""

from collections import Counter

import pytest

from edge_heron.scoring.signs import signs
from tests.support.data import read_rows, shared

JAPANESE = "この標識には何が描かれていますか？\n簡潔に答えてください。"
ENGLISH = "Which way does the arrow point?\nA. to the left\nB. to the right\nAnswer with the letter."


@pytest.mark.parametrize(
    ("question", "answer", "expected"),
    [
        (JAPANESE, " \n", "empty"),
        (JAPANESE, "…。", "empty"),
        (JAPANESE, "<think>標識だ</think>", "empty"),
        (JAPANESE, "車と" + "犬と猫と" * 9 + "犬\ufffd", "looping"),
        (JAPANESE, "あ" * 30 + "。", "looping"),
        (ENGLISH, "".join(f"{n}. It points to a door.\n" for n in range(1, 6)), "looping"),
        (JAPANESE, "The sign shows a deer.", "wrong_language"),
        (JAPANESE, "这个标志上画着一只鹿。", "wrong_language"),
        (JAPANESE, "표지판에는 사슴이 그려져 있습니다.", "wrong_language"),
        (ENGLISH, "矢印は左を向いています。", "wrong_language"),
        (JAPANESE, "この標識には何が描かれていますか?", "echo"),
        (JAPANESE, "簡潔に答えてください。", "echo"),
        (JAPANESE, "標識には何が描かれていますか？", "echo"),
        (ENGLISH, ENGLISH, "echo"),
        (ENGLISH, "A. to the left\nB. to the right\nAnswer wi", "echo"),
        (JAPANESE, "そして、簡潔に答えてください。", "echo"),
        (JAPANESE, "この標識には何が描かれていますか？" * 4 + "この標", "echo looping"),
    ],
)
def test_trouble_is_seen(question, answer, expected):
    assert signs(question, answer) == set(expected.split())


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        *(
            (JAPANESE, answer)
            for answer in ("ANA", "298", "B", "標識", "All Nippon Airways", "¥1,000,000,000")
        ),
        (JAPANESE, "東京都千代田区有楽町"),
        (JAPANESE, "「This is a one way street」です。"),
        (JAPANESE, "この標識には何が描かれていますか？ 鹿です。"),
        (JAPANESE, "鹿です。鹿です。"),
        ("この看板を英語に訳してください。", "This is a one way street."),
        ("営業中ですか？", "営業中です。"),
        (ENGLISH, "A. to the left"),
        (ENGLISH, "to the right"),
        ("What is this dish?", "It is おにぎり, a ball of rice."),
        (
            "List the items.",
            "[" + ",\n".join(f'{{"n": {n},\n"tax": "included",\n"x": 1}}' for n in range(9)) + "]",
        ),
    ],
)
def test_a_sound_answer_shows_none(question, answer):
    assert signs(question, answer) == set()


def test_real_answers_show_the_trouble_that_a_reader_sees():
    questions = {
        row["question_id"]: row["text"] for row in read_rows(shared("heron-bench/questions_ja.jsonl"))
    }

    def seen(name):
        rows = read_rows(shared(f"{name}.jsonl"))
        return Counter(sign for row in rows for sign in signs(questions[row["question_id"]], row["text"]))

    for sound in ("answers_gpt4", "gpt4v_0404_ja", "claude3_0404_ja"):
        assert not seen(f"heron-bench/{sound}")
    assert seen("answers/japanese-stable-vlm") == {"echo": 9}
    assert seen("answers/EvoVLM-JP-v1-7B") == {"looping": 13, "echo": 1}
