import json
import random

import pytest

from tests.support.cli import export, invoke, refusal, report, texts
from tests.support.data import read_rows, shared, write_rows

REVIEWED = ["llava-calm2-siglip", "laioncc-to-gpt", "laioncc-w-1022k-to-gpt-w-1022k"]


@pytest.fixture
def reviews(tmp_path):
    rows = [{"question_id": i, "content": "8 4\n理由", "tuple": [8, 4]} for i in range(9)]
    return write_rows(tmp_path / "reviews.jsonl", rows)


@pytest.fixture
def take_in(bench, answers):
    return ("import", answers, "--bench", bench, "--name", "mine")


def edit_row(path, number, **changes):
    rows = read_rows(path)
    rows[number] |= changes
    write_rows(path, rows)


@pytest.mark.parametrize("shuffled", [False, True])
def test_the_reviewed_runs_give_their_published_scores_and_export_unchanged(tmp_path, shuffled):
    files = {
        name: (shared(f"answers/{name}.jsonl"), shared(f"reviews/{name}_reviews.json")) for name in REVIEWED
    }
    for name, (answers, reviews) in files.items():
        if shuffled:
            answers = write_rows(tmp_path / "a", random.Random(1).sample(read_rows(answers), 103))
            reviews = write_rows(tmp_path / "r", random.Random(2).sample(read_rows(reviews), 103))
        invoke(
            "import",
            answers,
            "--bench",
            shared("heron-bench"),
            "--name",
            name,
            "--reviews",
            reviews,
            "--judge",
            "gpt-4",
        )
    entries = {entry["name"]: entry for entry in report()}
    for name, (answers, reviews) in files.items():
        (published,) = json.loads(shared(f"reviews/{name}_reviews_summary.json").read_text()).values()
        assert entries[name]["scores"] == pytest.approx(published | {"average": sum(published.values()) / 3})
        assert len(entries[name]["subcategories"]) == 7
        assert export(name) == read_rows(answers)
        assert export(name, "--reviews") == read_rows(reviews)


def test_a_judged_run_survives_export_and_import(toy_bundle, bench, judge, tmp_path):
    invoke("run", "--model", toy_bundle, "--bench", bench, "--name", "toy", "--max-new-tokens", 20)
    invoke("sync")
    for name, flags in (("a", ()), ("r", ("--reviews",))):
        (tmp_path / name).write_text(invoke("export", "toy", *flags).stdout, encoding="utf-8")
    invoke(
        "import",
        tmp_path / "a",
        "--bench",
        bench,
        "--name",
        "copy",
        "--reviews",
        tmp_path / "r",
        "--judge",
        "j",
    )
    assert texts("copy") == texts("toy")
    assert export("copy", "--reviews", "--judge", "j") == export("toy", "--reviews")


def test_two_runs_with_one_answer_keep_their_own_imported_marks(take_in, reviews):
    invoke(*take_in, "--reviews", reviews, "--judge", "j")
    edit_row(reviews, 0, content="8 8", tuple=[8, 8])
    invoke(*take_in, "--reviews", reviews, "--judge", "j", "--name", "twin")
    assert [entry["scores"]["conv"] for entry in report()] == pytest.approx([50, 200 / 3])


def test_upstreams_minus_one_is_a_failure_unless_the_reply_can_be_read(take_in, reviews):
    edit_row(reviews, 0, content="I cannot say.", tuple=[-1, -1])
    edit_row(reviews, 3, content="8, 8\n理由", tuple=[-1, -1])
    invoke(*take_in, "--reviews", reviews, "--judge", "j")
    (entry,) = report()
    assert (entry["judged"], entry["failed"], entry["scores"]["conv"]) == (8, 1, 75)


def test_importing_again_adds_but_never_overwrites_unasked(take_in, answers, reviews):
    whole = read_rows(answers)
    write_rows(answers, whole[:4])
    invoke(*take_in)
    assert "4 of 9 questions are answered" in invoke("export", "mine").stderr
    write_rows(answers, whole)
    for _ in range(2):
        invoke(*take_in, "--reviews", reviews, "--judge", "j")
    before = report()
    edit_row(reviews, 2, tuple=[1, 1])
    assert "other marks from this judge for question 2" in refusal(
        *take_in, "--reviews", reviews, "--judge", "j"
    )
    edit_row(answers, 5, text="別の答え")
    assert "another answer to question 5" in refusal(*take_in)
    assert report() == before
    invoke(*take_in, "--replace")
    assert (texts("mine")[5], report()[0]["judged"]) == ("別の答え", 8)


@pytest.mark.parametrize(
    ("file", "changes", "cause"),
    [
        ("answers", {"question_id": 99}, "question_id 99 is not in the benchmark"),
        ("answers", {"question_id": "0"}, "question_id 0 is already on line 1"),
        ("answers", {"question_id": None}, '"question_id" is missing'),
        ("answers", {"text": None}, '"text" is missing'),
        ("answers", {"text": ["a"]}, '"text" must be a string'),
        ("answers", {"images": "2.png"}, "this answer is about 2.png"),
        ("reviews", {"question_id": 99}, "question_id 99 has no answer"),
        ("reviews", {"category": "conv"}, "the category is 'conv'"),
        ("reviews", {"tuple": 8}, '"tuple" must be a list'),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_stored(take_in, reviews, tmp_path, file, changes, cause):
    edit_row(tmp_path / f"{file}.jsonl", 2, **changes)
    assert f"{file}.jsonl, line 3: {cause}" in refusal(*take_in, "--reviews", reviews, "--judge", "j")
    assert report() == []


def test_answers_to_other_questions_are_refused_where_most_differ(take_in, answers, bench):
    asked = [row["text"] for row in read_rows(bench / "questions_ja.jsonl")]
    for number in range(9):
        edit_row(answers, number, prompt="Something else?" if 0 < number < 6 else asked[number])
    assert "5 of its 9 prompts do not hold the question" in refusal(*take_in)
    assert report() == []
    edit_row(answers, 5, prompt=asked[5])
    assert "line 2); are they answers to toys?" in invoke(*take_in).stderr


def test_export_asks_which_judge_where_there_are_several(take_in, reviews, judge):
    invoke(*take_in)
    assert "no verdicts yet" in refusal("export", "mine", "--reviews")
    invoke(*take_in, "--reviews", reviews, "--judge", "gpt-6-sol")
    invoke("sync", "--judge", "gpt-6-sol")
    choices = refusal("export", "mine", "--reviews").partition("--judge: ")[2].split(", ")
    marks = [export("mine", "--reviews", "--judge", choice.split()[0])[0]["tuple"] for choice in choices]
    assert marks == [[8, 6], [8, 4]]
