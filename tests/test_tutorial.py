"""The tutorial, followed step by step with a trained model."""

import csv
import json
import re
import shutil
from pathlib import Path

import pytest
from PIL import Image

from edge_heron.benchmarks.load import load_benchmark
from tests.support.cli import export, invoke
from tests.support.data import ROOT
from tests.support.manual import blocks, commands
from tests.support.serving import serving

pytestmark = pytest.mark.slow

TUTORIAL, TWIN = ROOT / "docs/tutorial.md", ROOT / "docs/tutorial.ja.md"


def take_photos(folder):
    """Returns what each one's tag says."""
    folder.mkdir()
    images = Path(invoke("pull", "tags").stdout.strip()) / "images"
    tags = [
        (q.image, json.loads(q.reference)) for q in load_benchmark("tags").questions if q.category == "tag"
    ]
    for name, (image, _) in zip("abcdefghijkl", tags, strict=False):
        Image.open(images / image).save(folder / f"{name}.jpg", quality=95)
    return {
        f"{name}.jpg": (tag["label"], tag["value"])
        for name, (_, tag) in zip("abcdefghijkl", tags, strict=False)
    }


def fill_in(table, answers):
    with table.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == blocks(TUTORIAL, "csv")[0].splitlines()[0].split(",")
    with table.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *([*row[:3], *answers[row[1]]] for row in rows)])


def test_the_tutorial_leads_from_photos_to_a_server_that_gives_the_runs_answers(
    smolvlm, home, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    answers = take_photos(Path("shop"))
    said = {}
    for name, *arguments in commands(TUTORIAL):
        arguments = [
            smolvlm if word == "smolvlm-256m" else word for word in arguments if word != "smolvlm-500m"
        ]
        if name == "tui":  # test_tui_labelling.py takes that way
            fill_in(Path("shop/questions.csv"), answers)
        elif name == "serve":
            with serving(arguments[1]) as (url, _):
                exec(blocks(TUTORIAL, "python")[0].replace("http://127.0.0.1:8000/v1", url))
        else:
            said[name] = invoke(name, *arguments).stdout
        if name == "package":  # what follows is on the device
            run = json.loads(Path("shop-package/edge-heron.json").read_text(encoding="utf-8"))["run"]
            measured = json.loads(export(run)[0]["text"])
            shutil.rmtree(home)

    assert re.search(r"^Ship \S+ q", said["sweep"], re.MULTILINE)
    assert said["doctor"].count("the same answer") == 3
    assert json.loads(said["ask"]) == measured
    assert capsys.readouterr().out == f"{measured}\n"


def test_the_japanese_twin_has_the_same_steps():
    twin = [[word for word in command if word not in ("--lang", "ja")] for command in commands(TWIN)]
    assert twin == commands(TUTORIAL)
    for kind in ("python", "csv", "text"):
        assert blocks(TWIN, kind) == blocks(TUTORIAL, kind)
