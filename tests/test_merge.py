"""Shards, air gaps and `merge`."""

import itertools
import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.support.cli import export, invoke, refusal, report, texts
from tests.support.data import write_rows
from tests.support.judge import completion


def dump(db):
    dated = "_sqlite_migrations|picture_digests"  # these hold the times of migrations and of files
    with closing(sqlite3.connect(db)) as connection:
        return sorted(line for line in connection.iterdump() if not re.search(dated, line))


def test_three_shards_merged_in_any_order_equal_one_run(toy_bundle, bench, tmp_path):
    run = ("run", "--model", toy_bundle, "--bench", bench, "--max-new-tokens", 12, "--name", "toy")
    invoke(*run)
    shards = [tmp_path / f"{k}.db" for k in (1, 2, 3)]
    for k, db in enumerate(shards, 1):
        invoke(*run, "--shard", f"{k}/3", "--db", db)
        assert {row["images"] for row in export("toy", "--db", db)} == {f"{k - 1}.png"}
    before, dumps = [db.read_bytes() for db in shards], []
    for number, order in enumerate(itertools.permutations(shards)):
        merged = tmp_path / f"merged{number}.db"
        invoke("merge", *order, *order, "--db", merged)
        dumps.append(dump(merged))
    assert dumps == [dumps[0]] * 6
    assert texts("toy", "--db", merged) == texts("toy")
    assert "9 from the cache" in invoke(*run, "--db", merged).stderr
    assert [db.read_bytes() for db in shards] == before


@pytest.mark.parametrize("shard", ["0/3", "4/3", "1", "a/b"])
def test_a_shard_counts_from_one(shard):
    assert "K from 1 to N" in refusal("run", "--shard", shard, status=2)


def test_a_cache_is_carried_out_judged_and_merged_back(imported, judge, bench, home, tmp_path):
    carried = shutil.copy(home / "cache.db", tmp_path / "carried.db")
    invoke("import", bench / "answers_gpt4.jsonl", "--bench", bench, "--name", "meanwhile")
    invoke("sync", "--db", carried)
    assert "0 new answers, 9 new verdicts" in invoke("merge", carried).stderr
    assert {entry["name"]: entry["judged"] for entry in report()} == {"meanwhile": 0, "mine": 9}
    invoke("sync")
    assert len(judge.chats) == 18


def test_a_conflict_is_reported_and_overwrites_nothing(imported, bench, tmp_path):
    other = tmp_path / "other.db"
    theirs = write_rows(tmp_path / "theirs.jsonl", [{"question_id": 3, "text": "別の答え"}])
    for name in ("mine", "theirs"):
        invoke("import", theirs, "--bench", bench, "--name", name, "--db", other)
    assert "'mine' has other answers there to 1 question (3)" in invoke("merge", other, status=1).stderr
    assert (texts("mine")[3], texts("theirs")) == ("答え 3", {3: "別の答え"})
    for _ in range(2):
        invoke("merge", other, "--suffix", "@b")
    assert texts("mine@b") == {3: "別の答え"}


def test_runs_of_different_models_are_never_blended(imported, toy_bundle, bench, tmp_path):
    options = ("--name", "mine", "--max-new-tokens", 2, "--db", tmp_path / "other.db")
    invoke("run", "--model", toy_bundle, "--bench", bench, *options)
    assert "has another model there" in invoke("merge", tmp_path / "other.db", status=1).stderr


def test_answers_judged_twice_score_the_same_in_either_order(imported, judge, home, tmp_path):
    copies = [shutil.copy(home / "cache.db", tmp_path / f"{n}.db") for n in range(2)]
    for db, marks in zip(copies, ("8 6", "8 2"), strict=True):
        judge.reply = lambda body, marks=marks: completion(marks)
        invoke("sync", "--db", db)
    assert "9 answers were judged in both" in invoke("merge", *copies).stderr
    invoke("merge", *reversed(copies), "--db", tmp_path / "reversed.db")
    assert report() == report("--db", tmp_path / "reversed.db")


def test_imported_reviews_survive_repeated_merges(bench, answers, tmp_path):
    reviews = write_rows(tmp_path / "r.jsonl", [{"question_id": i, "tuple": [8, 4]} for i in range(9)])
    options = ("--name", "old", "--reviews", reviews, "--judge", "gpt-4", "--db", tmp_path / "other.db")
    invoke("import", answers, "--bench", bench, *options)
    assert "9 new verdicts" in invoke("merge", tmp_path / "other.db").stderr
    assert "0 new verdicts" in invoke("merge", tmp_path / "other.db").stderr
    assert report() == report("--db", tmp_path / "other.db")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "does not exist"),
        (lambda whole: b"notes " * 100, "not an SQLite file"),
        (lambda whole: whole[:20_000], "damaged"),
        (lambda whole: whole[:60] + (99).to_bytes(4, "big") + whole[64:], "upgrade edge-heron"),
    ],
)
def test_an_unfit_cache_is_refused_with_both_untouched(imported, home, tmp_path, content, cause):
    ours, other = (home / "cache.db").read_bytes(), tmp_path / "other.db"
    if content:
        other.write_bytes(content(ours))
    line = refusal("merge", other)
    assert cause in line
    assert "other.db" in line
    assert (home / "cache.db").read_bytes() == ours
    assert other.read_bytes() == content(ours) if content else not other.exists()
