import pytest

from tests.support.cli import invoke, report, texts
from tests.support.data import write_rows


@pytest.fixture
def reviewed(bench, answers, tmp_path):
    def reviewed(marks, name="mine", judge="j"):
        reviews = write_rows(
            tmp_path / "r", [{"question_id": key, "tuple": pair} for key, pair in marks.items()]
        )
        invoke("import", answers, "--bench", bench, "--name", name, "--reviews", reviews, "--judge", judge)

    return reviewed


def test_before_any_verdict_judge_and_scores_are_null(imported):
    contract = {
        "name": "mine",
        "judge": None,
        "questions": 9,
        "answered": 9,
        "judged": 0,
        "failed": 0,
        "scores": None,
    }
    assert contract.items() <= report()[0].items()


def test_a_score_is_a_ratio_of_means_and_the_average_weighs_categories_equally(reviewed):
    reviewed({0: [10, 1], 3: [2, 2], 1: [8, 4], 2: [5, 6]})
    (entry,) = report()
    assert entry["scores"] == {"conv": 25, "detail": 50, "complex": 120, "average": 65}
    assert entry["subcategories"] == {"art": pytest.approx(100 * 11 / 23), "food": 100}


def test_there_is_no_average_until_every_category_has_a_mark(reviewed):
    reviewed({0: [8, 4], 1: [0, 0]})
    assert report()[0]["scores"] == {"conv": 50, "detail": None, "complex": None, "average": None}


def test_the_table_keeps_judges_apart_and_ranks_partial_runs_last(reviewed):
    reviewed(dict.fromkeys(range(9), (8, 2)), "worse")
    reviewed(dict.fromkeys(range(9), (8, 4)), "worthy")
    reviewed(dict.fromkeys(range(3), (8, 8)), "partial")
    reviewed(dict.fromkeys(range(9), (8, 6)), "worse", judge="k")
    first, second = invoke("report").stdout.split("toys, judged by k")
    assert first.index("worthy") < first.index("worse") < first.index("partial *")
    assert ["worthy", "1", "50.00", "41.0–59.0", "9/9", "9", "0"] in [
        line.split() for line in first.splitlines()
    ]
    assert ("75.00" in first, "75.00" in second) == (False, True)


def test_users_and_models_text_stays_text(bench, tmp_path):
    name, text = "[bold]x[/ :smile: '; DROP TABLE runs; --", "\x1b[2J\x9b\u2028\0[/]"
    answers = write_rows(tmp_path / "a", [{"question_id": 0, "text": text}])
    invoke("import", answers, "--bench", bench, "--name", name)
    assert name in invoke("report").stdout
    assert texts(name) == {0: text}
    assert invoke("export", name).stdout.strip().isprintable()
    write_rows(answers, [{"question_id": "\x1b]0;title\x07\nx", "text": ""}])
    message = invoke("import", answers, "--bench", bench, "--name", "x", status=1).stderr
    assert "\\x1b]0;title\\x07\\nx" in message


def test_an_absent_cache_reads_as_empty_and_is_not_made(home):
    assert report() == []
    assert "No runs in" in invoke("report").stderr
    assert not home.exists()
