"""A table of image, question and answer is enough, and each row gets a scorer that can score it."""

import csv
import json
import pickle
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_heron.benchmarks.benchmark import GENERAL_RUBRIC, Benchmark, subset
from edge_heron.benchmarks.load import load_benchmark
from edge_heron.records.questions import Question
from edge_heron_models.errors import EdgeHeronError
from tests.support.cli import invoke
from tests.support.data import write_rows
from tests.support.toys import picture

ROW = {"image": "a.png", "question": "どこですか？"}
CITIES = {"A": "京都", "B": "奈良", "C": "Nikko"}


@pytest.fixture
def load(tmp_path):
    def read(*rows, **options):
        return load_benchmark(write_rows(tmp_path / "t.jsonl", [ROW | row for row in rows]), **options)

    return read


@pytest.mark.parametrize(
    ("row", "scorer", "expected"),
    [
        ({"answer": "奈良"}, None, ("match", "奈良")),
        ({"answer": 0}, None, ("match", "0")),
        ({"answer": 2.5}, None, ("match", "2.5")),
        ({"answer": True}, None, ("match", "yes")),
        ({"answer": ["奈良", "なら"]}, None, ("match", "奈良|なら")),
        ({"answer": "[1, 2]"}, None, ("match", "[1, 2]")),
        ({"answer": "奈良", "context": "鹿。"}, None, ("judge", "奈良")),
        ({"answer": "奈良", "context": "鹿。"}, "match", ("match", "奈良")),
        ({"answer": "a|b", "scorer": "Char F1"}, "match", ("char-f1", "a|b")),
        ({"answer": "ｂ", "context": "鹿。", **CITIES}, None, ("choice", "B")),
        ({"answer": "奈良", **CITIES}, None, ("choice", "B")),
        ({"answer": "nikko", **CITIES}, None, ("choice", "C")),
        ({"answer": "(B) 奈良", **CITIES}, None, ("choice", "B")),
        ({"answer": 2, "options": [4, 3, 2]}, None, ("choice", "C")),
        ({"answer": "A", "options": "['B', 'A']"}, None, ("choice", "A")),
        ({"answer_index": 0, "options": "京都|奈良"}, None, ("choice", "A")),
        ({"answers": [{"answer": a} for a in "xxxy"]}, "vqa", ("vqa", "x|x|x|y")),
        ({"answer": "['x', 'x', 'y', 'y']"}, "vqa", ("vqa", "x|x|y|y")),
        ({"answer": {"店": "桜"}}, "fields", ("fields", '{"店": "桜"}')),
    ],
)
def test_each_row_gets_its_scorer_and_a_reference_in_that_scorers_form(load, row, scorer, expected):
    (question,) = load(row, scorer=scorer).questions
    assert (question.scorer, question.reference) == expected


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"answer": " | "}, "the reference is empty"),
        ({"answer": "x", "scorer": "rouge"}, "'rouge' is not one of match"),
        ({"answer": "x", "scorer": "judge"}, '"context" is empty'),
        ({"context": "x", "scorer": "cer"}, "the scorer cer needs one"),
        ({"answer": "A", "scorer": "choice"}, "needs options"),
        ({"answer": "D", **CITIES}, "neither a letter from A to C"),
        ({"answer": 1, **CITIES}, "answer_index=NAME"),
        ({"answer_index": 3, **CITIES}, "not from 0 to 2"),
        ({"answer": "A", **CITIES, "B": ""}, "option B is empty"),
        ({"answer": "x", "options": ["x", "x"]}, "both A and B"),
        ({"answer": "x", "options": ["x"]}, "2 to 26 options"),
        ({"answer": "x", "scorer": "vqa"}, "4 or more people"),
        ({"answer": "[1]", "scorer": "fields"}, "needs a JSON object"),
        ({"answer": {"a": 1}, "scorer": "match"}, "must be text or a number"),
        ({"answer": "x" * 50_000, **CITIES}, "neither a letter"),
        ({"answer": "x", "image": "iVBOR/" * 9_000}, "too long for a file's name"),
        ({"answer": "x", "image": ["a.png", "../b.png"]}, "outside the benchmark"),
    ],
)
def test_what_cannot_be_scored_is_refused_in_a_short_line(load, row, cause):
    with pytest.raises(EdgeHeronError, match=r"t\.jsonl, line 1: ") as caught:
        load(row)
    assert cause in str(caught.value)
    assert len(str(caught.value).partition("line 1")[2]) < 250


@pytest.mark.parametrize("row", [{}, {"answer": "", "context": "x", "scorer": "cer"}])
def test_a_row_with_no_reference_is_unlabelled(load, row):
    assert [question.is_unlabelled for question in load(row).questions] == [True]


def test_a_choice_is_asked_with_its_options_in_the_questions_language(load):
    rows = [{"answer": "A", **CITIES, "C": None}, {"question": "Where {is} it?", "answer": "A", **CITIES}]
    japanese, english = load(*rows).questions
    assert japanese.text.startswith("どこですか？\nA. 京都\nB. 奈良\n\n与えられた選択肢")
    assert english.text.startswith(
        "Where {is} it?\nA. 京都\nB. 奈良\nC. Nikko\n\nAnswer with the option's letter"
    )
    assert japanese.options == ("京都", "奈良")


@pytest.mark.parametrize(
    "cells",
    [{"image": ["a.png", "b.png"]}, {"image": "['a.png', 'b.png']"}, {"image_3": "b.png", "image_2": ""}],
)
def test_a_question_may_have_several_images(load, cells):
    assert load({"answer": "x"} | cells).questions[0].images == ("a.png", "b.png")


def test_questions_keep_the_tables_order_which_the_key_ignores(load):
    rows = [{"id": key, "answer": "x"} for key in (9, "b", 2, "a")]
    assert [question.id for question in load(*rows).questions] == [9, "b", 2, "a"]
    assert load(*rows).key == load(*rows[::-1]).key == pickle.loads(pickle.dumps(load(*rows))).key


def test_columns_can_be_named_and_an_ignored_one_is_mentioned(load):
    row, notices = {"Prompt Text": "何？", "gold": "鹿", "note": ""}, []
    columns = {"question": "prompt text", "answer": "gold"}
    (question,) = load(row, columns=columns, on_event=notices.append).questions
    assert (question.text, question.reference) == ("何？", "鹿")
    assert ["ignored the columns question, note;" in notice.text for notice in notices] == [True]
    with pytest.raises(EdgeHeronError, match='no column "truth" for the reference; it has image, question'):
        load(row, columns={"answer": "truth"})
    with pytest.raises(EdgeHeronError, match="knows no role 'colour'"):
        load(row, columns={"colour": "gold"})


def test_a_fixed_layout_takes_another_scorer_only_where_it_can_be_scored(bench):
    assert {question.scorer for question in load_benchmark(bench, scorer="cer").questions} == {"cer"}
    with pytest.raises(EdgeHeronError, match="toys: the scorer choice needs options"):
        load_benchmark(bench, scorer="choice")


def test_check_counts_the_scorers_and_opens_every_image_of_a_question(tmp_path):
    picture(0).save(tmp_path / "a.png")
    with (tmp_path / "q.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [
                ["image", "question", "answer", "scorer", "image_2"],
                ["a.png", "何円？", "298", "", ""],
                ["a.png", "JSONで", json.dumps({"a": 1}), "fields", "b.png"],
            ]
        )
    assert "b.png" in invoke("check", tmp_path, status=1).stdout
    picture(1).save(tmp_path / "b.png")
    assert "Scorers: fields 1, match 1" in invoke("check", tmp_path).stderr


@given(st.lists(st.sampled_from("aaaaabbc"), min_size=2, max_size=60), st.data())
def test_a_sample_is_in_proportion_nested_and_blind_to_the_rows_order(categories, data):
    questions = tuple(
        Question(n, "a", "q", c, None, "", "r", "", GENERAL_RUBRIC) for n, c in enumerate(categories)
    )
    size = data.draw(st.integers(1, len(questions) - 1))
    drawn, larger = (subset(Benchmark("b", Path(), questions), n).questions for n in (size, size + 1))
    assert (len(drawn), set(drawn) < set(larger)) == (size, True)
    assert subset(Benchmark("b", Path(), questions[::-1]), size).questions == drawn[::-1]
    counts = Counter(question.category for question in drawn)
    assert all(abs(counts[c] - size * categories.count(c) / len(categories)) <= 1 for c in categories)


def test_a_sample_has_its_own_name(bench):
    drawn = load_benchmark(bench, sample=3)
    assert (drawn.name, len({question.category for question in drawn.questions})) == ("toys-sample3", 3)
    assert load_benchmark(bench, sample=9).name == "toys"
