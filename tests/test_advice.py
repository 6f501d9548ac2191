"""What a sweep recommends, on made-up scores."""

import itertools
import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from edge_heron.files.paths import default_cache
from edge_heron.files.stamps import weights_stamp
from edge_heron.records.sweeps import Candidate, SweepRecord
from edge_heron.reports.comparing import compare
from edge_heron.reports.leaderboard import report
from edge_heron.reports.sweeps import sweep_of, sweeps
from edge_heron.scoring.baseline import ConstantAnswer, best_constant_answer
from edge_heron.store.database import open_store
from tests.support.made_up import add_run, add_sweep, questions_on


def candidate(name, size, model="m", kl=0.0, seconds=1.0):
    figures = {"bytes": size, "peak_memory_bytes": size, "mean_kl": kl, "latency_s": seconds}
    return Candidate(model, name, path=f"/{name}", run=name, fingerprint=name, reference="f16", **figures)


def advice(questions, marks, candidates=None, asked=None, **limits):
    candidates = candidates or [candidate(name, 100 - size) for size, name in enumerate(marks)]
    with open_store(Path("absent.db"), create=False) as store:
        for name, given in marks.items():
            add_run(store, name, questions, given)
        return sweep_of(store, SweepRecord("b", tuple(candidates), 0.05, questions=asked, **limits))


def all_marked(questions, mark):
    return {question.id: (8, mark) for question in questions}


def clearly_below(questions, ours, theirs):
    """By a sign-flip test over images, which shares nothing with the intervals."""
    gaps = Counter()
    for q in (q for q in questions if ours.get(q.id) and theirs.get(q.id)):
        gaps[q.image] += ours[q.id][1] - theirs[q.id][1]
    values = np.array(list(gaps.values()), float)
    flipped = np.random.default_rng(0).choice([-1, 1], (4000, len(values))) @ values
    return np.mean(flipped <= values.sum()) < 0.002


@pytest.mark.slow
def test_no_simulated_sweep_ships_a_candidate_that_another_outscores():
    chance, outcomes = np.random.default_rng(0), Counter()
    for _ in range(150):
        images, small = int(chance.choice([1, 2, 4, 12, 20])), int(chance.choice([0, 0, 1, 2]))
        questions = questions_on(images, 2, lambda image, n, small=small: "ocr" if image < small else "ab"[n])
        ease, marks = chance.normal(0, 1, images), {}
        for name in ("q8", "q5", "q4"):
            mean, failing = chance.choice([3, 6, 6.5, 7]), chance.choice([0, 0.05, 0.3])
            drawn = np.clip(np.round(mean + np.repeat(ease, 2) + chance.normal(0, 1, 2 * images)), 1, 10)
            marks[name] = {q.id: None if chance.random() < failing else (8, drawn[q.id]) for q in questions}
        found = advice(questions, marks)
        choice = found.recommended_run
        assert choice or found.outcome == "unscored"
        rivals = [name for name in marks if choice and name != choice]
        assert not any(clearly_below(questions, marks[choice], marks[rival]) for rival in rivals), found
        said = " ".join(found.evidence)
        assert images > 1 or "It beat" not in said
        outcomes.update(words for words in ("It beat", "could be chance") if words in said)
    assert min(outcomes.values()) >= 5, outcomes
    assert len(outcomes) == 2


@pytest.mark.parametrize("flaw", ["a failed verdict", "a category of one image"])
def test_one_flaw_does_not_make_a_far_worse_score_a_tie(flaw):
    questions = questions_on(10, 3, lambda image, _: "ocr" if image == 0 and "category" in flaw else "conv")
    worse = all_marked(questions, 3) | ({0: None} if "verdict" in flaw else {})
    found = advice(questions, {"q8": all_marked(questions, 8), "q2": worse})
    assert (found.recommended, "It beat q2 by 62.5 points" in found.evidence[0]) == ("q8", True)


def test_a_lead_within_the_noise_is_not_called_a_win():
    questions = questions_on(12)
    marks = {
        name: {q.id: (8, 4 + (q.id * step) % 5) for q in questions} for name, step in (("q8", 1), ("q4", 2))
    }
    found = advice(questions, marks)
    assert (found.recommended, found.candidates[1].score > found.candidates[0].score) == ("q4", True)
    assert found.evidence[0].endswith("more than q8, but that could be chance.")


def test_the_better_model_wins_until_a_limit_rules_it_out():
    questions = questions_on(10, 2)
    candidates = [
        candidate("big8", 900, "big", seconds=4),
        candidate("big4", 700, "big", kl=0.2, seconds=3),
        candidate("small", 300, "small"),
    ]
    marks = {name: all_marked(questions, mark) for name, mark in (("big8", 7), ("big4", 7), ("small", 3))}
    for limits, run in (
        ({}, "big8"),
        ({"max_memory": 800}, "big4"),
        ({"max_latency": 2}, "small"),
        ({"max_latency": 0.5}, None),
    ):
        found = advice(questions, marks, candidates, **limits)
        assert (found.recommended_run, found.recommended_path) == (run, run and f"/{run}")
    evidence = advice(questions, marks, candidates, max_latency=2).evidence[0]
    assert "50.0 points less than big big8 (outside the limits)" in evidence


def test_a_candidate_that_another_beats_on_every_count_is_marked():
    questions = questions_on(4)
    candidates = [
        candidate("a", 900, "a", seconds=2),
        candidate("b", 500, "b"),
        candidate("c", 950, "c", seconds=0.5),
    ]
    found = advice(questions, {name: all_marked(questions, 4 + (name == "b")) for name in "abc"}, candidates)
    assert [candidate.beaten_by for candidate in found.candidates] == ["b b", None, None]


def test_references_that_all_got_zero_are_named_as_the_cause():
    questions = questions_on(4, 2, lambda _, number: "ab"[number])
    with open_store(Path("absent.db"), create=False) as store:
        add_run(store, "zero", questions, {q.id: (8 * (q.id % 2), 5) for q in questions})
        add_run(store, "fine", questions, all_marked(questions, 9))
        for names in itertools.permutations(["zero", "fine"]):
            (pair,) = compare(store, names).pairs
            assert (pair.verdict, pair.remark) == ("cannot tell", "every reference in a got 0")


@pytest.mark.parametrize(
    ("drifts", "choice"),
    [
        ({"q8": None, "q4": None, "q2": None}, "q8"),
        ({"q8": 0.001, "q4": 0.01, "q2": None}, "q4"),
        ({"q8": None, "q4": 0.2, "q2": 0.9}, "q8"),
        ({"q8": 0.1, "q4": None, "q2": None}, "q8"),
    ],
)
@pytest.mark.parametrize("scored", [False, True])
def test_drift_that_was_not_measured_is_not_taken_for_none(drifts, choice, scored):
    questions = questions_on(8)
    marks = {name: all_marked(questions, 6) if scored else {} for name in drifts}
    found = advice(questions, marks, [candidate(name, int(name[1]), kl=kl) for name, kl in drifts.items()])
    assert found.recommended_run == choice
    assert ("original model was not measured" in found.reason) == (drifts[choice] is None)


def test_a_path_whose_weights_have_changed_is_not_offered(tmp_path):
    (weights := tmp_path / "decoder.gguf").write_text("measured")
    measured = replace(candidate("q8", 8), path=str(tmp_path), stamp=weights_stamp(tmp_path))
    assert advice(questions_on(2), {"q8": {}}, [measured]).recommended_path == str(tmp_path)
    weights.write_text("converted again")
    found = advice(questions_on(2), {"q8": {}}, [measured])
    assert (found.recommended_path, found.choice.serve) == (None, None)
    assert "have changed since they were measured" in found.remarks[0]


def test_a_candidate_that_is_beaten_on_every_count_is_not_chosen_even_if_its_model_scores_best():
    questions = questions_on(10)
    marks = {name: all_marked(questions, 6) for name in ("big8", "big4", "small")}
    marks["big8"] |= {0: (8, 8)}
    marks["small"] |= {0: (8, 7)}
    candidates = [
        candidate("big8", 900, "big", kl=0.2, seconds=4),
        candidate("big4", 700, "big", seconds=3),
        candidate("small", 300, "small"),
    ]
    found = advice(questions, marks, candidates)
    assert (found.candidates[1].beaten_by, found.choice.beaten_by) == ("small small", None)


@pytest.mark.parametrize(
    ("seconds", "prefer", "choice"),
    [(1.9, None, "q8"), (1.04, None, "q4"), (1.9, "size", "q4"), (1.9, "memory", "q4"), (1.9, "speed", "q8")],
)
def test_the_fastest_is_taken_and_within_the_noise_the_smallest(seconds, prefer, choice):
    questions = questions_on(8)
    candidates = [candidate("q8", 8, kl=0.001), candidate("q4", 4, kl=0.01, seconds=seconds)]
    marks = dict.fromkeys(("q8", "q4"), all_marked(questions, 6))
    assert advice(questions, marks, candidates, prefer=prefer).recommended_run == choice


def test_a_preference_reaches_another_model_only_if_its_score_cannot_be_told_from_the_best():
    questions = questions_on(10)
    candidates = [candidate("big", 900, "big"), candidate("small", 300, "small")]
    for lower, prefer, choice in ((1, None, "big"), (1, "size", "small"), (10, "size", "big")):
        marks = {
            "big": all_marked(questions, 7),
            "small": all_marked(questions, 7) | dict.fromkeys(range(lower), (8, 5)),
        }
        assert advice(questions, marks, candidates, prefer=prefer).recommended_run == choice


def test_with_no_scores_nothing_chooses_among_models_and_nothing_is_shipped():
    questions, two = questions_on(4), [candidate("a", 9, "a"), candidate("b", 3, "b")]
    found = advice(questions, {"a": {}, "b": {}}, two)
    assert (found.recommended_path, found.passed) == (None, True)
    found = advice(questions, {"a": {}}, two[:1], min_score=1)
    assert (found.recommended_path, found.passed, "Ship" in found.card.headline) == (None, False, False)


def test_every_score_is_on_the_questions_that_all_have_and_the_rest_may_be_wrong():
    questions = questions_on(40)
    marks = {
        "q8": all_marked(questions[:10], 8) | all_marked(questions[10:], 2),
        "q4": all_marked(questions[:10], 8),
    }
    found = advice(questions, marks, min_score=50)
    assert ([c.score for c in found.candidates], found.questions, found.outcome) == (
        [100, 100],
        10,
        "unproven",
    )
    assert advice(questions, marks, min_score=50, asked=tuple(range(10))).outcome == "ship"


@pytest.mark.parametrize(
    ("least", "outcome"), [(None, "best"), (70, "ship"), (78, "unproven"), (95, "below minimum")]
)
def test_ship_is_said_only_when_the_interval_clears_the_minimum_with_room_for_luck(least, outcome):
    add_sweep({"a": 37, "b": 30, "c": 20}, 40, min_score=least)
    with open_store(default_cache()) as store:
        (found,) = sweeps(store, report(store)).values()
    assert found.candidates[0].interval[0] > 78  # alone, it would have cleared that
    assert (found.outcome, found.passed) == (outcome, outcome in ("best", "ship"))
    assert found.card.headline.startswith("Ship") == (outcome == "ship")
    assert (found.recommended_run, found.card.run) == ("a" if found.passed else None, "a")


def test_a_model_that_does_no_better_than_one_answer_to_everything_is_not_recommended():
    add_sweep({"a": 1}, 40, min_score=0)
    with open_store(default_cache()) as store:
        (found,) = sweeps(store, report(store)).values()
    assert (found.recommended_run, found.passed) == (None, False)
    assert "It got 1 of 40 right" in found.card.result
    assert "Giving the answer 100 every time would score 2.5" in found.reason


def test_the_card_names_a_category_that_fails_and_a_sweep_of_only_some_questions():
    questions = [replace(q, category="night" if q.id < 5 else "day") for q in questions_on(40)]
    marks = {"a": all_marked(questions[:5], 1) | all_marked(questions[5:], 8)}
    assert "It scores much lower in some categories: “night” 12.5." in advice(questions, marks).card.cautions
    cautions = advice(questions, marks, asked=tuple(range(5, 15))).card.cautions
    assert cautions == ["This sweep asked only 10 of the benchmark's 40 questions."]


def test_a_beaten_candidate_is_not_called_the_best_even_where_none_is_good_enough():
    questions = questions_on(40)
    marks = dict.fromkeys(("slow", "fast"), all_marked(questions, 4))
    found = advice(questions, marks, [candidate("slow", 9, seconds=2), candidate("fast", 9)], min_score=90)
    assert (found.outcome, found.card.run) == ("below minimum", "fast")


def test_the_constant_answer_takes_each_fields_commonest_value():
    values = [("tea", 1), ("tea", 2), ("milk", 3), ("eggs", 3)]
    questions = [
        replace(q, reference=json.dumps({"item": item, "price": price}))
        for q, (item, price) in zip(questions_on(4, scorer="fields"), values, strict=True)
    ]
    assert best_constant_answer(questions) == ConstantAnswer('{"item": "tea", "price": 3}', 50)
