"""Intervals and comparisons."""

import json

import numpy as np
import pytest

from edge_heron.records.questions import Question, Rubric
from edge_heron.records.scores import Score
from edge_heron.scoring.intervals import category_intervals, subcategory_intervals
from tests.support.cli import invoke, refusal, report
from tests.support.data import shared, write_rows

REVIEWED = ["llava-calm2-siglip", "laioncc-to-gpt", "laioncc-w-1022k-to-gpt-w-1022k"]
QUESTIONS = [
    Question(
        5 * image + n, f"{image}.jpg", "q", category, f"kind{image // 3}", "c", "r", "", Rubric("A", "p")
    )
    for image in range(21)
    for n, category in enumerate(["conv", "conv", "detail", "complex", "complex"])
]


def compare(*arguments):
    return json.loads(invoke("compare", *arguments, "--json").stdout)


@pytest.fixture
def reviewed():
    for name in REVIEWED:
        files = (shared(f"answers/{name}.jsonl"), "--reviews", shared(f"reviews/{name}_reviews.json"))
        invoke("import", *files, "--bench", shared("heron-bench"), "--name", name, "--judge", "gpt-4")


@pytest.fixture
def marked(bench, answers, tmp_path):
    def mark(name, judge, marks):
        rows = [{"question_id": i, "tuple": [10, mark]} for i, mark in enumerate(marks)]
        invoke(
            "import",
            answers,
            "--bench",
            bench,
            "--name",
            name,
            "--reviews",
            write_rows(tmp_path / "r", rows),
            "--judge",
            judge,
        )

    return mark


@pytest.mark.usefixtures("reviewed")
def test_compare_is_symmetric_and_a_run_differs_from_itself_by_nothing():
    averages = {entry["name"]: entry["scores"]["average"] for entry in report()}
    for forth in compare(*REVIEWED)["pairs"]:
        (back,) = compare(forth["b"], forth["a"])["pairs"]
        assert forth["difference"] == {name: -value for name, value in back["difference"].items()}
        assert forth["intervals"] == {name: [-high, -low] for name, (low, high) in back["intervals"].items()}
        assert forth["difference"]["average"] == pytest.approx(averages[forth["a"]] - averages[forth["b"]])
        assert forth["verdict"] == back["verdict"]
        assert [gap["question_id"] for gap in forth["largest"]] == [
            gap["question_id"] for gap in back["largest"]
        ]
    (same,) = compare(REVIEWED[0], REVIEWED[0])["pairs"]
    assert (set(same["difference"].values()), same["verdict"], same["largest"]) == (
        {0},
        "indistinguishable",
        [],
    )


@pytest.mark.usefixtures("reviewed")
def test_every_score_has_an_interval_around_it_and_published_scores_stand_apart():
    assert report() == report()
    for entry in report():
        for scores, intervals in (("scores", "intervals"), ("subcategories", "subcategory_intervals")):
            assert all(
                entry[intervals][name][0] < score < entry[intervals][name][1]
                for name, score in entry[scores].items()
            )
    ours, theirs = invoke("report").stdout.split("Published Heron-Bench scores")
    assert ("46.83" in ours, "46.83" in theirs, "tosiyuki/LLaVA-JP" in theirs) == (False, True, True)


def simulated(chance, shared_effect, mean):
    """Marks whose true score is 100 × mean / 8: an image moves all its questions together."""
    own_effect = chance.uniform(-1.5, 1.5, 21)
    return {
        q.id: Score(
            most=10,
            out_of=8 + chance.integers(-1, 2),
            points=mean + shared_effect[q.id // 5] + own_effect[q.id // 5] + chance.uniform(-1, 1),
        )
        for q in QUESTIONS
    }


def test_intervals_cover_the_truth_90_to_98_percent_of_the_time():
    chance, covered = np.random.default_rng(0), {"average": [], "detail": [], "kind0": [], "difference": []}
    for _ in range(400):
        effect = chance.uniform(-1.5, 1.5, 21)
        first, second = simulated(chance, effect, 5), simulated(chance, effect, 4)
        found = category_intervals(QUESTIONS, first) | subcategory_intervals(QUESTIONS[:15], first)
        found["difference"] = category_intervals(QUESTIONS, first, minus=second)["average"]
        for name, hits in covered.items():
            hits.append(found[name][0] <= (12.5 if name == "difference" else 62.5) <= found[name][1])
    rates = {name: np.mean(hits) for name, hits in covered.items()}
    assert all(0.90 <= rate <= 0.98 for rate in rates.values()), rates


def test_one_image_gives_no_interval_and_no_winner(marked):
    marked("good", "j", [9] * 3)
    marked("bad", "j", [1] * 9)
    (pair,) = compare("good", "bad")["pairs"]
    assert (pair["questions"], pair["difference"]["average"], pair["intervals"]["average"]) == (3, 80, None)
    assert (pair["verdict"], pair["higher"]) == ("cannot tell", None)


def test_a_clear_gap_is_called_and_its_largest_questions_are_listed(marked):
    marked("good", "j", [9, 9, 9, 9, 10, 9, 8, 9, 9])
    marked("bad", "j", [3, 2, 3, 3, 1, 3, 3, 3, 2])
    printed = invoke("compare", "bad", "good", "--top", 1).stdout
    assert "good is higher" in printed
    assert printed.splitlines()[-1].split()[0] == "4"


def test_two_judges_of_one_run(marked):
    marked("run", "old", [1, 2, 3, 4, 5, 6, 7, 8, 8])
    marked("run", "new", [3, 2, 4, 5, 6, 7, 8, 9, 9])
    (pair,) = compare("run")["judges"]
    assert (pair["a"], pair["mean_gap"], pair["difference"]["average"]) == ("new", 1, pytest.approx(10))
    assert pair["rank_correlation"] == pytest.approx(1 - 1 / 59.5)
    assert "Rank correlation 0.98" in invoke("compare", "run").stdout


def test_judges_are_never_mixed(marked):
    marked("a", "old", [5] * 9)
    marked("b", "new", [5] * 9)
    assert "no one judge has marked" in refusal("compare", "a", "b")
    assert "two judges" in refusal("compare", "a")
    assert "no run called 'c'" in refusal("compare", "a", "c")
