"""Intervals against simulated truths."""

import numpy as np
import pytest

from edge_heron.records.scores import Score
from edge_heron.scoring import intervals
from edge_heron.scoring.intervals import category_intervals, pooled_interval
from tests.support.made_up import questions_on

SIZES = [(13, 1), (13, 3), (40, 3), (200, 1)]


def rates(chance, truth, images, each):
    """Each image has its own rate of right answers, around the truth."""
    return np.repeat(chance.beta(4 * truth, 4 * (1 - truth), images), each)


def as_scores(values):
    return {key: Score(float(value), 1, 1) for key, value in enumerate(values)}


@pytest.mark.slow
@pytest.mark.parametrize(("images", "each"), SIZES)
@pytest.mark.parametrize("band", [(0.01, 0.1), (0.1, 0.9), (0.9, 0.99)])
def test_right_or_wrong_intervals_cover_the_truth_90_to_98_percent_of_the_time(images, each, band):
    chance, questions, hits = np.random.default_rng(0), questions_on(images, each, scorer="match"), []
    for truth in chance.uniform(*band, 600):
        right = chance.random(len(questions)) < rates(chance, truth, images, each)
        low, high = pooled_interval(questions, as_scores(right))
        hits.append(low <= 100 * truth <= high)
    assert 0.90 <= np.mean(hits) <= 0.98


@pytest.mark.slow
@pytest.mark.parametrize(("images", "each"), SIZES)
def test_so_do_those_of_paired_differences_and_of_part_credit(images, each):
    chance, hits = np.random.default_rng(1), {"difference": [], "part credit": []}
    right_or_wrong, by_cer = (questions_on(images, each, scorer=name) for name in ("match", "cer"))
    for truth, share in chance.uniform(0.1, 0.9, (600, 2)):
        rate = rates(chance, truth, images, each)
        first, second = (as_scores(chance.random(len(rate)) < r) for r in (rate, rate * share))
        low, high = pooled_interval(right_or_wrong, first, minus=second)
        hits["difference"].append(low <= 100 * truth * (1 - share) <= high)
        low, high = pooled_interval(by_cer, as_scores(chance.beta(1e-3 + 9 * rate, 1e-3 + 9 * (1 - rate))))
        hits["part credit"].append(low <= 100 * truth <= high)
    assert all(0.90 <= np.mean(found) <= 0.98 for found in hits.values()), {
        k: np.mean(v) for k, v in hits.items()
    }


def test_with_one_question_an_image_it_is_wilsons_interval():
    low, high = pooled_interval(questions_on(100, scorer="match"), as_scores([0] * 100))
    assert (low, high) == (0, pytest.approx(3.70, abs=0.01))  # as printed in tables


@pytest.mark.parametrize("images", [2, 3, 21, 600])
@pytest.mark.parametrize(
    ("scorer", "score"), [("judge", Score(6, 8, 10)), ("match", Score(1, 1, 1)), ("cer", Score(0.5, 1, 1))]
)
def test_scores_that_all_agree_never_give_an_interval_of_no_width(images, scorer, score):
    questions = questions_on(images, 2, scorer=scorer)
    scored = {question.id: score for question in questions}
    for minus in (None, scored):
        assert all(
            high - low > 10 / images for low, high in category_intervals(questions, scored, minus).values()
        )


def test_an_average_is_no_surer_than_its_smallest_category():
    chance, hits = np.random.default_rng(2), []
    questions = questions_on(30, category=lambda image, _: "ocr" if image < 2 else "conv")
    for _ in range(400):
        scored = {question.id: Score(chance.uniform(1, 9), 10, 10) for question in questions}
        low, high = category_intervals(questions, scored)["average"]
        hits.append(low <= 50 <= high)
    assert np.mean(hits) >= 0.90


def test_the_formula_for_many_images_agrees_with_the_bootstrap(monkeypatch):
    chance, questions = (
        np.random.default_rng(3),
        questions_on(400, 2, category=lambda _, number: "ab"[number]),
    )
    first, second = (
        {q.id: Score(chance.integers(1, 11), chance.integers(6, 11), 10) for q in questions} for _ in "ab"
    )

    def widths():
        return [
            high - low
            for minus in (None, second)
            for low, high in category_intervals(questions, first, minus).values()
        ]

    resampled = widths()
    monkeypatch.setattr(intervals, "MOST_RESAMPLED_IMAGES", 0)
    assert widths() == pytest.approx(resampled, rel=0.05)


@pytest.mark.parametrize("images", [3, 6, 12, 24, 60])
def test_part_credit_that_is_alike_on_a_few_images_does_not_rule_out_a_failure_on_the_next(images):
    """Most photos lose the same field, and one in eight loses all."""
    chance, questions = np.random.default_rng(images), questions_on(images, 1, scorer="fields")
    half, hits = as_scores(np.full(images, 0.5)), {"score": [], "difference": []}
    for _ in range(400):
        scores = as_scores(np.where(chance.random(images) < 1 / 8, 0, 2 / 3))
        truth = 100 * 7 / 8 * 2 / 3
        low, high = pooled_interval(questions, scores)
        hits["score"].append(low <= truth <= high)
        low, high = pooled_interval(questions, scores, half)
        hits["difference"].append(low <= truth - 50 <= high)
    assert min(map(np.mean, hits.values())) >= 0.93
