"""The scorers that need no judge, against recorded results and cases of our own."""

import json

import pytest

from tests.support.data import read_rows, shared
from tests.support.scoring import scored


def recorded(name):
    return read_rows(shared(f"expected/scorers/{name}.jsonl"))


def test_match_agrees_with_every_labelled_row():
    rows = recorded("match")
    assert [
        r for r in rows if scored(r["reference"], r["prediction"], r["question"]).points != r["right"]
    ] == []


@pytest.mark.parametrize(("scorer", "column"), [("cer", "one_minus_cer"), ("char-f1", "cc_ocr_f1")])
def test_ocr_scores_are_upstreams(scorer, column):
    for row in recorded("ocr"):
        score = scored(row["reference"], row["prediction"], scorer=scorer)
        assert score.points == pytest.approx(row[column], abs=1e-6), row


def test_field_scores_are_upstreams():
    for row in recorded("receipt-kie"):
        score = scored(json.dumps(row["reference"]), row["prediction"], scorer="fields")
        assert score.points == pytest.approx(row["f1"], abs=1e-6), row
        assert ("no valid JSON" in score.explanation) == row["parse_error"]


def test_vqa_scores_are_the_official_ones():
    for row in recorded("vqa-accuracy"):
        score = scored("|".join(row["answers"]), row["prediction"], scorer="vqa")
        assert 100 * score.points == pytest.approx(row["accuracy"]), row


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
