"""The manual's examples, run on toys. They guard the names that users' programs rely on."""

import dataclasses
import inspect
import json
import re
import shutil
from pathlib import Path

import pytest

from edge_heron import api, events
from edge_heron.cli.main import cli
from tests.support import toy_gguf, toys
from tests.support.cli import invoke, report
from tests.support.data import ROOT, write_rows
from tests.support.manual import commands
from tests.support.toy_families import write_adapter

pytestmark = pytest.mark.slow

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RUN_ELSEWHERE = {
    "serve": "test_serve.py",
    "tui": "test_tui_labelling.py",
    "pull": "test_downloads.py",
    "--wandb": "test_wandb_privacy.py",
    "package": "test_package.py",
    "shop-package": "test_tutorial.py",
}
"""These never end, or need a good model or a stand-in for a whole service. test_docs.py parses them."""
RUNS = ("llava-calm2-siglip", "laioncc-to-gpt", "smolvlm-256m-q8_0@drawn")


def examples(page):
    return [command for command in commands(page) if not RUN_ELSEWHERE.keys() & set(command)]


@pytest.fixture
def desk(tmp_path, monkeypatch, bench, judge, home, toy_smolvlm, converted):
    """The files and runs that the examples speak of. Returns what stands in for the names that download."""
    monkeypatch.chdir(tmp_path)
    bundle = converted(toy_smolvlm, "q8_0")
    shutil.copytree(bundle, home / "sweeps/smolvlm-256m-fp32/q8_0")
    shutil.copytree(bench / "images", "photos")
    write_adapter(Path("my-adapter"), toy_smolvlm, target_modules=["q_proj"])
    toy_gguf.write_pair(Path("pair"))
    for path in Path("pair").iterdir():
        path.rename("mmproj-smol-f16.gguf" if "mmproj" in path.name else "smol-f16.gguf")
    answers = write_rows(Path("answers.jsonl"), [{"question_id": n, "text": "赤"} for n in range(9)])
    write_rows(Path("reviews.json"), [{"question_id": n, "tuple": [8, 6]} for n in range(9)])
    shutil.copy(answers, bench / "gpt4v_0404_ja.jsonl")
    Path("MMBench_DEV_EN.tsv").write_text(
        "index\timage_path\tquestion\tanswer\n12\tphotos/0.png\tWhat?\tred\n"
    )
    write_rows(Path("predictions.jsonl"), [{"index": 12, "prediction": "red"}])
    Path("downloads/my-set").mkdir(parents=True)
    toys.picture(0).save("downloads/my-set/0.png")
    Path("downloads/my-set/rows.csv").write_text("photo,question,answer\n0.png,What?,red\n")
    answers = write_rows(Path("earlier.jsonl"), [{"question_id": n, "text": "青"} for n in range(9)])
    for name in RUNS[:2]:
        invoke(
            "import",
            answers,
            "--bench",
            bench,
            "--name",
            name,
            "--reviews",
            "reviews.json",
            "--judge",
            "gpt-4",
        )
    invoke("import", "predictions.jsonl", "--bench", "MMBench_DEV_EN.tsv", "--name", RUNS[2])
    invoke("sync")
    invoke("import", answers, "--bench", bench, "--name", "pending", "--db", "carried.db")
    for number in (1, 2, 3):
        shutil.copy("carried.db", f"shard{number}.db")

    def as_azure_too(request, respond):
        request.path = request.path.removeprefix("/openai")
        return respond()

    judge.around, judge.models = as_azure_too, [*judge.models, "my-model", "my-deployment", "smol"]
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", judge.url)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-key-0123")
    return {
        "checkpoint": toy_smolvlm,
        "bundle": bundle,
        "heron-bench": bench,
        "http://127.0.0.1:8080/v1": judge.base_url,
        "model_MMBench.xlsx": "predictions.jsonl",
    }


def on_toys(command, stand_ins):
    name, *arguments = command
    model = stand_ins["checkpoint" if name in ("convert", "verify", "sweep") else "bundle"]
    models = dict.fromkeys(
        ["smolvlm-256m", "smolvlm-500m", *([] if Path("smol").exists() else ["smol"])], model
    )
    if "--out" in arguments or "--base-url" in arguments:
        models.pop("smol", None)
    added = {
        "run": ["--limit", 2, "--max-new-tokens", 300 if "tags" in arguments else 2]  # JSON must be whole
        + (["--model", model, "--bench", "sample"] if not arguments else []),
        "sweep": ["--limit", 2],
        "verify": ["--limit", 2, "--max-new-tokens", 2],
        "ask": ["--max-new-tokens", 2],
        "remove": ["--yes"],
    }
    return [name, *((stand_ins | models).get(word, word) for word in arguments), *added.get(name, [])]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if examples(page) and "tutorial" not in page.name],
    ids=lambda page: page.name,
)
def test_the_commands_on_each_page_run_in_order(page, desk):
    if page.name == "README.md":  # its photos are labelled in the UI
        invoke("init", "shop")
    for command in examples(page):
        if command[0] == "sweep" and "sample" not in command:  # random weights are not good enough to ship
            assert "Candidates on" in invoke(*on_toys(command, desk), status=1).stdout
        else:
            invoke(*on_toys(command, desk))


def test_the_python_example_runs(toy_checkpoint, bench, judge, tmp_path, monkeypatch, capsys):
    page = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    example = "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    monkeypatch.chdir(tmp_path)
    for name, toy in (
        ("smolvlm-256m", toy_checkpoint),
        ("sample", bench),
        ("photo.jpg", bench / "images/0.png"),
    ):
        example = example.replace(f'"{name}"', repr(str(toy)))
    exec(example)
    assert "75.0" in capsys.readouterr().out


def table_rows(page, first_cell):
    """The names in backticks in each cell, for the rows whose first cell matches."""
    lines = (ROOT / "docs" / page).read_text(encoding="utf-8").splitlines()
    rows = (line.split("|")[1:] for line in lines if re.match(rf"\| `{first_cell}", line))
    found = [[re.findall(r"`-*(\w+)[^`]*`", cell) for cell in row] for row in rows]
    assert found
    return found


def test_the_documented_keywords_and_events_exist():
    for (function,), keywords, *_ in table_rows("python.md", r"\w+\("):
        known = {*inspect.signature(getattr(api, function)).parameters, "ask"}
        assert set(keywords) <= known, function
    for (event,), fields, *_ in table_rows("python.md", "[A-Z]"):
        assert set(fields) <= {field.name for field in dataclasses.fields(getattr(events, event))}, event


@pytest.mark.usefixtures("imported")
def test_the_documented_keys_of_a_report_exist():
    ((_, keys, *_),) = table_rows("scores.md", "--json")
    assert set(keys) - {"rules"} <= {*report()[0], *json.loads(invoke("report", "--json").stdout)}


def test_every_flag_that_the_manual_names_exists():
    ours = {
        flag for each in cli.commands.values() for p in each.params for flag in (*p.opts, *p.secondary_opts)
    }
    others = {"--sshlogin", "--array", "--user", "--no-prebuilt", "--quick", "--extra", "--only"}
    for page in (page for page in PAGES if page.name not in ("install.md", "support.md", "developing.md")):
        named = set(re.findall(r"`(?:[a-z]+ )?(--[a-z-]+)", page.read_text(encoding="utf-8")))
        assert named - ours - others == set(), page.name
