"""Each way that people save a table gives the clean file's result, or names the cause."""

import csv
import io
import json
import random
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_heron.benchmarks.load import load_benchmark
from edge_heron.exchange.importing import read_import
from edge_heron.files import text
from edge_heron.files.tables import TableReader
from edge_heron_models.errors import EdgeHeronError
from tests.support import data
from tests.support.cli import invoke, refusal, texts

FORMS = {
    "BOM": {"encoding": "utf-8-sig"},
    "CRLF": {"ending": "\r\n"},
    "blank lines": {"ending": "\n\n"},
    "CP932": {"encoding": "cp932", "ending": "\r\n"},
    "EUC-JP": {"encoding": "euc-jp"},
    "UTF-16": {"encoding": "utf-16", "delimiter": "\t"},
    "UTF-16 with no BOM": {"encoding": "utf-16-le"},
    "semicolons": {"delimiter": ";"},
    "title": {"title": "店内の質問, 第2版"},
    "title of two cells": {"title": "店内の質問,第2版,,,,"},
    "header case": {
        "change": lambda row: {name.replace("_", " ").title(): value for name, value in row.items()}
    },
    "ids as strings": {"change": lambda row: row | {"question_id": str(row["question_id"])}},
    "shuffled": {"shuffled": True},
    "decomposed names": {"change": lambda row: row | {"image": unicodedata.normalize("NFD", row["image"])}},
}


def save(path, rows, encoding="utf-8", ending="\n", delimiter=",", title=None, change=dict, shuffled=False):
    rows = [change(row) for row in (random.Random(0).sample(rows, len(rows)) if shuffled else rows)]
    if path.suffix == ".csv":
        buffer = io.StringIO()
        csv.writer(buffer, delimiter=delimiter, lineterminator=ending).writerows(
            [rows[0], *(r.values() for r in rows)]
        )
        content = buffer.getvalue()
    else:
        content = "".join(json.dumps(row, ensure_ascii=False) + ending for row in rows)
    path.write_bytes(((title + ending if title else "") + content).encode(encoding))
    return path


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", ["questions_ja.jsonl", "questions.csv", "answers.jsonl", "answers.csv"])
def test_each_form_gives_the_clean_result(bench, tmp_path, kind, form):
    rows = [row | {"image": "バス" + row["image"]} for row in data.read_rows(bench / "questions_ja.jsonl")]
    data.write_rows(bench / "questions_ja.jsonl", rows)
    path = bench / kind if kind == "questions_ja.jsonl" else tmp_path / kind
    if kind.startswith("answers"):
        rows = [
            {"question_id": i, "image": row["image"], "text": f'表示は"{i}",\nです; ソ'}
            for i, row in enumerate(rows)
        ]

    def read():
        if kind.startswith("questions"):
            return sorted(load_benchmark(path).questions, key=lambda question: question.id)
        return {
            key: answer.text for key, answer in read_import(path, load_benchmark(bench), "x").answers.items()
        }

    save(path, rows)
    clean = read()
    save(path, rows, **FORMS[form])
    if form.startswith("title") and path.suffix == ".jsonl":
        with pytest.raises(EdgeHeronError, match=f"{kind}, line 1: not valid JSON"):
            read()
    else:
        assert (read(), len(clean)) == (clean, 9)


HEADER = "image,question,context\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (HEADER.encode() + b"a.png,\xff,\x81\n", "is not UTF-8, UTF-16, CP932 or EUC-JP"),
        (HEADER + "a.png,What, exactly?,c", "line 2: 4 cells under 3 columns"),
        (HEADER + "a.png,q", "line 2: 2 cells under 3 columns"),
        (HEADER + 'a.png,q,c\nb.png,"q,c\nc.png,q,c', "line 3: unexpected end of data"),
        ("a.png,q,c\n" + HEADER + "b.png,q,c", "line 1: a row stands above the header"),
        (HEADER + "a.png,q,c\n" + HEADER, "line 3: the header is repeated"),
        (HEADER + "a.png,q,c\na.png,q,c", "line 3: this question is already on line 2"),
        (HEADER + "a.png,q,c\na.png,r,d\na.png,s,", 'line 4: it needs an "answer"'),
        ("image,question,context,Context\na,b,c,d", 'two columns are called "context"'),
        ("id," + HEADER + "1,a.png,q,c\n,b.png,q,c", 'line 3: "id" is missing'),
        ("image,prompt\na.png,q", "no header with the columns image, question"),
        (HEADER, "is empty"),
        (b"PK\3\4", "workbook"),
        ('{"image": "a.png", "question": "q", "Question": "r", "context": "c"}', '"Question" is there twice'),
        (HEADER + "a" * (text.MAX_LINE_CHARACTERS + 1), "line 2: longer than"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_what_is_ambiguous_names_its_cause(tmp_path, content, cause):
    (tmp_path / "questions.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(EdgeHeronError, match=r"questions\.csv") as caught:
        load_benchmark(tmp_path)
    assert cause in str(caught.value)


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "questions.csv").open("wb") as file:
        file.truncate(100 * text.MAX_FILE_BYTES)
    with pytest.raises(EdgeHeronError, match="larger than 64 MB"):
        load_benchmark(tmp_path)


CELL = st.text(
    st.characters(exclude_categories=["Cs"], exclude_characters="\0\r\ufeff") | st.sampled_from(',;\t"\n')
)


@given(
    st.lists(st.tuples(CELL, CELL), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-16"]),
)
def test_any_cells_come_back_as_they_were_written(tmp_path_factory, cells, delimiter, encoding):
    rows = [{"id": str(number), "a": a, "b": b} for number, (a, b) in enumerate(cells)]
    path = save(tmp_path_factory.getbasetemp() / "cells.csv", rows, encoding, "\r\n", delimiter)
    assert [row.values for row in TableReader().rows(path, [["id"]])] == rows


@pytest.mark.parametrize(
    ("encoding", "name"), [("cp932", "CP932"), ("euc-jp", "EUC-JP"), ("utf-16", "UTF-16")]
)
def test_an_encoding_that_was_guessed_is_named(tmp_path, encoding, name):
    (tmp_path / "questions.csv").write_bytes((HEADER + "a.png,これは何ですか,棚の本です").encode(encoding))
    notices = []
    assert load_benchmark(tmp_path, notices.append).questions[0].context == "棚の本です"
    assert [f"was read as {name};" in notice.text for notice in notices] == [True]


@pytest.mark.parametrize(
    "content",
    [
        (HEADER + "a.png,Cafés élevés?,Näher").encode("cp1252"),
        (HEADER + "a.png,これは何ですか,棚です").encode()[:-1],
    ],
)
def test_a_wrong_guess_is_never_silent(tmp_path, content):
    (tmp_path / "questions.csv").write_bytes(content)
    assert "is not UTF-8" in invoke("check", tmp_path, status=1).stderr


def test_the_encoding_can_be_given_and_leaves_utf_8_files_alone(bench, tmp_path):
    rows = [{"question_id": 0, "text": "Cafés élevés"}]
    command = (
        "import",
        save(tmp_path / "a.csv", rows, "cp1252"),
        "--bench",
        bench,
        "--name",
        "a",
        "--encoding",
    )
    assert "cannot be read as klingon" in refusal(*command, "klingon")
    assert "cannot be read as ascii" in refusal(*command, "ascii")
    assert "not UTF-8" not in invoke(*command, "cp1252").stderr
    assert texts("a") == {0: "Cafés élevés"}
    assert "何が写っていますか" in invoke("report", "--csv", "--answers").stdout
