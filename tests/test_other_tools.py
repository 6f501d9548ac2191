"""Workbooks, JSON arrays and other programs' predictions."""

import datetime
import json

import openpyxl
import pytest

from edge_heron.benchmarks.load import load_benchmark
from edge_heron.files.tables import TableReader
from edge_heron.store.database import open_store
from edge_heron.store.locks import hold_run
from edge_heron_models.errors import EdgeHeronError
from tests.support.cli import export, invoke, refusal, report, texts
from tests.support.data import write_rows

QUESTIONS = {10: "バスは何色？", 1: "何台ある？"}
KEY = {10: "緑", 1: "3"}
GIVEN = {10: "黄色です", 1: "2"}


def workbook(path, *rows, before=None):
    book = openpyxl.Workbook()
    if before:
        book.active.append([before])
    sheet = book.create_sheet("問題")
    for row in rows:
        sheet.append(row)
    book.save(path)
    return path


@pytest.fixture
def take_in(tmp_path):
    rows = [
        {"id": k, "image": "a.png", "question": QUESTIONS[k], "context": "道。", "answer": KEY[k]}
        for k in KEY
    ]
    table = write_rows(tmp_path / "street.jsonl", rows)

    def command(rows, *options):
        file = write_rows(tmp_path / "given.jsonl", rows) if isinstance(rows, list) else rows
        return ("import", file, "--bench", table, "--name", "x", *options)

    return command


SHAPES = {
    "prediction beside the key": lambda n, k: {"question_id": k, "answer": KEY[k], "prediction": GIVEN[k]},
    "response beside the key": lambda n, k: {"id": k, "answer": KEY[k], "response": GIVEN[k]},
    "question's row": lambda n, k: {
        "question_id": k,
        "text": QUESTIONS[k],
        "answer": KEY[k],
        "pred": GIVEN[k],
    },
    "answer beside a log": lambda n, k: {"question_id": k, "answer": GIVEN[k], "response": "HTTP 200"},
    "text beside the key": lambda n, k: {
        "question_id": k,
        "text": GIVEN[k],
        "answer": KEY[k],
        "prediction": "A",
    },
    "vlmevalkit": lambda n, k: {
        "index": k,
        "question": QUESTIONS[k],
        "answer": KEY[k],
        "prediction": GIVEN[k],
    },
    "lmms-eval": lambda n, k: {
        "doc_id": n,
        "target": KEY[k],
        "filtered_resps": [GIVEN[k]],
        "input": QUESTIONS[k],
    },
    "lmms-eval by id": lambda n, k: {"doc_id": k, "resps": [[GIVEN[k]]]},
    "thoughts": lambda n, k: {"question_id": k, "text": f"<think>{KEY[k]}かな</think>\n{GIVEN[k]}"},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_format_gives_the_models_answers_and_survives_export(take_in, shape):
    assert "Warning" not in invoke(*take_in([SHAPES[shape](*pair) for pair in enumerate(KEY)])).stderr
    assert texts("x") == GIVEN
    invoke(*take_in(export("x")), "--name", "again")
    assert texts("again") == GIVEN


def test_the_format_and_the_columns_can_be_named(take_in):
    rows = [{"No": k, "question_id": k, "text": "メモ", "answer": GIVEN[k], "out": "別"} for k in KEY]
    assert 'from "answer", as the format llava has them, and ignored text' in (
        invoke(*take_in(rows, "--format", "llava")).stderr
    )
    assert texts("x") == GIVEN
    invoke(*take_in(rows, "--column", "out", "--column", "id=No", "--replace"))
    assert set(texts("x").values()) == {"別"}
    assert 'no column "gen"; it has no, question_id' in refusal(*take_in(rows, "--column", "gen"))
    assert 'no column "doc_id"' in refusal(*take_in(rows, "--format", "lmms-eval"))


def test_a_doc_id_is_joined_only_where_the_prompts_leave_no_doubt(take_in):
    row = {"doc_id": 1, "filtered_resps": ["2"], "input": "犬はいる？", "doc": {"question_id": 10}}
    assert "fit neither" in refusal(*take_in([row]))
    assert "does not answer street" in refusal(*take_in([row], "--column", "id=doc.question_id"))
    del row["input"]
    invoke(*take_in([row], "--column", "id=doc.question_id"))
    assert texts("x") == {10: "2"}


def test_a_doc_id_that_could_be_an_id_or_a_position_is_refused(tmp_path):
    table = write_rows(
        tmp_path / "t.jsonl", [{"id": k, "image": "a", "question": "q", "answer": 1} for k in (1, 2)]
    )
    given = write_rows(tmp_path / "a.jsonl", [{"doc_id": 1, "filtered_resps": ["2"], "input": "q"}])
    assert "fit both" in refusal("import", given, "--bench", table, "--name", "x")


@pytest.mark.parametrize(
    "failure", ["<think>緑かも", "<think>緑</think>", "Failed to obtain answer via API."]
)
def test_a_failure_is_left_out_and_never_an_answer(take_in, failure):
    rows = [{"index": 10, "prediction": failure}, {"index": 1, "prediction": 2}]
    assert "Left out 1 rows" in invoke(*take_in(rows)).stderr
    assert texts("x") == {1: "2"}


def test_reviews_of_other_answers_are_refused(take_in, tmp_path):
    def command(reviewed):
        reviews = write_rows(
            tmp_path / "r.jsonl", [{"question_id": 1, "answer2_id": reviewed, "tuple": [8, 2]}]
        )
        return take_in(
            [{"question_id": 1, "answer_id": "ours", "text": "2"}], "--reviews", reviews, "--judge", "j"
        )

    assert "r.jsonl, line 1: this review is of another answer" in refusal(*command("theirs"))
    assert "is scored by match" in refusal(*command("ours"), "--scorer", "match")
    assert report() == []
    assert "1 marked" in invoke(*command("ours")).stderr


def test_replacing_a_run_drops_its_measurements_and_waits_its_turn(take_in, toy_bundle, bench, home):
    invoke("run", "--model", toy_bundle, "--bench", bench, "--name", "x", "--limit", 1, "--max-new-tokens", 1)
    command = take_in([{"question_id": 1, "text": "2"}], "--replace")
    with open_store(home / "cache.db") as store, hold_run(store, "x"):
        assert "another command is working on" in refusal(*command)
    assert report()[0]["device"]
    invoke(*command)
    assert not report()[0]["device"]


def test_answers_come_from_a_workbook_or_a_json_array(take_in, tmp_path):
    book = workbook(
        tmp_path / "p.xlsx", ["index", "prediction"], [10, "黄色です"], [], [1.0, 2], before="メモ"
    )
    assert "read the sheet 問題, and ignored Sheet" in invoke(*take_in(book)).stderr
    array = tmp_path / "p.json"
    array.write_text(
        json.dumps([{"question_id": k, "text": GIVEN[k]} for k in KEY], indent=1), encoding="utf-8-sig"
    )
    invoke(*take_in(array), "--name", "y")
    assert texts("x") == texts("y") == GIVEN
    array.write_text('[{"question_id": 1, "text": "a"}, 7]')
    assert "p.json, item 2: expected a JSON object" in refusal(*take_in(array))
    array.write_text('[{"question_id": 1},\n{"text": }]')
    assert "p.json, line 2: not valid JSON" in refusal(*take_in(array))


def test_a_workbook_or_an_array_is_the_same_benchmark_as_its_csv(tmp_path):
    rows = [["id", "image", "question", "answer", "category"], [2, "a.png", "何円？\n税込", 298, ""]]
    for name in "abc":
        (tmp_path / name).mkdir()
    workbook(tmp_path / "a/q.xlsx", ["店の質問"], [], *rows)
    (tmp_path / "b/q.json").write_text(json.dumps([dict(zip(*rows, strict=True))]))
    (tmp_path / "c/q.csv").write_text(
        'id,image,question,answer\n2,a.png,"何円？\n税込",298', encoding="utf-8"
    )
    assert len({load_benchmark(tmp_path / name).questions for name in "abc"}) == 1


@pytest.mark.parametrize(
    ("value", "style", "text"),
    [
        (0.1 + 0.2, "General", "0.3"),
        (4901234567894, "General", "4901234567894"),
        (0.07, "0%", "7%"),
        (7, "000", "007"),
        (datetime.date(2026, 1, 5), "yyyy/m/d", "2026/1/5"),
        (datetime.date(2026, 1, 5), "mm-dd-yy", "2026-01-05"),  # Excel's short date, which follows the locale
        (datetime.date(2026, 3, 5), 'm"月"d"日"', "3月5日"),
        (datetime.date(2024, 3, 5), '[$-411]ggge"年"m"月"d"日"(aaa);@', "令和6年3月5日(火)"),
        (datetime.date(2019, 4, 30), "[$-411]ge.m.d", "H31.4.30"),
        (datetime.date(2024, 3, 5), "mmmm d, yyyy", "March 5, 2024"),
        (datetime.time(3, 0), "h:mm", "3:00"),
        (datetime.time(15, 5, 9), "h:mm:ss AM/PM", "3:05:09 PM"),
        (datetime.timedelta(hours=25, minutes=30), "[h]:mm", "25:30"),
        (1 / 3, "0.0%", "33.3%"),
        (2.675, "0.00", "2.68"),
        (1980, '"¥"#,##0;[Red]"¥"\\-#,##0', "¥1,980"),
        (-1980, "#,##0_);(#,##0)", "-1,980"),
        (1.5, '0.0"kg"', "1.5kg"),
        (0, '_(* #,##0_);_(* (#,##0);_(* "-"??_);_(@_)', "0"),
        (0.5, "# ?/?", "1/2"),
        (1000001, "000\\-0000", "100-0001"),
        (datetime.time(12, 30), "h:mm", "12:30"),
        ("a_x000D_b", "General", "a\rb"),
    ],
)
def test_a_cell_reads_as_it_is_shown(tmp_path, value, style, text):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"] = "id", value
    book.active["A2"].number_format = style
    book.save(tmp_path / "t.xlsx")
    assert TableReader().rows(tmp_path / "t.xlsx", [["id"]])[0].values == {"id": text}


def test_a_bad_workbook_is_named_with_its_cause(tmp_path):
    def cause(path):
        with pytest.raises(EdgeHeronError, match=r"t\.xlsx") as caught:
            load_benchmark(path)
        return str(caught.value)

    path, header = tmp_path / "t.xlsx", ["image", "question", "answer"]
    assert 'row 2: "answer" has no value, only =1+1' in cause(workbook(path, header, ["a", "q", "=1+1"]))
    assert "has no value, only #REF!" in cause(workbook(path, header, ["a", "q", "#REF!"]))
    assert "a row stands above the header" in cause(workbook(path, ["a", "q", "r"], header))
    assert '"question" is not among image, prompt' in cause(workbook(path, ["image", "prompt"], ["a", "q"]))
    path.write_bytes(path.read_bytes()[:900])
    assert "not a readable workbook" in cause(path)
