"""A folder of images with one table."""

import json
import shutil
import unicodedata
from pathlib import Path

import pytest

from edge_heron.benchmarks.load import load_benchmark
from tests.support.cli import export, invoke, refusal, report
from tests.support.data import parse_rows, write_rows
from tests.support.judge import completion
from tests.support.toys import picture

TABLE = """id,image,question,context,category,reference
1,棚.png,何が並んでいますか？,本が並んだ棚。,在庫,本です。
2,棚.png,いくつありますか？,,数,
3,バス.png,何色ですか？,赤いバス。,在庫,
"""


@pytest.fixture
def own(tmp_path):
    (tmp_path / "shop").mkdir()
    for number, name in enumerate(("棚.png", "バス.png")):
        picture(number).save(tmp_path / "shop" / name)
    (tmp_path / "shop/questions.csv").write_text(TABLE, encoding="utf-8")
    return tmp_path / "shop"


@pytest.fixture
def run(toy_bundle, own):
    return ("run", "--model", toy_bundle, "--bench", own, "--name", "toy", "--max-new-tokens", 3)


def writes_references(body):
    return completion("8 4" if "[Assistant 1]" in str(body) else "書かれた正解")


def test_missing_references_are_written_once_from_the_context_and_labelled(run, own, judge):
    invoke(*run)
    judge.reply = writes_references
    plan = invoke("sync", "--dry-run", "--judge", "gpt-6-sol")
    assert (len(parse_rows(plan.stdout)), "2 more would follow" in plan.stderr) == (3, True)
    assert "2 reference answers written" in invoke("sync").stderr
    assert (
        judge.chats[0]["messages"][1]["content"]
        == "[Context]\n本が並んだ棚。\n\n[Question]\nいくつありますか？"
    )
    assert sum("[Assistant 1]\\n書かれた正解" in str(body) for body in judge.chats) == 2
    (entry,) = report()
    assert (entry["model_written_references"], entry["scores"]["数"], entry["scores"]["average"]) == (
        2,
        50,
        50,
    )
    assert export("toy", "--reviews")[1]["answer1_id"] == "model-written by gpt-4o-2024-11-20"
    assert "2 references are model-written" in invoke("report").stdout
    assert "conv" not in invoke("report").stdout
    (own / "questions.csv").write_text(TABLE + "4,バス.png,何台？,,数,一台\n", encoding="utf-8")
    invoke(*run)
    invoke("sync")
    assert (len(judge.chats), report()[0]["judged"]) == (6, 4)


def test_a_reference_that_is_refused_leaves_its_question_unjudged(run, judge):
    invoke(*run)
    judge.reply = lambda body: (
        completion(None, refusal="No.") if "バス" in str(body) else writes_references(body)
    )
    assert "No reference for question 3" in invoke("sync", status=1).stderr
    assert report()[0]["judged"] == 2


def test_written_references_come_back_with_a_merge(run, judge, home, tmp_path):
    invoke(*run)
    judge.reply = writes_references
    invoke("sync", "--db", carried := shutil.copy(home / "cache.db", tmp_path / "carried.db"))
    invoke("merge", carried)
    assert report() == report("--db", carried)


def test_ids_come_from_the_content_where_the_table_has_none(own):
    rows = [{"image": "棚.png", "question": text, "context": "棚。"} for text in ("何？", "どこ？")]
    (own / "questions.csv").unlink()
    write_rows(own / "mine.jsonl", rows)
    first = load_benchmark(own)
    write_rows(own / "mine.jsonl", rows[::-1])
    assert load_benchmark(own).key == first.key
    assert {(q.id[:2], q.category) for q in first.questions} == {("棚-", "general")}


def test_a_rule_file_replaces_the_rubric(own):
    (own / "rule.json").write_text(json.dumps({"数": {"role": "A", "prompt": "Count."}}))
    assert [q.rubric.prompt == "Count." for q in load_benchmark(own).questions] == [False, True, False]


def test_file_names_match_however_macos_or_windows_wrote_them(run, own):
    (own / "images").mkdir()
    (own / "バス.png").rename(own / "images" / unicodedata.normalize("NFD", "バス.png"))
    (own / "棚.png").rename(own / "images/棚.PNG")
    assert "3 answered" in invoke(*run).stderr


def test_a_broken_image_fails_its_own_questions_by_name(run, own):
    (own / "棚.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    assert "棚.png" in refusal(*run)
    assert [row["question_id"] for row in export("toy")] == [3]


def test_a_link_may_not_lead_out_of_the_folder(run, own, tmp_path):
    (own / "棚.png").symlink_to((own / "棚.png").rename(tmp_path / "private.png"))
    assert "leaves the benchmark's folder" in refusal(*run)


def test_check_lists_every_problem_at_once(own):
    assert "No problems: 3 questions on 2 images" in invoke("check", own).stdout
    faults = "3,棚.png,重複,,数,\n5,../x.png,,文,average,\n6,無い.png,何？,文,,\n7,棚.png,a, b,文,,\n"
    (own / "questions.csv").write_text(TABLE.replace("reference", "refrence") + faults, encoding="utf-8")
    printed = invoke("check", own, status=1).stdout
    for cause in (
        '"refrence" is not known',
        "line 5: the id 3 is already on line 4",
        "line 6: the image '../x.png' lies outside",
        'line 6: "question" is empty',
        'line 6: "average"',
        "line 8: 7 cells under 6 columns",
        "無い.png",
    ):
        assert cause in printed
    assert len(printed.splitlines()) == 7


def test_init_writes_a_benchmark_that_passes_and_never_overwrites(tmp_path):
    invoke("init", tmp_path / "new")
    checked = invoke("check", tmp_path / "new")
    assert ("No problems: 4 questions" in checked.stdout, "judge 3, match 1" in checked.stderr) == (
        True,
        True,
    )
    last = load_benchmark(tmp_path / "new").questions[-1]
    assert (last.text, last.reference) == ("信号は何色に光っていますか？", "赤|red")
    assert "already exists" in refusal("init", tmp_path / "new")


def test_init_lists_the_images_that_are_there(own):
    (own / "questions.csv").unlink()
    picture(0).save(own / "=1.png")
    assert "each image (3)" in invoke("init", own).stderr
    assert "1,./=1.png," in (own / "questions.csv").read_text(encoding="utf-8")
    assert invoke("check", own, status=1).stdout.count('"question" is empty') == 3


def test_two_tables_are_ambiguous_until_one_is_named(own):
    shutil.copy((own / "questions.csv").rename(own / "a.csv"), own / "b.csv")
    assert "holds a.csv and b.csv" in invoke("check", own, status=1).stdout
    assert load_benchmark(own / "b.csv").name == "b"


def test_check_names_a_photo_with_no_row_and_a_misspelt_folder_gets_a_suggestion(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (own := Path("shop")).mkdir()
    picture(0).save(own / "a.png")
    (own / "questions.csv").write_text("image,question,answer\na.png,What?,red\n")
    assert "no row" not in invoke("check", own).stderr
    picture(1).save(own / "b.png")
    assert "no row for 1 image, such as b.png" in invoke("check", own).stderr
    assert f"did you mean {own}" in invoke("check", own.with_name("shpo"), status=1).stdout
