"""The decision over simulated sweeps, whose true scores are known."""

from collections import Counter

import numpy as np
import pytest

from edge_heron.records.scores import Score
from edge_heron.records.sweeps import Candidate
from edge_heron.reports.contest import Contest
from edge_heron.reports.decision import Goal, decide
from tests.support.made_up import questions_on

pytestmark = pytest.mark.slow
RIGHT, WRONG = Score(1, 1, 1), Score(0, 1, 1)


def simulate(chance, size, least, true_scores):
    images, each = int(chance.choice([8, 24, 60])), int(chance.choice([1, 1, 3]))
    questions = questions_on(images, each, scorer="match")
    candidates, scores = [], {}
    unclear = chance.choice([0, 0, 0.2])
    for number, truth in enumerate(true_scores):
        run = f"run{number}"
        # An image's questions mostly stand or fall together.
        luck = np.where(
            chance.random(images * each) < 0.7,
            np.repeat(chance.random(images), each),
            chance.random(images * each),
        )
        scores[run] = {
            q.id: RIGHT
            if 100 * luck[q.id] < truth
            else Score(0, 1, 1, unclear=True, unclear_answer=run)
            if chance.random() < unclear
            else WRONG
            for q in questions
        }
        if number and chance.random() < 0.1:
            scores[run] = scores[f"run{number - 1}"] if true_scores[number - 1] == truth else scores[run]
        candidates.append(
            Candidate(
                f"model{number // 3}",
                f"q{number % 3}",
                run=run,
                bytes=int(chance.choice([200, 400, 800])),
                peak_memory_bytes=int(chance.choice([500, 900])),
                latency_s=float(chance.choice([1, 1.02, 2, 4])),
                mean_kl=[None, 0.001, 0.02, 0.3][chance.integers(4)],
                excluded=[None, "it failed", "too slow"][chance.choice(3, p=[0.8, 0.1, 0.1])]
                if size < 24
                else None,
            )
        )
    contest = Contest(questions, scores, [c.run for c in candidates if c.excluded])
    candidates = list(map(contest.with_score, candidates))
    goal = Goal(0.05, least, [None, None, "speed", "size", "memory"][chance.integers(5)])
    return candidates, decide(candidates, contest.between, goal)


def is_beaten(ours, theirs):
    """Written from the manual's words, apart from the code under test."""
    counts = [
        (-theirs.score, -ours.score),
        (theirs.bytes, ours.bytes),
        (theirs.peak_memory_bytes, ours.peak_memory_bytes),
        (theirs.latency_s, ours.latency_s),
    ]
    if ours.model == theirs.model and theirs.mean_kl is None and ours.score == theirs.score:
        return False  # drift is all that could tell them apart, and it is unknown
    if ours.model == theirs.model and (ours.mean_kl, theirs.mean_kl) != (None, None):
        if None in (ours.mean_kl, theirs.mean_kl):
            return False
        counts.append((theirs.mean_kl, ours.mean_kl))
    return all(a <= b for a, b in counts) and any(a < b for a, b in counts)


@pytest.mark.parametrize("size", [1, 3, 9, 24])
def test_it_never_picks_a_beaten_or_excluded_candidate_and_seldom_ships_one_below_the_minimum(size):
    chance, seen = np.random.default_rng(size), Counter()
    for trial in range(500):
        least = float(chance.choice([30, 60, 80]))
        is_borderline = trial < 300  # the worst case: every one falls just short
        truths = (
            [least - 0.01] * size if is_borderline else chance.choice([20, least - 1, 85, 99], size).tolist()
        )
        candidates, decision = simulate(chance, size, least if is_borderline or trial % 2 else None, truths)
        seen[decision.outcome] += 1
        if choice := decision.choice:
            assert not choice.excluded
            assert not any(is_beaten(choice, other) for other in candidates if not other.excluded)
        if decision.outcome == "ship" and truths[candidates.index(choice)] < least:
            seen["wrongly"] += 1
    print(size, dict(seen))
    assert seen["wrongly"] <= 0.05 * 300
    assert min(seen["ship"], seen["best"], seen["unproven"]) >= 10
