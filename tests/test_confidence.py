"""What a report says of a model's confidence holds on new images."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest

from edge_heron.events import Answered
from edge_heron.records.answers import Field
from edge_heron.scoring.confidence import Trial, confidence_report
from tests.support.cli import invoke, report
from tests.support.scripted import ScriptedEngine

GRID = (np.arange(2000) + 0.5) / 2000
WORLDS = {  # how likely an answer is to be right, by its confidence, which is uniform
    "calibrated": lambda c: c,
    "mostly right": lambda c: np.minimum(1, 0.3 + 2 * c),
    "a gentle slope through the target": lambda c: 0.88 + 0.1 * c,
    "useless, just short of the target": lambda c: 0.94 + 0 * c,
    "surest when wrong": lambda c: np.where(c > 0.93, 0.4, 0.99),
}


def simulate(world, images, each, trials=150):
    """For each trial, the true precision at its threshold, or None."""
    dice = np.random.RandomState(0)
    for _ in range(trials):
        sure = dice.uniform(size=images)
        right = dice.uniform(size=images) < WORLDS[world](sure)
        answers = [Trial(str(n), float(sure[n]), bool(right[n])) for n in range(images)] * each
        threshold = confidence_report(answers).threshold
        yield threshold and WORLDS[world](GRID[threshold.value <= GRID]).mean()


@pytest.mark.slow
@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.parametrize(("images", "each"), [(30, 1), (120, 1), (120, 4), (600, 1)])
def test_a_threshold_reaches_its_precision_on_new_images_or_none_is_given(world, images, each):
    found = list(simulate(world, images, each))
    assert sum(bool(precision) and precision < 0.95 for precision in found) <= 0.1 * len(found)
    if world == "mostly right" and images == 600:
        assert sum(map(bool, found)) >= 0.85 * len(found)


def test_accuracy_rises_as_the_least_sure_are_set_aside_and_ties_are_not_ranked():
    ranked = confidence_report([Trial(str(n), n / 40, n >= 20) for n in range(40)])
    assert (list(ranked.accuracy.values()), ranked.auroc, ranked.helps) == (
        pytest.approx([50, 200 / 3, 100, 100]),
        1,
        True,
    )
    tied = confidence_report([Trial(str(n), 0.5, n < 20) for n in range(40)])
    assert (set(tied.accuracy.values()), tied.auroc, tied.helps) == ({50}, 0.5, False)


def test_noise_is_seldom_said_to_help():
    dice = random.Random(0)
    runs = ([Trial(str(n), dice.random(), dice.random() < 0.6) for n in range(40)] for _ in range(200))
    assert sum(bool(confidence_report(trials).helps) for trials in runs) <= 20


@pytest.mark.slow
@pytest.mark.parametrize("helps", [True, False])
def test_the_report_says_what_a_threshold_buys_or_that_confidence_does_not_help(monkeypatch, helps):
    from edge_heron.benchmarks.load import load_benchmark

    references = {q.id: json.loads(q.reference) for q in load_benchmark("tags").questions}

    class Reader(ScriptedEngine):
        def generate(self, *arguments):
            for event in super().generate(*arguments):
                if isinstance(event, Answered):
                    number = event.question_id
                    value = references[number] | ({} if number % 3 else {"value": -1})
                    sure = (0.9 if number % 3 else 0.2) if helps else number % 7 / 7
                    fields = {name: Field(each, sure) for name, each in value.items()}
                    yield Answered(
                        number, replace(event.answer, text=json.dumps(value), confidence=sure, fields=fields)
                    )

    monkeypatch.setattr("edge_heron.jobs.prepare.open_model", lambda *_: Reader("m"))
    invoke("run", "--model", "m", "--bench", "tags", "--name", "a")
    (entry,) = report("--precision", 90)
    said = " ".join(invoke("report", "--precision", 90).stdout.split())
    assert entry["confidence"]["helps"] == entry["field_confidence"]["value"]["helps"] == helps
    assert entry["field_confidence"]["label"]["helps"] is None
    if helps:
        threshold = entry["confidence"]["threshold"]
        assert (0.2 < threshold["value"] <= 0.9, threshold["precision"], threshold["tested_on"]) == (
            True,
            100,
            80,
        )
        assert "whole answer: for 90 % precision, accept a confidence of" in said
        assert "takes at least 345 images" in invoke("report", "--precision", 99).stdout
        assert "0.2 (label 0.2" in invoke("show", "a", 3).stdout
    else:
        assert entry["confidence"]["threshold"] is None
        assert "Confidence does not help here" in said


def test_a_few_photos_cannot_tell_that_confidence_is_useless():
    assert confidence_report([Trial(str(n), n / 10, n % 2 == 0) for n in range(7)]).helps is None
