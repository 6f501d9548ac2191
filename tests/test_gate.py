"""`compare --fail-if-worse`."""

import json

import pytest

from tests.support.cli import invoke, refusal
from tests.support.data import write_rows
from tests.support.made_up import write_table

RIGHT = [str(100 + n) for n in range(10)]


@pytest.fixture
def answered(tmp_path):
    rows = [{"id": n, "image": f"{n}.png", "question": "How much?", "answer": RIGHT[n]} for n in range(10)]
    bench = write_table(tmp_path / "shop", rows)

    def run(name, texts):
        given = [{"question_id": n, "text": text} for n, text in enumerate(texts)]
        invoke("import", write_rows(tmp_path / "a.jsonl", given), "--bench", bench, "--name", name)

    run("base", ["7", *RIGHT[1:]])
    return run


def test_the_status_follows_the_drop_and_the_photos_that_went_wrong_are_listed(answered):
    answered("new", [*RIGHT[:7], "1", "2", "3"])
    assert (
        "Passed: new scores 20.00 points lower"
        in invoke("compare", "base", "new", "--fail-if-worse", 20).stdout
    )
    failed = invoke("compare", "base", "new", "--fail-if-worse", 19.9, "--json", status=1)
    listed = json.loads(failed.stdout)["gate"]["regressions"]
    assert [(each["images"], each["now"]) for each in listed] == [
        (["7.png"], "1"),
        (["8.png"], "2"),
        (["9.png"], "3"),
    ]
    assert "8.png" in invoke("compare", "base", "new", "--fail-if-worse", 0, status=1).stdout
    invoke("compare", "new", "base", "--fail-if-worse", 0)


def test_what_cannot_be_compared_does_not_pass(answered, bench, answers):
    answered("part", RIGHT[:4])
    assert "only 4 of their 10 questions" in refusal("compare", "base", "part", "--fail-if-worse", 100)
    assert "both names are" in refusal("compare", "base", "base", "--fail-if-worse", 100)
    answered("whole", RIGHT)
    assert "whole names" in refusal("compare", "base", "who", "--fail-if-worse", 100)
    for name in ("x1", "x2"):
        invoke("import", answers, "--bench", bench, "--name", name)
    assert "edge-heron sync" in refusal("compare", "x1", "x2", "--fail-if-worse", 100)
    assert "another benchmark" in refusal("compare", "base", "x1", "--fail-if-worse", 100)
    invoke("compare", "base", "--fail-if-worse", 1, status=2)


def test_a_pass_does_not_rest_on_unclear_answers(answered):
    answered("wordy", [f"{text} or 55" for text in RIGHT[:5]] + RIGHT[5:])
    answered("new", ["1"] * 5 + RIGHT[5:])
    assert "could make it up to 50.00 lower" in refusal("compare", "wordy", "new", "--fail-if-worse", 10)


def test_a_judges_marks_gate_too(bench, answers, tmp_path):
    for name, mark in (("old", 8), ("young", 6)):
        given = write_rows(tmp_path / "a.jsonl", [{"question_id": n, "text": name} for n in range(9)])
        reviews = write_rows(tmp_path / "r.jsonl", [{"question_id": n, "tuple": [8, mark]} for n in range(9)])
        invoke("import", given, "--bench", bench, "--name", name, "--reviews", reviews, "--judge", "gpt-4")
    assert "25.00 points lower" in refusal("compare", "old", "young", "--fail-if-worse", 5)
