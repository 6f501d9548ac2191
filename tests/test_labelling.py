"""Benchmarks that are not labelled yet, and writing references into a table."""

import csv
import io
import json
import shutil

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from edge_heron.benchmarks.labelling import ChangedError, Labels, keep_as_test
from edge_heron.benchmarks.load import load_benchmark
from edge_heron_models.errors import EdgeHeronError
from tests.support import toys
from tests.support.cli import export, invoke, refusal, report

TABLE = (
    "Shop list\r\n\r\nimage{d}メモ{d}question{d}reference\r\n"
    '0.png{d}"a{d}b\nc"{d}何?{d}\r\n1.png{d}007{d}何?{d}"茶"\r\n'
)


@pytest.fixture
def photos(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for number in range(3):
        toys.picture(number).save(folder / f"{number}.png")
    return folder


def test_unlabelled_photos_are_answered_and_then_scored_as_they_get_references(photos, scripted):
    assert "edge-heron init" in refusal("run", "--model", photos, "--bench", photos)
    invoke("init", photos, "--question", "What?")
    said = invoke("run", "--model", photos, "--bench", photos, "--name", "r").stderr
    assert ("no reference yet in 3 of 3 rows" in said, "sync" in said) == (True, False)
    assert [(e["answered"], e["pooled"], e["unlabelled"]) for e in report()] == [(3, None, 3)]
    assert "no references yet" in invoke("report").stdout
    assert "no references to score against" in refusal("sweep", photos, "--bench", photos)
    labels, answers = Labels(photos), [row["text"] for row in export("r")]
    labels.save(labels.entries[0], {"reference": answers[0]}, drafted_by=str(photos))
    labels.save(labels.entries[1], {"reference": "something else"})
    assert [(e["judged"], e["pooled"], e["unlabelled"], e["drafted_references"]) for e in report()] == [
        (2, 50, 1, 1)
    ]
    shown = invoke("report").stdout
    assert ("drafted 1 of the references" in shown, "left out of the scores (1)" in shown) == (True, True)
    assert "1 problem" in refusal("check", photos)
    invoke("run", "--model", photos / "0.png", "--bench", photos, "--name", "other")
    assert report("--run", "other")[0]["drafted_references"] == 0


def test_a_column_that_may_hold_the_references_is_not_passed_over(photos):
    (photos / "questions.csv").write_text("image,question,gold\n0.png,What?,red\n")
    with pytest.raises(EdgeHeronError, match='needs an "answer"'):
        load_benchmark(photos)


@pytest.mark.parametrize(
    ("encoding", "delimiter"), [("utf-8", ","), ("utf-8-sig", ";"), ("cp932", ","), ("utf-16", "\t")]
)
def test_saving_changes_one_cell_and_no_other_byte(photos, encoding, delimiter):
    text, table = TABLE.format(d=delimiter), photos / "questions.csv"
    table.write_bytes(text.encode(encoding))
    labels = Labels(photos, "cp932" if encoding == "cp932" else None)
    labels.save(labels.entries[0], {"reference": "緑茶"})
    assert table.read_bytes() == text.replace(f"何?{delimiter}\r\n", f"何?{delimiter}緑茶\r\n").encode(
        encoding
    )
    labels.save(labels.entries[1], {"reference": "🍵"})  # which cp932 lacks
    assert [question.reference for question in load_benchmark(photos).questions] == ["緑茶", "🍵"]


def test_what_a_spreadsheet_saved_meanwhile_is_kept(photos):
    invoke("init", photos, "--question", "Read", "--fields", "item:text,price:integer")
    labels, table = Labels(photos), photos / "questions.csv"
    first, second, third = labels.entries
    table.write_text("note,id,image,question,item,price\nx,2,1.png,Read,milk,5\ny,1,0.png,Read,,9\n")
    labels.save(first, {"item": "tea", "price": ""})
    assert (
        table.read_text()
        == "note,id,image,question,item,price\nx,2,1.png,Read,milk,5\ny,1,0.png,Read,tea,9\n"
    )
    for entry in (second, third):
        with pytest.raises(ChangedError):
            labels.save(entry, {"item": "eggs", "price": "1"})
    with pytest.raises(EdgeHeronError, match="should be a whole number"):
        labels.save(labels.entries[0], {"item": "milk", "price": "cheap"})
    (photos / "~$questions.csv").touch()
    with pytest.raises(EdgeHeronError, match="open in a spreadsheet"):
        labels.save(labels.entries[0], {"item": "eggs", "price": "5"})
    assert "eggs" not in table.read_text()
    assert labels.new_photos() == ["2.png"]


@settings(
    max_examples=40,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    st.text('=+@-,;"\n\tあa1 ', min_size=1, max_size=8)
    .map(str.strip)
    .filter(lambda text: text not in ("", "-"))
)
def test_any_text_is_read_back_as_typed_and_is_no_formula(photos, text):
    (photos / "schema.json").write_text('{"properties": {"item": {"type": "string"}}}')
    (photos / "questions.csv").write_text("image,question,item\n0.png,Read,\n")
    labels = Labels(photos)
    labels.save(labels.entries[0], {"item": text})
    assert json.loads(load_benchmark(photos).questions[0].reference) == {"item": text}
    cell = list(csv.reader(io.StringIO((photos / "questions.csv").read_text(encoding="utf-8-sig"))))[1][2]
    assert not cell.startswith(tuple("=+@-")) or cell[1:].isdigit()


def test_a_workbook_is_refused_and_left_alone(photos):
    (photos / "questions.xlsx").write_bytes(b"PK")
    with pytest.raises(EdgeHeronError, match="Only a CSV or TSV"):
        Labels(photos)


def test_a_question_is_kept_as_a_test_without_overwriting_a_photo(photos, tmp_path):
    keep_as_test(tmp_path / "tests", photos / "0.png", "何色?", "赤", "")
    shutil.copy(photos / "1.png", photos / "0.png")
    keep_as_test(tmp_path / "tests", photos / "0.png", "何色?", "青", "m")
    with pytest.raises(EdgeHeronError, match="already has that question"):
        keep_as_test(tmp_path / "tests", photos / "0.png", "何色?", "青", "")
    kept = [(q.image, q.reference, q.reference_id) for q in load_benchmark(tmp_path / "tests").questions]
    assert kept == [("0.png", "赤", ""), ("0-2.png", "青", "drafted by m")]
