"""The page that a team decides from."""

import ast
import re
import string

import jinja2
import pytest

from edge_heron.files.paths import default_cache
from edge_heron.store.database import open_store
from edge_heron.text.language import japanese
from tests.support.cli import invoke
from tests.support.data import ROOT
from tests.support.made_up import add_run, questions_on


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
    ("rival", "headline", "gap"), [(3, "alpha leads.", "+50.00"), (7.9, "There is no clear leader.", "+1.00")]
)
def test_it_opens_with_who_leads_how_surely_and_by_how_much(page, rival, headline, gap):
    runs_marked(alpha=8, beta=rival)
    conclusion = page().partition("</section>")[0]
    assert re.findall("<h3>(.*?)</h3>", conclusion) == [headline]
    assert gap in conclusion


def test_a_run_has_one_colour_throughout(page):
    runs_marked(alpha=4, beta=8, gamma=6)
    keyed = re.findall(r'class="[^"]*\b(c\d)\b[^"]*"></\w+>(alpha|beta|gamma)', page())
    assert len(keyed) > 12
    assert len(set(keyed)) == len(dict(keyed)) == len({name for _, name in keyed}) == 3


def test_in_japanese_it_keeps_the_figures_and_the_users_words(page):
    runs_marked(alpha=8, beta=3)
    written = page("--lang", "ja")
    assert japanese()["{run} leads."].format(run="alpha") in written
    assert all(text in written for text in ("+50.00", "q3-0", "beta 3"))
    assert "leads" not in written
    assert "leads" in page()


def test_every_phrase_has_japanese_that_needs_no_other_field():
    phrases = set()
    for path in (ROOT / "edge_heron").rglob("*.py"):
        for call in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(call, ast.Call) and getattr(call.func, "id", None) == "tr":
                phrases.add(getattr(call.args[0], "value", None))
    for path in (ROOT / "edge_heron/reports/templates").glob("*.html"):
        for call in jinja2.Environment().parse(path.read_text(encoding="utf-8")).find_all(jinja2.nodes.Call):
            if getattr(call.node, "name", None) == "tr":
                phrases.add(getattr(call.args[0], "value", None))

    def fields(text):
        return {name for _, name, _, _ in string.Formatter().parse(text) if name}

    assert len(phrases) > 50
    assert {each for each in phrases if isinstance(each, str)} - japanese().keys() == set()
    assert [english for english, ours in japanese().items() if fields(ours) - fields(english)] == []
