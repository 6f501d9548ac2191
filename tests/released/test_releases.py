"""What a release stored opens whole.

Each folder here was written by that commit, and never changes. Today's code may show more of it, never less.
"""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.released import observe
from tests.support.cli import invoke, report, texts

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/files"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def recorded(request, tmp_path, monkeypatch, judge):
    monkeypatch.chdir(shutil.copytree(request.param / "files", tmp_path / "files"))
    monkeypatch.setenv("http_proxy", judge.url)
    return lambda name: json.loads((request.param / f"{name}.json").read_bytes())


def is_correction(path, old, new):
    """Two figures that 7600059 worked out wrongly, and the wording of the rules and of the advice."""
    if re.fullmatch(r"/answers csv/\d+/reasons|/export/.*/rule/explanation", path):
        return all(text.startswith("The answer ") for text in (old, new))
    if re.fullmatch(r"/sweep/(reason|evidence/0)", path):  # the choice and the figures are compared
        return bool(new)
    if path.endswith("/cost_usd"):  # this run's written reference was paid for too
        return (str(old), round(float(new), 9)) == ("0.0075", 0.01125)
    if found := re.fullmatch(r".*(?:intervals/\w+/(?P<end>[01])|_(?P<side>low|high))", path):
        # Marks on two or three images agreed by chance, and made these too narrow. They may only have grown.
        was_too_narrow = old is not None and round(float(old), 2) in (62.59, 73.21, 66.67, 37.38, 84.84)
        lower = found["end"] == "0" or found["side"] == "low"
        return was_too_narrow and (float(new) < float(old)) == lower
    return False


def missing(old, new, path=""):
    """Where `new` lacks or changes something of `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            yield from missing(value, new[key], f"{path}/{key}") if key in new else [f"{path}/{key} is gone"]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for number, pair in enumerate(zip(old, new, strict=True)):
            yield from missing(*pair, f"{path}/{number}")
    elif new != (pytest.approx(old, rel=1e-9) if isinstance(old, float) else old):
        yield from [] if is_correction(path, old, new) else [f"{path} was {old!r}, and is {new!r}"]


def test_the_comparison_notices_a_loss_and_allows_a_gain():
    assert RELEASES
    old = {"a": [{"b": 1.5, "c": "x"}]}
    assert list(missing(old, {"a": [{"b": 1.5, "c": "x", "d": 0}], "e": 0})) == []
    assert list(missing(old, {"a": [{"b": 1.6}]})) == ["/a/0/b was 1.5, and is 1.6", "/a/0/c is gone"]
    assert len(list(missing(old, {"a": []}))) == 1


def test_the_cache_reads_as_it_did(recorded):
    assert list(missing(recorded("outputs"), observe.outputs())) == []


def rows(cache):
    """By table. A run's inputs are parsed, since they may gain fields."""
    tables = observe.column(cache, "SELECT name FROM sqlite_master WHERE type = 'table'")
    with closing(sqlite3.connect(cache)) as connection:
        connection.row_factory = sqlite3.Row
        found = {
            table: list(map(dict, connection.execute(f"SELECT * FROM {table} ORDER BY 1, 2")))
            for table in tables
            if not table.startswith("_")
        }
    for row in found.get("run_inputs", ()):
        row["inputs"] = {name: value for name, value in json.loads(row["inputs"]).items() if value}
    if "marks" in found:  # their keys have changed, and the recorded scores show that they still apply
        found["marks"] = sorted(row["points"] for row in found["marks"])
    return found


@pytest.mark.parametrize("benchmarks", ["here", "elsewhere"])
def test_opening_the_cache_keeps_every_row_and_the_old_file(recorded, benchmarks, tmp_path, monkeypatch):
    if benchmarks == "elsewhere":
        shutil.copy("cache.db", tmp_path)
        monkeypatch.chdir(tmp_path)
    before, (version,) = rows("cache.db"), observe.column("cache.db", "PRAGMA user_version")
    assert all(before.values()), "the fixture leaves a table empty"
    assert f"kept as cache.db.schema{version}.bak" in invoke("report", "--db", "cache.db").stderr
    (old,) = Path().glob("*.bak")
    assert (rows(old), observe.column(old, "PRAGMA user_version")) == (before, [version])
    if benchmarks == "here":  # these then learn where the files are, and which pictures an import was about
        for table in ("image_folders", "missing_rubrics", "run_inputs", "marks"):
            before.pop(table, None)
    assert list(missing(before, rows("cache.db"))) == []


def test_the_cache_merges_whole_into_a_new_one(recorded):
    invoke("merge", "cache.db")
    assert list(missing(recorded("outputs")["report"]["runs"], report())) == []


def test_its_runs_resume_with_nothing_to_answer_and_keep_their_measurements(recorded, judge):
    for name, choice in observe.RUNS.items():
        assert " 0 answered" in invoke("run", *choice, "--name", name, "--db", "cache.db").stderr
    assert list(missing(recorded("outputs")["report"]["runs"], report("--db", "cache.db"))) == []
    assert judge.requests == []


def test_its_open_batch_is_collected_and_not_paid_for_again(recorded, judge):
    batch = recorded("batch")
    judge.batches.append(batch)
    judge.finish()
    invoke("sync", "--base-url", observe.JUDGE_URL, "--run", "tiled", "--db", "cache.db")
    (entry,) = report("--run", "tiled", "--db", "cache.db")
    assert (entry["judged"], entry["scores"]["average"]) == (9, 75)
    assert (judge.chats, judge.batches) == ([], [batch])


@pytest.mark.parametrize(("bundle", "source"), [("sweep/f16", "heron-source"), ("smol", "smol-source")])
def test_its_bundles_still_compute_their_sources_logits(recorded, bundle, source):
    found = observe.as_json("verify", bundle, "--source", source, "--bench", "toys", *observe.SHORT)
    assert found["identical_prompts"] == 9
    assert found["mean_kl"] < 1e-4


@pytest.mark.parametrize("name", ["heron", "tiled", "gguf"])
def test_its_models_answer_as_they_did(recorded, name):
    invoke("run", *observe.RUNS[name], "--name", name)
    old, new = texts(name, "--db", "cache.db"), texts(name)
    # Random weights have near ties, which another processor's rounding may turn.
    assert sum(old[key] == new[key] for key in old) >= 7


def test_judge_keys_keep_their_values(recorded):
    old = recorded("keys")["judges"]
    assert observe.judge_keys(old) == old


def test_benchmark_and_prompt_keys_keep_their_values(recorded):
    assert observe.sample_key() == recorded("keys")["sample"]
    assert observe.benchmark_keys() == recorded("keys")["benchmarks"]


def test_answer_keys_keep_their_values(recorded):
    assert observe.answer_keys() == recorded("keys")["answers"]
