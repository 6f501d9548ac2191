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
from edge_heron.files import text
from edge_heron.files.row import Problems
from edge_heron.files.tables import read_rows
from edge_heron.importing import read_import
from edge_heron_models.errors import EdgeHeronError
from tests.support import data

FORMS = {
    "BOM": {"encoding": "utf-8-sig"},
    "CRLF": {"ending": "\r\n"},
    "blank lines": {"ending": "\n\n"},
    "CP932": {"encoding": "cp932", "ending": "\r\n"},
    "UTF-16": {"encoding": "utf-16", "delimiter": "\t"},
    "UTF-16 with no BOM": {"encoding": "utf-16-le"},
    "semicolons": {"delimiter": ";"},
    "title": {"title": "店内の質問, 第2版"},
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
            return load_benchmark(path).questions
        return {
            key: answer.text for key, answer in read_import(path, load_benchmark(bench), "x").answers.items()
        }

    save(path, rows)
    clean = read()
    save(path, rows, **FORMS[form])
    if form == "title" and path.suffix == ".jsonl":
        with pytest.raises(EdgeHeronError, match=f"{kind}, line 1: not valid JSON"):
            read()
    else:
        assert (read(), len(clean)) == (clean, 9)


HEADER = "image,question,context\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ((HEADER + "a.png,Cafés élevés?,Näher").encode("cp1252"), "line 2: not UTF-8 or Japanese CP932"),
        ((HEADER + "a.png,これは何ですか,棚の本です").encode("euc-jp"), "line 2: not UTF-8"),
        ((HEADER + "a.png,これは何ですか,棚です").encode()[:-1], "line 2: not UTF-8"),
        (HEADER + "a.png,What, exactly?,c", "line 2: 4 cells under 3 columns"),
        (HEADER + "a.png,q", "line 2: 2 cells under 3 columns"),
        (HEADER + 'a.png,q,c\nb.png,"q,c\nc.png,q,c', "line 3: unexpected end of data"),
        ("a.png,q,c\n" + HEADER + "b.png,q,c", "line 1: a row stands above the header"),
        (HEADER + "a.png,q,c\n" + HEADER, "line 3: the header is repeated"),
        (HEADER + "a.png,q,c\na.png,q,c", "line 3: this question is already on line 2"),
        (HEADER + "a.png,q,c\na.png,r,d\na.png,s,", 'line 4: "context" is empty'),
        ("image,question,context,Context\na,b,c,d", 'two columns are called "context"'),
        ("id," + HEADER + "1,a.png,q,c\n,b.png,q,c", 'line 3: "id" is missing'),
        ("image,question\na.png,q", "no header with the columns image, question, context"),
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
    assert [row.values for row in read_rows(path, [["id"]], Problems())] == rows
