import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_heron.benchmarks.load import load_benchmark
from edge_heron.files.tables import TableReader
from edge_heron.records.questions import question_id
from edge_heron_models.errors import EdgeHeronError
from tests.support.data import read_rows, write_rows

QUESTIONS, REFERENCES = "questions_ja.jsonl", "answers_gpt4.jsonl"


def edit(bench, name, change):
    write_rows(bench / name, change(read_rows(bench / name)))


def first_row(**changes):
    return lambda bench: edit(bench, QUESTIONS, lambda rows: [rows[0] | changes, *rows[1:]])


@given(
    texts=st.dictionaries(st.integers(0, 10**6), st.text(), min_size=1, max_size=5),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\n \n"]),
    spell=st.sampled_from([int, str, float, "{}.0".format]),
    escaped=st.booleans(),
)
def test_rows_read_the_same_however_they_were_saved(
    tmp_path_factory, texts, encoding, ending, spell, escaped
):
    path = tmp_path_factory.getbasetemp() / "rows.jsonl"
    lines = [
        json.dumps({"question_id": spell(k), "text": text}, ensure_ascii=escaped) for k, text in texts.items()
    ]
    path.write_bytes(ending.join(lines).encode(encoding))
    assert {key: row.values["text"] for key, row in TableReader().by_id(path).items()} == texts


@given(data=st.binary() | st.text('{}[]":,\\ud80\n 1question_id').map(str.encode))
def test_arbitrary_bytes_are_refused_by_name(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "junk.jsonl"
    path.write_bytes(data + b"\n}")
    with pytest.raises(EdgeHeronError, match=r"junk\.jsonl"):
        TableReader().by_id(path)


@given(st.integers() | st.text(min_size=1).filter(str.strip))
def test_an_id_survives_being_stored_as_text(value):
    assert question_id(str(question_id(value))) == question_id(value)


def test_files_are_joined_by_id_not_by_line(bench, tmp_path):
    copy = shutil.copytree(bench, tmp_path / "copy")
    edit(copy, QUESTIONS, lambda rows: rows[4:] + rows[:4])
    edit(
        copy, REFERENCES, lambda rows: [row | {"question_id": str(row["question_id"])} for row in rows[::-1]]
    )
    assert load_benchmark(copy).questions == load_benchmark(bench).questions
    assert load_benchmark(copy).key == load_benchmark(bench).key


def test_a_context_may_come_from_the_context_file(bench):
    first_row(context=None)(bench)
    write_rows(bench / "context_ja.jsonl", [{"image": "0.png", "caption": "説明"}])
    assert [question.context for question in load_benchmark(bench).questions[:2]] == [
        "説明",
        "色の模様 0 です。",
    ]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (first_row(text=" "), f'{QUESTIONS}, line 1: "text" is empty'),
        (first_row(context=None), '"context" is missing'),
        (first_row(category="poetry"), "'poetry' has no rubric"),
        (first_row(image="../rule.json"), "outside the benchmark"),
        (first_row(image="/photo.jpg"), "outside the benchmark"),
        (lambda b: edit(b, REFERENCES, lambda rows: rows[1:]), "no reference answer for question_id 0"),
        (
            lambda b: edit(b, QUESTIONS, lambda rows: rows[1:]),
            f"{REFERENCES}, line 1: question_id 0 is not in",
        ),
        (lambda b: (b / QUESTIONS).write_text(""), "is empty"),
        (lambda b: (b / QUESTIONS).write_text('{"text": "\\ud800"}'), "surrogate"),
        (lambda b: (b / QUESTIONS).unlink(), "is not a benchmark"),
        (lambda b: (b / "rule.json").write_text('{"conv": {"role": "A"}}'), "rule.json, conv: prompt"),
        (shutil.rmtree, "neither a folder nor a known benchmark"),
    ],
)
def test_a_bad_benchmark_is_named_with_its_cause(bench, damage, cause):
    damage(bench)
    with pytest.raises(EdgeHeronError) as caught:
        load_benchmark(bench)
    assert cause in str(caught.value)
