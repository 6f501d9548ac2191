"""Tables and pictures mean what their owners see."""

import base64
import io
import json

import numpy as np
import openpyxl
import pyarrow
import pytest
from PIL import Image, ImageDraw
from pyarrow import parquet

from edge_heron.benchmarks.load import load_benchmark
from edge_heron.files.image_decoding import decode_image
from edge_heron.files.images import ImageError
from edge_heron.files.stamps import picture_digest
from edge_heron.files.tables import TableReader
from edge_heron.scoring.signs import signs
from edge_heron_models.errors import EdgeHeronError
from tests.support.cli import invoke, report
from tests.support.data import write_rows
from tests.support.toys import picture

FRUIT = ["fig", "kiwi", "lime"]


def saved(image, kind="PNG", **options):
    data = io.BytesIO()
    image.save(data, kind, **options)
    return data.getvalue()


PNG = saved(picture(0))


def tsv(path, header, rows):
    image = base64.b64encode(PNG).decode()
    lines = [[*header, "image"], *([*map(str, row), image] for row in rows)]
    path.write_text("".join("\t".join(line) + "\n" for line in lines))
    return path


def take_in(bench, answers, name="a"):
    rows = [{"question_id": key, "prediction": text} for key, text in answers.items()]
    write_rows(bench.with_name(f"{name}.jsonl"), rows)
    return invoke("import", bench.with_name(f"{name}.jsonl"), "--bench", bench, "--name", name)


def test_rotated_copies_are_one_question_that_is_right_only_if_all_are(tmp_path):
    rows = [
        [n + 10**6 * turn, f"Fruit {n}?", *FRUIT[turn:], *FRUIT[:turn], "ABC"[-turn]]
        for turn in range(3)
        for n in range(4)
    ]
    bench = tsv(tmp_path / "t.tsv", ["index", "question", "A", "B", "C", "answer"], rows)
    take_in(bench, {row[0]: "fig" if row[0] % 10**6 == 1 else "A" for row in rows})
    (entry,) = report()
    assert (entry["questions"], entry["correct"], entry["pooled"]) == (4, 1, 25)
    assert "rotated copy 1000000" in invoke("show", "a", 0).stdout
    assert [q.id for q in load_benchmark(bench).questions[:3]] == [0, 10**6, 2 * 10**6]
    assert len(load_benchmark(bench, sample=2).questions) == 6


@pytest.mark.parametrize(
    "question", ["Which? Options: A: fig, B: kiwi, C: lime", "Which?\n(A) fig\n(B) kiwi\n(C) lime\nBe brief."]
)
def test_options_inside_a_question_make_it_multiple_choice_and_are_not_repeated(tmp_path, question):
    write_rows(tmp_path / "q.jsonl", [{"image": "a.png", "question": question, "answer": "B"}])
    (found,) = load_benchmark(tmp_path / "q.jsonl").questions
    assert (found.scorer, list(found.options), found.text) == ("choice", FRUIT, question)


def test_an_odd_row_of_a_published_file_is_left_out_and_counted(tmp_path):
    rows = [[n, f"Fruit {n}?", "fig" if n else "", "kiwi", "B"] for n in range(12)]
    bench = tsv(tmp_path / "t.tsv", ["index", "question", "A", "B", "answer"], rows)
    assert "1 of its 12 rows" in take_in(bench, dict.fromkeys(range(12), "B")).stderr
    assert report()[0]["correct"] == 11
    assert "option A is empty" in invoke("check", bench, status=1).stdout


def test_class_labels_are_their_names(tmp_path):
    features = {"info": {"features": {"answer": {"_type": "ClassLabel", "names": FRUIT}}}}
    table = pyarrow.Table.from_pylist([{"image": PNG, "question": f"{n}?", "answer": n} for n in (2, 0)])
    parquet.write_table(
        table.replace_schema_metadata({"huggingface": json.dumps(features)}), tmp_path / "t.parquet"
    )
    assert [q.reference for q in load_benchmark(tmp_path / "t.parquet").questions] == ["lime", "fig"]


@pytest.mark.parametrize("name", ["t.jsonl", "t.parquet", "T.PARQUET"])
@pytest.mark.parametrize(("numbers", "letters"), [([2], None), ([2, 0], "CA"), ([2, 4], "BD")])
def test_a_number_as_a_choice_is_read_by_its_whole_column_or_refused(tmp_path, name, numbers, letters):
    rows = [{"image": "a.png", "question": f"{n}?", "options": list("1234"), "answer": n} for n in numbers]
    if name.endswith("jsonl"):
        write_rows(tmp_path / name, rows)
    else:
        parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / name)
    if letters is None:
        with pytest.raises(EdgeHeronError, match="text or its position"):
            load_benchmark(tmp_path / name)
    else:
        assert "".join(q.reference for q in load_benchmark(tmp_path / name).questions) == letters


@pytest.mark.parametrize("cell", ["#N/A", "4.90123E+12", "5-Mar", "########"])
def test_a_reference_that_a_spreadsheet_has_damaged_is_refused(tmp_path, cell):
    (tmp_path / "q.csv").write_text(f"image,question,answer\na.png,What?,{cell}\n")
    with pytest.raises(EdgeHeronError, match=r"line 2.*spreadsheet"):
        load_benchmark(tmp_path / "q.csv")


def test_a_merged_cell_covers_its_rows_and_japanese_excels_own_formats_are_known(tmp_path):
    book = openpyxl.Workbook()
    for row in (["category", "answer"], ["signs", 46086], [None, 1], ["menus", 2]):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.active["B2"].number_format = "0"
    book.active["B2"]._style.numFmtId = 56  # which Excel gives to a typed 3/5, with no format text
    book.save(tmp_path / "t.xlsx")
    rows = TableReader().rows(tmp_path / "t.xlsx", [["answer"]])
    assert [list(row.values.values()) for row in rows] == [
        ["signs", "3月5日"],
        ["signs", "1"],
        ["menus", "2"],
    ]


@pytest.mark.parametrize(
    ("text", "encoding"), [("What’s this?", "cp1252"), ("これは何ですか？", "iso2022_jp"), ("東京", "euc_jp")]
)
def test_an_encoding_is_read_rightly_or_called_ambiguous(tmp_path, text, encoding):
    (tmp_path / "q.csv").write_bytes(f"image,question,answer\na.png,{text},cat\n".encode(encoding))
    if text == "東京":
        with pytest.raises(EdgeHeronError, match="could be"):
            load_benchmark(tmp_path / "q.csv")
    given = encoding if text == "東京" else None
    assert load_benchmark(tmp_path / "q.csv", encoding=given).questions[0].text == text


def test_a_misnamed_column_does_not_drop_its_field(tmp_path):
    picture(0).save(tmp_path / "a.png")
    invoke("init", tmp_path, "--question", "Read it.", "--fields", "item,price:integer")
    (tmp_path / "questions.csv").write_text("image,question,item,prise\na.png,Read it.,tea,5\n")
    with pytest.raises(EdgeHeronError, match='"price" has no column, and the column "prise"'):
        load_benchmark(tmp_path)


RAMP = np.tile(np.linspace(0, 1, 64), (8, 1))


@pytest.mark.parametrize(
    ("samples", "options", "is_as_before"),
    [
        (RAMP.astype(np.float32), {}, False),
        ((RAMP * 4095).astype(np.uint16), {}, False),
        ((RAMP * 65535).astype(np.uint16), {}, True),
        ((RAMP * 2000 - 1000).astype(np.int32), {}, False),
        (((1 - RAMP) * 65535).astype(np.uint16), {"tiffinfo": {262: 0}}, False),
    ],
)
def test_a_deep_grey_runs_from_black_to_white(samples, options, is_as_before):
    data = saved(Image.fromarray(samples), "TIFF", **options)
    assert np.asarray(decode_image(data, "x"))[..., 0] == pytest.approx(255 * RAMP, abs=1.5)
    assert ("+" not in picture_digest(data)) == is_as_before


def test_a_fax_has_the_proportions_of_its_page():
    assert decode_image(saved(Image.new("1", (408, 196)), "TIFF", dpi=(204, 98)), "x").size == (408, 408)


@pytest.mark.parametrize(("ink", "ground"), [("white", 0), ("navy", 255)])
def test_lettering_on_a_transparent_ground_can_be_seen(ink, ground):
    image = Image.new("RGBA", (60, 30))
    ImageDraw.Draw(image).text((5, 5), "OPEN", ink)
    grey = decode_image(saved(image), "x").convert("L")
    assert (grey.getpixel((0, 0)), np.ptp(np.asarray(grey)) > 150) == (ground, True)
    assert ("+" in picture_digest(saved(image))) == (ink == "white")


def test_a_scan_of_several_pages_is_refused_and_an_animation_is_not():
    more = {"save_all": True, "append_images": [picture(1), picture(2)]}
    with pytest.raises(ImageError, match="x has 3 pages"):
        decode_image(saved(picture(0), "TIFF", **more), "x")
    assert decode_image(saved(picture(0), "GIF", **more), "x").size == picture(0).size


def test_counting_without_end_is_a_loop_and_a_calendar_is_not():
    assert "looping" in signs("Read it.", " ".join(f"{n}." for n in range(1, 90)))
    assert "looping" not in signs("Read it.", " ".join(map(str, range(1, 32))))


def test_an_empty_answer_is_shown_as_empty(tmp_path):
    write_rows(tmp_path / "q.jsonl", [{"id": 0, "image": "a.png", "question": "What?", "answer": "cat"}])
    take_in(tmp_path / "q.jsonl", {0: ""})
    assert " str " not in invoke("show", "a").stdout


def test_a_date_whose_order_is_not_known_is_refused(tmp_path):
    (tmp_path / "q.csv").write_text("image,question,answer\na.png,When?,25/01/2026\nb.png,When?,05/01/2026\n")
    with pytest.raises(EdgeHeronError, match=r"line 3.*day first or month first"):
        load_benchmark(tmp_path / "q.csv")


def test_an_animation_that_fades_in_gives_its_clearest_frame():
    frames = [Image.linear_gradient("L").point(lambda value, n=n: value * n // 3) for n in (0, 1, 3, 2)]
    data = saved(frames[0], "GIF", save_all=True, append_images=frames[1:])
    assert decode_image(data, "x").convert("L").getextrema() == (0, 255)
    assert "+" in picture_digest(data)
