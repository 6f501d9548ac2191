"""The scorers that need no judge, against recorded results and cases of our own."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_heron.records.questions import JUDGE, SCORERS
from edge_heron.records.scores import Score
from tests.support.data import read_rows, shared
from tests.support.scoring import scored

CITIES = ["Kyoto", "Nara", "Kobe", "Osaka"]


def recorded(name):
    return read_rows(shared(f"expected/scorers/{name}.jsonl"))


def test_match_agrees_with_every_labelled_row():
    rows = recorded("match")
    assert [
        r for r in rows if scored(r["reference"], r["prediction"], r["question"]).points != r["right"]
    ] == []


@pytest.mark.parametrize(("scorer", "column"), [("cer", "one_minus_cer"), ("char-f1", "cc_ocr_f1")])
def test_ocr_scores_are_upstreams(scorer, column):
    """Except that `cer` does not charge for a last line break."""
    for row in (row for row in recorded("ocr") if not row["prediction"].endswith("\n")):
        score = scored(row["reference"], row["prediction"], scorer=scorer)
        assert score.points == pytest.approx(row[column], abs=1e-6), row


def test_what_upstream_finds_unreadable_or_wholly_right_is_so_here():
    """Other scores differ: here each field weighs the same, a null is a value, and values have types."""
    for row in recorded("receipt-kie"):
        score = scored(json.dumps(row["reference"]), row["prediction"], scorer="fields")
        assert score.points == 1 or row["f1"] < 1, row
        assert ("no valid JSON" in score.explanation) == row["parse_error"]


def test_vqa_scores_are_the_official_ones_where_that_script_normalizes():
    for row in (row for row in recorded("vqa-accuracy") if len(set(row["answers"])) > 1):
        score = scored("|".join(row["answers"]), row["prediction"], scorer="vqa")
        assert 100 * score.points == pytest.approx(row["accuracy"]), row
    assert [scored("yes|" * 9 + "yes", a, scorer="vqa").points for a in ("Yes.", "no")] == [1, 0]


@pytest.mark.parametrize(
    "form",
    [
        "{}\n",
        "```\n{}\n```",
        "<answer>{}</answer>",
        "I see a sign. <|begin_of_box|>{}<|end_of_box|>",
        "<think>a sign</think>So: \\boxed{{{}}}",
    ],
)
@pytest.mark.parametrize("scorer", ["match", "choice", "cer", "char-f1", "vqa"])
def test_every_rule_reads_the_stated_answer(scorer, form):
    reference = "|".join(["Nara"] * (4 if scorer == "vqa" else 1))
    assert scored(reference, form.format("Nara"), scorer=scorer, options=CITIES).points == 1
    assert scored(reference, form.format("Kobe"), scorer=scorer, options=CITIES).points == 0


def test_every_recorded_reply_to_a_multiple_choice_has_a_sensible_reading():
    # In the file's order. A dash is no option, and several letters are an unclear answer.
    readings = (
        "A B B B C C C C C C C C B B B B B D D B B B AB C D ABCD AB B B B B B B AC D "
        "- - - - - B B B B B B AB D"
    )
    for row, reading in zip(recorded("multiple-choice"), readings.split(), strict=True):
        score = scored("B", row["prediction"], scorer="choice", options=row["options"])
        assert (score.extracted or "-").replace(", ", "") == reading, row
        assert score.points == (reading == "B")


@pytest.mark.parametrize(
    ("options", "answer", "reading"),
    [
        (CITIES, "A cat sits in Nara.", "B"),
        (CITIES, "I think (c).", "C"),
        (CITIES, "the answer is d", "D"),
        (CITIES, "A is wrong. B is right.", "B"),
        (CITIES, "Not A, but C.", "C"),
        (CITIES, "A. Kyoto\nB. Nara\nC. Kobe\nD. Osaka\nAnswer: C", "C"),
        (CITIES, "B\n\nA. Kyoto has no deer.", "B"),
        (CITIES, "B. Nara, because Kyoto has no deer.", "B"),
        (CITIES, "Kyotoではなく、Kobeです。", "C"),
        (CITIES, "The answer is A or B.", "A, B"),
        (CITIES, "A\nB\nC\nD", "A, B, C, D"),
        (CITIES, "B. Kyoto", "A, B"),
        (CITIES, "It is in the U.S.A. and sells a T-shirt.", None),
        (["Vitamin C", "Vitamin A", "Iron"], "It is vitamin C.", "A"),
        (["東京", "東京タワー", "京都"], "東京タワーです。", "B"),
        (["2個", "3個", "12個"], "十二個です。", "C"),
        (["1,000", "2,000"], "It costs 2000 yen.", "B"),
        (["up", "down"], "C", None),
        (["Symmetric", "Round", "Asymmetric"], "A. Symmetric", "A"),
        (["C", "A", "B"], "B. A", "B"),
        (CITIES, "The answer is B. Kyoto has temples too, but Nara has the deer.", "B"),
        (CITIES, "The answer is B, although C is close.", "B"),
        (["Yes", "No"], "It is not.", "B"),
        (CITIES, "The correct option is B. Option A has a tower.", "B"),
        (CITIES, "Answer: A\nLooking again, there are deer.\n**B**", "B"),
        (CITIES, "AとCには鹿がいません。したがって、Bが正解です。", "B"),
    ],
)
def test_a_choice_is_read_by_letter_or_by_text(options, answer, reading):
    score = scored("A", answer, scorer="choice", options=options)
    assert (score.extracted, score.unclear) == (reading, len(reading or "") != 1)


@pytest.mark.parametrize("reference", ["B", "b", "(B)", "Ｂ", "Nara", "NARA"])
def test_the_right_choice_is_a_letter_or_an_options_text(reference):
    assert [scored(reference, a, scorer="choice", options=CITIES).points for a in "ABCD"] == [0, 1, 0, 0]


def test_a_score_says_what_was_read_and_why_it_counted():
    assert scored("1200", "千二百円です。") == Score(1, 1, 1, "The answer gives the reference.", "1200")
    assert scored("2", "12羽") == Score(0, 1, 1, "The answer gives 12羽, which is not the reference.", "12")
    why = "The answer mentions the reference, but does not plainly conclude with it."
    assert scored("2", "2羽か3羽") == Score(0, 1, 1, why, "2, 3", unclear=True)
    assert scored("2", "<think>2羽かな").explanation == "The answer ends before its reasoning does."
    assert scored("ana", "ＡＮＡの飛行機です。").extracted == "ANA"


def test_partial_scores_are_those_worked_out_by_hand():
    assert scored("止まれ STOP", "止まれ ＳＴＯＰ!", scorer="cer").points == 1 - 1 / 8
    assert scored("abcd", "d c b x y z", scorer="char-f1").points == 2 * 3 / 10
    assert scored("a b|a b|c|c|c", "C.", scorer="vqa").points == (3 + 3 + 2 + 2 + 2) / 15
    reference = '{"total": "¥1,000", "items": [{"name": "茶"}, {"name": "餅"}], "tax": null}'
    answer = 'As {asked}: ```json\n{"total": 1000, "items": [{"name": "餅", "note": "}"}], "tax": 8}\n```'
    assert scored(reference, answer, scorer="fields").points == (1 + 1 / 2 + 0) / 3


PIECES = st.sampled_from(
    [
        *'AB01.,:-|{}[]"*\n 一十万点円時月日か赤ーİ²٣①',
        "one ",
        "hundred ",
        "point ",
        "not ",
        "はい",
        "<think>",
        "pm",
    ]
)
TEXTS = st.lists(PIECES | st.characters(), max_size=12).map("".join)


@pytest.mark.slow
@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(reference=TEXTS, answer=TEXTS, question=TEXTS, options=st.lists(TEXTS, max_size=3))
def test_any_text_gets_a_score_from_0_to_1_and_a_reason(reference, answer, question, options):
    for scorer in set(SCORERS) - {JUDGE}:
        for wanted in (reference, "A", "1", "はい", "1時"):
            score = scored(wanted, answer, question, scorer, options)
            assert 0 <= score.points <= score.out_of == score.most == 1
            assert score.explanation.endswith(".")


@pytest.mark.parametrize("unit", ["9", "2 ", "千", "million ", '{"a":', "A. Nara\n", "赤か", "*_"])
def test_an_endless_answer_is_scored(unit):
    for scorer, reference in (("match", "5|青|no|9:30"), ("choice", "D"), ("fields", '{"a": 1}')):
        assert scored(reference, unit * 3000, scorer=scorer, options=CITIES).points == 0
