"""Scores by rule, wherever scores go."""

import csv
import io
import json
import re
import shutil

import pytest

from edge_heron import api
from edge_heron.events import Answered
from tests.support.cli import export, invoke, refusal, report, texts
from tests.support.data import write_rows
from tests.support.made_up import write_table
from tests.support.pilot import drive
from tests.support.scripted import ScriptedEngine
from tests.support.toys import picture

pytestmark = pytest.mark.usefixtures("scripted")
ROWS = [
    {"id": n, "image": f"{n}.png", "question": f"何個ありますか？{'あ' * n}", "answer": n + 2}
    for n in range(13)
]


@pytest.fixture
def counted(tmp_path):
    return write_table(tmp_path / "counts", ROWS)


@pytest.fixture
def says(monkeypatch):
    """Each model answers from its list, by the question's length."""

    def script(**replies):
        real = ScriptedEngine.generate

        def generate(self, conversations, *arguments):
            for event in real(self, conversations, *arguments):
                if isinstance(event, Answered):
                    text = replies[self.weights][event.question_id]
                    event = Answered(
                        event.question_id, type(event.answer)(**vars(event.answer) | {"text": text})
                    )
                yield event

        monkeypatch.setattr(ScriptedEngine, "generate", generate)

    script(good=[f"{n + 2}個です。" for n in range(7)] + ["99個"] * 5 + ["13個か14個"], poor=[""] * 13)


def run(model, bench, *options, status=0):
    return invoke("run", "--model", model, "--bench", bench, "--name", model, *options, status=status).stderr


@pytest.mark.slow
def test_a_score_appears_in_every_format_and_nothing_is_sent(says, counted, judge, tmp_path):
    assert "7 of 13 right, 1 unclear (up to 61.5); 53.8 (95 % interval" in run("good", counted)
    (entry,) = report()
    assert (entry["judge"], entry["correct"], entry["judged"], entry["cost_usd"]) == ("rules", 7, 13, None)
    assert entry["scores"]["average"] == entry["pooled"] == pytest.approx(700 / 13)
    invoke("report", "--html", tmp_path / "page.html")
    for text in (invoke("report").stdout, (tmp_path / "page.html").read_text(encoding="utf-8")):
        assert "7 of 13 right" in text
    (row,) = csv.DictReader(io.StringIO(invoke("report", "--csv").stdout))
    assert row["correct"] == "7"
    assert [row["rule"]["score"] for row in export("good")] == [1] * 7 + [0] * 6
    assert "99" in export("good")[7]["rule"]["extracted"]
    assert [row["tuple"] for row in export("good", "--reviews")][6:8] == [[1, 1], [1, 0]]
    invoke("merge", tmp_path / "home/cache.db", "--db", tmp_path / "merged.db")
    assert report("--db", tmp_path / "merged.db") == report()
    invoke("sync")
    assert judge.requests == []

    async def scenario(user):
        await user.press("4")
        await user.sees("7 of 13 right")
        await user.press("3")
        await user.sees("rules: right")

    drive(scenario)


def test_two_runs_are_compared_and_their_troubles_are_counted(says, counted):
    run("good", counted)
    assert "Signs of trouble in its answers: 100 % empty" in run("poor", counted)
    (pair,) = json.loads(invoke("compare", "good", "poor", "--json").stdout)["pairs"]
    assert (pair["higher"], pair["judge"]) == ("good", "rules")
    assert [entry["signs"]["empty"] for entry in report()] == [0, 1]


def test_unlike_scores_are_never_averaged_and_only_judged_rows_are_sent(tmp_path, judge):
    kinds = [{"scorer": "match"}, {"scorer": "match"}, {"scorer": "cer"}, {"context": "a picture"}]
    bench = write_table(tmp_path / "mixed", [row | kind for row, kind in zip(ROWS, kinds, strict=False)])
    answers = write_rows(
        tmp_path / "a.jsonl", [{"question_id": n, "text": text} for n, text in enumerate("2945")]
    )
    invoke("import", answers, "--bench", bench, "--name", "a")
    assert [(entry["judge"], entry["questions"]) for entry in report()] == [
        ("rules", 2),
        ("rules:cer", 1),
        (None, 1),
    ]
    invoke("sync")
    assert (len(judge.chats), [entry["pooled"] for entry in report()]) == (1, [50, 100, 75])


def test_scores_follow_a_corrected_reference_with_no_new_run(says, counted):
    run("good", counted)
    before = report()[0]
    write_table(counted, [row | ({"answer": 99} if row["id"] == 7 else {}) for row in ROWS])
    assert "good now follows the edited counts" in invoke("report").stderr
    assert (report()[0]["correct"], report()[0]["device"]) == (8, before["device"])
    assert before["device"]


def test_with_no_scores_compare_lists_the_answers_that_differ(bench):
    run("a", bench)
    run("b", bench, "--limit", 4)
    printed = invoke("compare", "a", "b", "--top", 1).stdout
    assert "4 of 4 answers differ" in printed
    assert f"B: {texts('b')[0]}" in printed


def test_runs_on_other_pictures_are_never_ranked_merged_or_shown_together(counted, tmp_path):
    def page_of_a():
        invoke("report", "--html", tmp_path / "page.html", "--run", "a")
        return re.findall('data:image/jpeg[^"]+', (tmp_path / "page.html").read_text(encoding="utf-8"))

    other = shutil.copytree(counted, tmp_path / "other")
    picture(99).save(other / "3.png")
    run("a", counted)
    before = page_of_a()
    run("b", counted, "--images", other)
    assert len(set(re.findall(r"scored by rule \(match\), pictures \w+", invoke("report").stdout))) == 2
    assert "different pictures under the same names, such as 3.png" in refusal("compare", "a", "b")
    assert page_of_a() == before
    run("a", counted, "--images", other, "--db", tmp_path / "other.db")
    assert "has other pictures there" in invoke("merge", tmp_path / "other.db", status=1).stderr
    for folder in (counted, other):
        picture(98).save(folder / "3.png")
    assert page_of_a() == before[:3] + before[4:]


def test_a_name_that_a_live_run_holds_is_refused(counted):
    refusals = []

    def meanwhile(event):
        if isinstance(event, Answered) and not refusals:
            refusals.append(run("b", counted, "--name", "a", "--replace", status=1))

    api.run("a", counted, name="a", on_event=meanwhile)
    assert "another command is working on the run 'a'" in refusals[0]
    assert [(entry["model"]["source"], entry["answered"]) for entry in report()] == [("a", 13)]


def test_a_run_that_takes_cached_answers_takes_their_measurements(counted):
    run("a", counted)
    run("a", counted, "--name", "again")
    first, again = report()
    assert again["device"] == first["device"] is not None


def test_two_prompts_are_two_runs_on_one_benchmark(counted):
    for options in (
        (),
        ("--prompt", "{question} 数字だけで {答えて}"),
        ("--system", "短く", "--temperature", 0.5, "--seed", 3),
    ):
        assert "13 answered" in invoke("run", "--model", "a", "--bench", counted, *options).stderr
    entries = report()
    assert len({entry["benchmark_key"] for entry in entries}) == 1
    assert (
        sum("--system '短く' --temperature 0.5 --seed 3" in entry["reproduce"][0] for entry in entries) == 1
    )
    assert "must hold {question}" in refusal(
        "run", "--model", "a", "--bench", counted, "--prompt", "x", status=2
    )


def test_a_cut_off_answer_is_marked_wherever_it_is_shown(bench, tmp_path):
    for name in ("a", "b"):
        rows = [{"question_id": 0, "text": f"途中{name}", "metadata": {"stop_reason": "length"}}]
        invoke("import", write_rows(tmp_path / "a.jsonl", rows), "--bench", bench, "--name", name)
    invoke("report", "--html", tmp_path / "page.html")
    for text in (invoke("compare", "a", "b").stdout, (tmp_path / "page.html").read_text(encoding="utf-8")):
        assert text.count("cut off at the length limit") == 2
    assert {
        row["cut_off"] for row in csv.DictReader(io.StringIO(invoke("report", "--csv", "--answers").stdout))
    } == {"1"}

    async def scenario(user):
        await user.press("3")
        await user.sees("cut off at the length limit")

    drive(scenario)
