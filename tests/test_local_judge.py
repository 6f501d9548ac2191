"""A judge that runs on the device, and the test that it must pass."""

import json
import random
import re
from dataclasses import replace

import pytest

from edge_heron.events import Answered, ignore
from edge_heron.judge.entrance_test import CASES, require_competence
from edge_heron.records.judges import Marks, Verdict
from edge_heron_models.errors import EdgeHeronError
from tests.support import toy_gguf
from tests.support.cli import export, invoke, refusal, report
from tests.support.data import write_rows
from tests.support.made_up import write_table
from tests.support.scripted import ScriptedEngine

BAD = {case.bad for case in CASES}


def passes(mark, settles=False):
    def verdict(question, answer):
        points = mark(question, answer)
        return Verdict("marked", "", Marks(1, int(points > 5)) if settles else Marks(9, points))

    try:
        require_competence("it", verdict, settles, ignore)
    except EdgeHeronError:
        return False
    return True


@pytest.mark.parametrize("settles", [False, True])
def test_the_test_refuses_judges_that_do_not_read(settles):
    dice = random.Random(0)
    assert passes(lambda q, a: 2 if a in BAD else 8, settles)
    assert not any(passes(lambda q, a, n=n: n, settles) for n in range(1, 11))
    assert not any(passes(lambda q, a: dice.randint(1, 10), settles) for _ in range(2000))
    assert not any(passes(lambda q, a, n=n: 9 if len(a) > n else 1, settles) for n in range(90))
    assert not any(passes(lambda q, a, n=n: 9 if len(a) < n else 1, settles) for n in range(90))
    assert not passes(lambda q, a: 2 if a in BAD and a.isascii() else 8, settles)  # English alone


@pytest.fixture
def model(monkeypatch, tmp_path):
    """A competent judge, which notes each answer that it is shown and can be told to die."""

    class Competent(ScriptedEngine):
        def generate(self, conversations, wanted, decoding, choices=None):
            text = conversations[0][-1].parts[0]
            answer = re.search(r"\[(?:Assistant 2|Reply)\]\n(.*)", text)[1]
            if len(shown) == self.dies_at:
                raise KeyboardInterrupt
            shown.append(answer)
            said = {"assistant_1": 8, "assistant_2": 1 if answer in BAD else 6}
            if "verdict" in decoding.schema:
                said = {"verdict": "no" if answer in BAD else "yes"}
            *_, ending = super().generate(conversations, wanted, decoding)
            yield Answered(0, replace(ending.answer, text=json.dumps(said)))

    engine = Competent("small-judge")
    shown = engine.shown = []
    engine.dies_at = None
    engine.path = tmp_path / "judge.gguf"
    engine.path.touch()
    monkeypatch.setattr("edge_heron.jobs.sync.local.open_model", lambda *_: engine)
    return engine


def test_it_marks_a_run_resumes_and_stands_beside_other_judges(
    imported, model, judge, bench, answers, tmp_path
):
    model.dies_at = 2 * len(CASES) + 4
    invoke("sync", "--judge", model.path, status=130)
    assert report()[0]["judged"] == 4
    model.dies_at = None
    assert "5 new verdicts from small-judge" in invoke("sync", "--judge", model.path).stderr
    assert len(model.shown) == 2 * len(CASES) + 9
    assert judge.requests == []
    (entry,) = report()
    assert (entry["judge_endpoint"], entry["scores"]["average"], entry["cost_usd"]) == ("this device", 75, 0)
    write_rows(tmp_path / "reviews.jsonl", [row | {"tuple": [10, 5]} for row in export("mine", "--reviews")])
    reviews = ("--reviews", tmp_path / "reviews.jsonl", "--judge", "gpt-4")
    invoke("import", answers, "--bench", bench, "--name", "mine", *reviews)
    (pair,) = json.loads(invoke("compare", "mine", "--json").stdout)["judges"]
    assert ({pair["a"], pair["b"]}, abs(pair["pooled"])) == ({"gpt-4", "small-judge"}, 25)
    invoke("sync")  # GPT-4 is still the default, and starts afresh
    assert [body["model"] for body in judge.chats] == ["gpt-4o-2024-11-20"] * 9


def test_it_settles_unclear_answers_after_a_test_of_that_task(model, tmp_path):
    bench = write_table(tmp_path / "t", [{"id": 0, "image": "0.png", "question": "How many?", "answer": 5}])
    write_rows(tmp_path / "a.jsonl", [{"question_id": 0, "text": "5 or 6"}])
    invoke("import", tmp_path / "a.jsonl", "--bench", bench, "--name", "a")
    invoke("sync", "--judge", model.path)
    assert model.shown == []
    invoke("sync", "--judge", model.path, "--unclear")
    assert (len(model.shown), report()[0]["settled_by"]) == (2 * len(CASES) + 1, {"small-judge": 1})


def test_a_real_model_writes_marks_in_the_form_and_random_weights_are_refused(imported, judge, tmp_path):
    pair = toy_gguf.write_pair(tmp_path / "pair")
    line = refusal("sync", "--judge", pair)
    assert re.search(r"failed the test for judges.*got \d+ against the reference's \d+", line)
    assert (judge.requests, report()[0]["judge"]) == ([], None)


@pytest.mark.parametrize("option", ["--batch", "--watch"])
def test_what_is_for_servers_is_refused(imported, model, option):
    assert re.search("served judge|local judge", refusal("sync", "--judge", model.path, option))


def test_a_mistyped_file_is_not_taken_for_a_model_of_openais(imported, judge, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    assert "bundle folder, a GGUF file" in refusal("sync", "--judge", "judge.gguf")
