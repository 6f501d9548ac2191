"""Marks that the user gives: stored as the judge `you`, and compared like any other's."""

import json
import shutil

import pytest

from edge_heron.files.paths import default_cache
from edge_heron.jobs.marking import unmarked
from edge_heron.store.database import open_store
from edge_heron.store.runs import list_runs
from tests.support.cli import invoke, refusal, report
from tests.support.data import write_rows
from tests.support.made_up import write_table
from tests.support.toys import picture


def yours(*arguments):
    return {entry["name"]: entry for entry in report(*arguments) if entry["judge"] == "you"}


@pytest.fixture
def by_rule(tmp_path):
    rows = [{"id": n, "image": f"{n}.png", "question": "いくつ?", "answer": "2"} for n in range(4)]
    bench = write_table(tmp_path / "own", rows)
    for name, texts in (("a", ["2", "3", "a pair", "5"]), ("b", ["2", "4", "4", "5"])):
        rows = [{"question_id": n, "text": text} for n, text in enumerate(texts)]
        invoke("import", write_rows(tmp_path / name, rows), "--bench", bench, "--name", name)


@pytest.mark.usefixtures("imported")
def test_marks_are_a_score_show_how_far_the_judge_agrees_and_leave_the_answers_pending(judge):
    for question, mark in enumerate((6, 6, 9, 3)):
        invoke("mark", "mine", question, mark)
    assert (yours()["mine"]["judged"], yours()["mine"]["pooled"]) == (4, 60)
    invoke("sync")  # which gives every answer 6
    assert len(judge.chats) == 9
    (pair,) = json.loads(invoke("compare", "mine", "--json").stdout)["judges"]
    assert (pair["same"], pair["questions"], pair["mean_absolute_gap"]) == (2, 4, 1.5)


@pytest.mark.usefixtures("by_rule")
def test_a_mark_serves_every_run_with_those_words_and_can_be_changed_or_taken_away():
    for question, mark in enumerate(("right", "right", "right")):
        invoke("mark", "a", question, mark)
    invoke("mark", "a", 1, "wrong")
    assert {name: entry["judged"] for name, entry in yours().items()} == {"a": 3, "b": 1}
    assert "They agree on 2 of 3" in invoke("compare", "a").stdout
    invoke("mark", "b", 0, "none")
    assert {name: (entry["judged"], entry["pooled"]) for name, entry in yours().items()} == {"a": (2, 50)}
    assert "right or wrong" in refusal("mark", "a", 0, "7")
    assert "no answer to a question 9" in refusal("mark", "a", 9, "right")


@pytest.mark.usefixtures("by_rule")
def test_each_distinct_answer_is_offered_once_whichever_run_is_in_view():
    invoke("mark", "a", 3, "wrong")
    with open_store(default_cache()) as store:
        offered = unmarked(store, list_runs(store))
        assert offered == unmarked(store, list_runs(store)[::-1])
    assert sorted(each.answer for each in offered) == ["2", "3", "4", "4", "a pair"]


@pytest.mark.usefixtures("by_rule")
def test_marks_survive_a_merge_and_a_rename(tmp_path):
    invoke("mark", "a", 2, "right")
    invoke("rename", "a", "renamed")
    invoke("merge", default_cache(), "--db", tmp_path / "all.db")
    assert yours("--db", tmp_path / "all.db")["renamed"]["pooled"] == 100


@pytest.mark.usefixtures("by_rule")
def test_marks_that_differ_in_a_merge_are_a_conflict_and_both_are_kept_until_one_is_chosen(tmp_path):
    invoke("mark", "a", 1, "wrong")
    invoke("mark", "a", 2, "wrong")
    other = shutil.copy(default_cache(), tmp_path / "other.db")
    invoke("mark", "a", 2, "right", "--db", other)
    assert "Conflict: your marks for 1 answer differ" in invoke("merge", other, status=1).stderr
    assert (yours()["a"]["judged"], yours()["a"]["failed"]) == (1, 1)
    assert "marked it wrong and right" in invoke("show", "a", 2).stdout
    assert "(disputed)" in invoke("show", "a").stdout
    invoke("mark", "a", 2, "wrong")
    invoke("merge", other)
    assert (yours()["a"]["judged"], yours()["a"]["pooled"]) == (2, 0)


@pytest.mark.usefixtures("by_rule")
def test_a_mark_belongs_to_the_picture_and_the_reference_that_it_was_given_for(tmp_path):
    for question in range(3):
        invoke("mark", "a", question, "right")
    table = tmp_path / "own/questions.csv"
    before = table.read_text(encoding="utf-8")
    table.write_text(before.replace("1.png,いくつ?,2", "1.png,いくつ?,9"), encoding="utf-8")
    picture(99).save(tmp_path / "own/2.png")
    invoke(
        "import", tmp_path / "a", "--bench", tmp_path / "own", "--name", "a", "--replace"
    )  # the same words
    assert yours()["a"]["judged"] == 1
    table.write_text(before, encoding="utf-8")
    assert yours()["a"]["judged"] == 2


@pytest.mark.usefixtures("by_rule")
def test_a_mark_does_not_depend_on_the_name_of_its_picture_or_benchmark(tmp_path):
    invoke("mark", "a", 2, "right")
    (tmp_path / "own/2.png").rename(tmp_path / "own/z.png")
    table = tmp_path / "own/questions.csv"
    table.write_text(table.read_text(encoding="utf-8").replace("2.png", "z.png"), encoding="utf-8")
    invoke(
        "import", tmp_path / "a", "--bench", shutil.copytree(table.parent, tmp_path / "copy"), "--name", "c"
    )
    assert {name: entry["judged"] for name, entry in yours().items()} == {"a": 1, "c": 1}
