"""The page that a team decides from."""

import re
import string
from html import unescape

import pytest

from edge_heron.files.paths import default_cache
from edge_heron.store.database import open_store
from edge_heron.text.language import japanese
from tests.support.cli import invoke
from tests.support.made_up import add_run, add_sweep, questions_on
from tests.support.phrases import phrases


@pytest.fixture
def page(tmp_path):
    def written(*options):
        invoke("report", "--html", tmp_path / "page.html", *options)
        return (tmp_path / "page.html").read_text(encoding="utf-8").partition("<body>")[2]

    return written


def runs_marked(**means):
    questions = questions_on(12)
    with open_store(default_cache()) as store:
        for shift, (name, mean) in enumerate(means.items()):
            add_run(store, name, questions, {q.id: (10, mean + (q.id + shift) % 3 - 1) for q in questions})


@pytest.mark.parametrize(
    ("rival", "headline", "gap"),
    [
        (3, "alpha leads.", "It beat beta by 50.0 points"),
        (7.9, "There is no clear leader. alpha has the highest score.", "1.0 points more than beta, but"),
    ],
)
def test_it_opens_with_who_leads_how_surely_and_by_how_much(page, rival, headline, gap):
    runs_marked(alpha=8, beta=rival)
    conclusion = page().partition("</section>")[0]
    assert re.findall("<h1>(.*?)</h1>", conclusion) == [headline]
    assert gap in conclusion


def test_the_losers_row_says_that_it_is_behind(page):
    runs_marked(alpha=8, beta=3)
    (row,) = [row for row in page().split("<tr>") if 'data-h="difference"' in row]
    assert re.search(r"beta\s.*-50.00.*behind", row, re.DOTALL)
    assert "+" not in row.partition("</table>")[0]


def test_a_sweeps_page_is_its_card_and_then_the_wrong_answers(page):
    name = add_sweep({"good": 37, "poor": 12}, 40, min_score=60)
    written = page(name)
    card, _, rest = written.partition("</section>")
    for words in (
        "Ship good q8_0.",
        "37 of 40 right",
        "500 MB",
        "900 MB",
        "1.5 s",
        "MIT",
        "Board 1",
        "2026-01-02",
    ):
        assert words in card
    assert "It beat poor q8_0 by 62.5 points" in card
    assert re.findall(r'class="badge (\w+)"', rest) == ["wrong"] * 3 + ["right"] * 37
    assert re.findall(r"<text [^>]*>([AB])</text>", rest) == ["A", "B"] * 2
    assert invoke("report").stdout.startswith("Ship good q8_0.\nIt got 37 of 40 right")


def test_a_report_on_one_benchmark_leaves_the_others_out(page):
    runs_marked(alpha=8, beta=3)
    add_sweep({"good": 37, "poor": 12}, 40, min_score=99)
    assert "No candidate is good enough" in page()
    assert ("alpha leads." in page("b"), "good" in page("b")) == (True, False)
    assert "it has b, shop, sweep-" in invoke("report", "nothing", status=1).stderr


@pytest.mark.parametrize("least", [None, 60, 90, 99])
def test_the_japanese_page_has_no_english_but_names(page, least):
    runs_marked(alpha=8, beta=3)
    add_sweep({"good": 37, "poor": 12, "slow": None}, 40, min_score=least)
    text = unescape(re.sub(r"<pre>.*?</pre>|<[^>]*>", " ", page("--lang", "ja"), flags=re.DOTALL))
    words = set(re.findall(r"[A-Za-z]{3,}", re.sub(r"--[a-z-]+|http\S+", "", text)))
    assert words <= {
        "alpha",
        "beta",
        "good",
        "poor",
        "slow",
        "shop",
        "sweep",
        "png",
        "yes",
        "match",
        "MIT",
        "Board",
    } | {word for word in words if re.fullmatch("[a-f]+", word)}


def test_a_run_has_one_colour_throughout(page):
    runs_marked(alpha=4, beta=8, gamma=6)
    keyed = re.findall(r'class="[^"]*\b(c\d)\b[^"]*"></\w+>(alpha|beta|gamma)', page())
    assert len(keyed) > 12
    assert len(set(keyed)) == len(dict(keyed)) == len({name for _, name in keyed}) == 3


def test_in_japanese_it_keeps_the_figures_and_the_users_words(page):
    runs_marked(alpha=8, beta=3)
    written = page("--lang", "ja")
    assert japanese()["{run} leads."].format(run="alpha") in written
    assert all(text in written for text in ("-50.00", "q3-0", "beta 3"))
    assert "leads" not in written
    assert "leads" in page()


def test_every_phrase_has_japanese_that_needs_no_other_field():
    def fields(text):
        return {name for _, name, _, _ in string.Formatter().parse(text) if name}

    assert len(phrases()) > 50
    assert set(phrases()) == japanese().keys()
    assert [english for english, ours in japanese().items() if fields(ours) - fields(english)] == []
