"""What a sweep recommends, on made-up scores."""

import itertools
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from edge_heron.files.stamps import weights_stamp
from edge_heron.records.sweeps import Candidate, SweepRecord
from edge_heron.reports.comparing import compare
from edge_heron.reports.sweeps import sweep_of
from edge_heron.store.database import open_store
from tests.support.made_up import add_run, questions_on


def candidate(name, size, model="m", kl=0.0, seconds=1.0):
    figures = {"bytes": size, "peak_memory_bytes": size, "mean_kl": kl, "latency_s": seconds}
    return Candidate(model, name, path=f"/{name}", run=name, fingerprint=name, reference="f16", **figures)


def advice(questions, marks, candidates=None, **limits):
    candidates = candidates or [candidate(name, 100 - size) for size, name in enumerate(marks)]
    with open_store(Path("absent.db"), create=False) as store:
        for name, given in marks.items():
            add_run(store, name, questions, given)
        return sweep_of(store, SweepRecord("b", tuple(candidates), 0.05, **limits))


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
        rivals = [name for name in marks if name != choice]
        assert not any(clearly_below(questions, marks[choice], marks[rival]) for rival in rivals), found
        if "scores highest" in found.reason:
            assert images > 1
        if images == 1:
            assert any(words in found.reason for words in ("cannot tell", "no score", "not in yet")), found
        outcomes.update(
            words
            for words in ("highest", "indistinguishable", "cannot tell", "Smaller")
            if words in found.reason
        )
    assert min(outcomes.values()) >= 5, outcomes
    assert len(outcomes) == 4


@pytest.mark.parametrize("flaw", ["a failed verdict", "a category of one image"])
def test_one_flaw_does_not_make_a_far_worse_score_a_tie(flaw):
    questions = questions_on(10, 3, lambda image, _: "ocr" if image == 0 and "category" in flaw else "conv")
    worse = all_marked(questions, 3) | ({0: None} if "verdict" in flaw else {})
    found = advice(questions, {"q8": all_marked(questions, 8), "q2": worse})
    assert (found.recommended, "scores highest, beyond the noise" in found.reason) == ("q8", True)


def test_a_lead_within_the_noise_is_not_called_highest_and_says_what_would_settle_it():
    questions = questions_on(12)
    marks = {
        name: {q.id: (8, 4 + (q.id * step) % 5) for q in questions} for name, step in (("q8", 1), ("q4", 2))
    }
    found = advice(questions, marks)
    assert (found.recommended, found.candidates[1].score > found.candidates[0].score) == ("q4", True)
    assert "indistinguishable from q8's" in found.reason
    assert "highest" not in found.reason
    assert "more images would settle it" in found.evidence[0]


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
    assert (
        "outside the limits: -50.0 points" in advice(questions, marks, candidates, max_latency=2).evidence[0]
    )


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
    assert ("drift was not measured" in found.reason) == (drifts[choice] is None)


def test_a_path_whose_weights_have_changed_is_not_offered(tmp_path):
    (weights := tmp_path / "decoder.gguf").write_text("measured")
    measured = replace(candidate("q8", 8), path=str(tmp_path), stamp=weights_stamp(tmp_path))
    assert advice(questions_on(2), {"q8": {}}, [measured]).recommended_path == str(tmp_path)
    weights.write_text("converted again")
    found = advice(questions_on(2), {"q8": {}}, [measured])
    assert (found.recommended_path, found.choice.serve) == (None, None)
    assert "have changed since they were measured" in found.remarks[0]
