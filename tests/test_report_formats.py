"""The leaderboard as CSV, as a page, and in Weights & Biases."""

import codecs
import csv
import io
import json
import shlex
import shutil
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_heron.reports.rows import as_csv
from tests.support.cli import in_new_process, invoke, refusal, report, texts
from tests.support.data import write_rows
from tests.support.judge import completion

pytestmark = pytest.mark.slow

SCRIPT, FORMULA, NAME = "<script>alert(1)</script>", '=HYPERLINK("x")', '@"><img src=x onerror=1>'


@pytest.fixture
def hostile(bench, judge, tmp_path):
    rows = [{"question_id": i, "text": (SCRIPT, FORMULA, "普通の,\n答え")[i % 3]} for i in range(9)]
    invoke("import", write_rows(tmp_path / "a", rows), "--bench", bench, "--name", NAME)
    judge.reply = lambda body: completion("8 6\n</p><iframe>理由")
    invoke("sync")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def table(*arguments):
    return list(
        csv.DictReader(io.StringIO(invoke("report", "--csv", *arguments).stdout_bytes.decode("utf-8-sig")))
    )


@given(st.lists(st.text('=+-@＝;,\t\n\r" x1', max_size=8), min_size=1, max_size=3))
def test_a_csv_is_marked_as_utf_8_and_holds_no_formula_whatever_separates_its_cells(cells):
    data = as_csv([{str(number): cell for number, cell in enumerate(cells)}]).encode()
    assert data.startswith(codecs.BOM_UTF8)
    for separator in ",;\t":
        for row in csv.reader(io.StringIO(data.decode("utf-8-sig"), newline=""), delimiter=separator):
            assert not any(cell.lstrip().startswith(tuple("=+-@＝")) for cell in row), (separator, data)


@pytest.mark.usefixtures("hostile")
def test_in_csv_text_stays_text_and_numbers_numbers():
    (row,) = table()
    assert (row["name"], row["rank"], float(row["average"]), float(row["subcategory_art"])) == (
        f"'{NAME}",
        "1",
        75,
        75,
    )
    assert [row["answer"] for row in table("--answers")[:3]] == [SCRIPT, f"'{FORMULA}", "普通の,\n答え"]


@pytest.mark.usefixtures("hostile")
def test_the_page_is_whole_in_itself_and_text_stays_text(toy_bundle, bench, tmp_path):
    invoke("run", "--model", toy_bundle, "--bench", bench, "--max-new-tokens", 3)
    invoke("sync")
    invoke("report", "--html", tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    names = [tag for tag, _ in page.tags]
    assert not {"script", "iframe", "link"} & set(names)
    assert (names.count("img"), names.count("svg")) == (3, 3)
    for _, attributes in page.tags:
        assert attributes.get("src", "data:").startswith("data:")
        assert attributes.get("href", "#").startswith("#")
    for text in (SCRIPT, NAME, "</p><iframe>理由", "正解 4", "edge-heron convert toy", "not measured"):
        assert text in page.text


@pytest.mark.usefixtures("hostile")
def test_the_page_does_without_images_or_takes_them_from_elsewhere(bench, home, tmp_path):
    moved = shutil.move(bench / "images", tmp_path / "moved")
    for options, pictures in (((), 0), (("--images", moved), 3)):
        invoke("report", "--html", tmp_path / "page.html", *options)
        assert [tag for tag, _ in Page(tmp_path / "page.html").tags].count("img") == pictures
    assert "is not a page" in refusal("report", "--html", home / "cache.db")


def test_the_commands_that_a_run_shows_reproduce_it(
    toy_bundle, toy_checkpoint, bench, judge, tmp_path, monkeypatch
):
    invoke(
        "run",
        "--model",
        toy_bundle,
        "--bench",
        bench,
        "--max-new-tokens",
        5,
        "--no-repeat-ngram",
        2,
        "--name",
        "a b",
    )
    invoke("sync", "--param", "max_tokens=null", "--param", 'stop="x y"')
    (first,), answers = report(), texts("a b")
    shutil.copytree(toy_checkpoint, tmp_path / "toy")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EDGE_HERON_DB", "again.db")
    for command in first["reproduce"]:
        invoke(*shlex.split(command)[1:])
    assert (texts("a b"), report()[0]["judge_key"]) == (answers, first["judge_key"])


@pytest.mark.usefixtures("hostile")
def test_wandb_gets_upstreams_table_and_the_answers(tmp_path, monkeypatch):
    pytest.importorskip("wandb")
    for name in ("DIR", "CACHE_DIR", "CONFIG_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    in_new_process("report", "--wandb", "heron")
    scores, answers = (
        json.loads(next(tmp_path.glob(f"wandb/offline-*/files/media/table/{name}_*")).read_text())
        for name in ("scores", "answers")
    )
    assert (scores["columns"], scores["data"]) == (
        ["Name", "mean", "conv", "detail", "complex"],
        [[NAME, 75, 75, 75, 75]],
    )
    assert answers["data"][0][answers["columns"].index("answer")] == SCRIPT
