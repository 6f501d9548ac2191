"""Marks that the user gives: stored as the judge `you`, and compared like any other's."""

import json

import pytest

from edge_heron.files.paths import default_cache
from edge_heron.jobs.marking import unmarked
from edge_heron.store.database import open_store
from edge_heron.store.runs import list_runs
from tests.support.cli import invoke, refusal, report
from tests.support.data import write_rows
from tests.support.made_up import write_table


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
