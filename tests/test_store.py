import hashlib
import itertools
import os
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.jobs.inventory import run_items
from edge_heron.judge.presets import judge_named
from edge_heron.records.decoding import Decoding
from edge_heron.records.judges import Marks, Verdict
from edge_heron.records.prompts import prompt_key
from edge_heron.records.questions import Question, Rubric
from edge_heron.records.runs import ModelInfo, Run, StoredAnswer
from edge_heron.store import runs, verdicts
from edge_heron.store.database import open_store
from edge_heron.store.housekeeping import remove_run
from edge_heron.store.migrations import SCHEMA_VERSION, migrations
from edge_heron.store.pending import pending_prompts
from edge_heron.store.questions import load_questions, save_benchmark
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key
from tests.support.cli import invoke, refusal, report
from tests.support.data import ROOT, write_rows
from tests.support.judge import completion
from tests.support.made_up import add_run, questions_on, write_table

QUESTIONS = tuple(
    Question(i, "a.png", f"q{i}", "conv", None, "c", "r", "", Rubric("A", "p")) for i in range(3)
)
BENCHMARK = Benchmark("b", Path(), QUESTIONS)
JUDGE = judge_named("j", "local")


def start_run(store, name):
    save_benchmark(store, BENCHMARK)
    runs.save_run(store, Run(name, BENCHMARK.key, "b", "weights", ModelInfo(source="toy"), Decoding()))


def sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


def overwrite_a_page(path):
    with path.open("r+b") as file:
        file.seek(4096 * 4)
        file.write(b"\xff" * 4096)


@settings(max_examples=60)
@given(
    answers=st.lists(st.tuples(st.sampled_from("xy"), st.integers(0, 2), st.sampled_from("klm"), st.text())),
    replies=st.lists(st.tuples(st.integers(0, 2), st.sampled_from(["marked", "failed", "unanswered"]))),
)
def test_the_cache_agrees_with_a_dictionary(answers, replies):
    cached, held, statuses = {}, {"x": {}, "y": {}}, {}
    with open_store(Path("never-made.db"), create=False) as store:
        for name in held:
            start_run(store, name)
        for name, number, key, text in answers:
            runs.add_answer(store, name, QUESTIONS[number], StoredAnswer(key, text))
            held[name][number] = cached.setdefault(key, text)
        prompts = {
            name: {n: prompt_key(QUESTIONS[n], text) for n, text in held[name].items()} for name in held
        }
        for number, status in replies:
            if prompt := prompts["x"].get(number):
                verdicts.add_verdict(
                    store, JUDGE, prompt, Verdict(status, "", Marks(8, 6) if status == "marked" else None)
                )
                statuses.setdefault(prompt, []).append(status)

        for name in held:
            assert {n: answer.text for n, answer in runs.run_answers(store, name).items()} == held[name]
            seen = {n: statuses[prompt] for n, prompt in prompts[name].items() if prompt in statuses}
            counted = {n: v.status for n, v in verdicts.run_verdicts(store, name).get(JUDGE, {}).items()}
            assert counted == {n: "marked" if "marked" in past else past[-1] for n, past in seen.items()}
        every = {prompt for run in prompts.values() for prompt in run.values()}
        unsettled = [prompt for prompt in every if set(statuses.get(prompt, ())) <= {"unanswered"}]
        assert sorted(pending_prompts(store, JUDGE, (), False)) == sorted(unsettled)
        assert tuple(load_questions(store, BENCHMARK.key)) == QUESTIONS


def test_keys_keep_their_values():
    assert (
        content_key({"b": 1, "a": "鷺"}, None) == hashlib.sha256(b'[{"a":"\\u9dfa","b":1},null]').hexdigest()
    )


def test_the_version_counts_the_migrations(tmp_path):
    with open_store(tmp_path / "new.db") as store:
        assert len(migrations.applied(store.db)) == SCHEMA_VERSION
        assert store.query("PRAGMA user_version") == [{"user_version": SCHEMA_VERSION}]


def test_several_can_make_one_cache_at_once(tmp_path):
    def open_and_write(name):
        with open_store(tmp_path / "new.db") as store:
            start_run(store, name)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(open_and_write, "abcdef"))
    assert len(report("--db", tmp_path / "new.db")) == 6


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: sql(path, "PRAGMA user_version = 99"), "upgrade edge-heron"),
        (
            lambda path: (path.unlink(), sql(path, "CREATE TABLE recipes (name)")),
            "another program's database",
        ),
        (lambda path: path.write_text("notes " * 100), "not an SQLite file"),
        (lambda path: os.truncate(path, 10_000), "damaged"),
        (overwrite_a_page, "damaged"),
    ],
)
def test_a_cache_that_is_not_safe_to_write_is_refused_untouched(
    imported, home, bench, answers, damage, cause
):
    damage(home / "cache.db")
    before = (home / "cache.db").read_bytes()
    for command in (["report"], ["sync"], ["import", answers, "--bench", bench, "--name", "x"]):
        line = refusal(*command)
        assert cause in line
        assert "cache.db" in line
    assert (home / "cache.db").read_bytes() == before


def test_a_full_disk_is_named_and_loses_nothing(tmp_path):
    def fill():
        with open_store(tmp_path / "full.db") as store:
            start_run(store, "x")
            runs.add_answer(store, "x", QUESTIONS[0], StoredAnswer("k", "kept"))
            store.db.execute("PRAGMA max_page_count = 1")
            runs.add_answer(store, "x", QUESTIONS[1], StoredAnswer("l", "long" * 9999))

    with pytest.raises(EdgeHeronError, match=r"full\.db: the disk is full"):
        fill()
    assert report("--db", tmp_path / "full.db")[0]["answered"] == 1


def test_the_cache_is_chosen_by_flag_then_variable(bench, answers, tmp_path, monkeypatch):
    monkeypatch.setenv("EDGE_HERON_DB", str(tmp_path / "variable.db"))
    take_in = ("import", answers, "--bench", bench, "--name")
    invoke(*take_in, "variable")
    invoke(*take_in, "after", "--db", tmp_path / "after.db")
    invoke("--db", tmp_path / "before.db", *take_in, "before")
    for name in ("variable", "after", "before"):
        assert [entry["name"] for entry in report("--db", tmp_path / f"{name}.db")] == [name]


def test_an_older_cache_on_a_read_only_disk_is_read_and_not_written(tmp_path, monkeypatch, bench, answers):
    path = shutil.copy(ROOT / "tests/released/7600059/files/cache.db", tmp_path / "old.db")
    before, connect = path.read_bytes(), sqlite3.connect

    def read_only(place, **options):  # permissions would not stop root
        return connect(f"file:{path}?mode=ro", uri=True, **options) if place == path else connect(place)

    monkeypatch.setattr(sqlite3, "connect", read_only)
    assert report("--db", path, "--run", "heron")[0]["judged"] == 9
    assert "cannot be written" in refusal("import", answers, "--bench", bench, "--name", "x", "--db", path)
    assert path.read_bytes() == before


def test_a_new_setting_at_its_default_changes_no_key():
    @dataclass(frozen=True)
    class Later(Decoding):
        top_p: float = 1.0

    assert Later(max_new_tokens=5).settings() == {"max_new_tokens": 5}
    assert Later(top_p=0.0).settings() == {"top_p": 0.0}


def test_a_run_with_an_unknown_setting_is_called_newer_and_not_damaged(imported, home):
    sql(home / "cache.db", """UPDATE runs SET settings = '{"beams": 4}'""")
    assert "made by a newer release, with the setting beams; upgrade" in refusal("report")


def test_a_command_on_one_run_reads_no_other(imported, bench, home):
    invoke("import", bench / "answers_gpt4.jsonl", "--bench", bench, "--name", "other")
    sql(home / "cache.db", "UPDATE runs SET model = 'unreadable' WHERE name = 'other'")
    for command in (
        ["show", "mine"],
        ["export", "mine"],
        ["report", "--run", "mine"],
        ["rename", "mine", "b"],
    ):
        invoke(*command)
    assert "damaged" in refusal("report")


def test_removing_and_listing_take_steps_in_proportion_to_the_rows():
    def steps(runs_held, answers):
        questions, count = questions_on(answers), itertools.count()
        with open_store(Path("never-made.db"), create=False) as store:
            for number in range(runs_held):
                add_run(store, f"r{number}", questions, dict.fromkeys(range(answers), (8, 6)))
            store.db.conn.set_progress_handler(lambda: next(count) < 0, 100)
            assert len(run_items(store)) == runs_held
            remove_run(store, runs.find_run(store, "r0"))
        return next(count)

    small = steps(4, 30)
    assert max(steps(40, 30), steps(4, 300)) < 12 * small


def test_removing_a_run_leaves_nothing_of_it(judge, tmp_path, home):
    def take_in(name, text, *options):
        answers = write_rows(tmp_path / "a.jsonl", [{"question_id": 0, "text": text}])
        invoke("import", answers, "--bench", tmp_path / name, "--name", name, *options)
        invoke("sync")

    for name in ("PRIVATE", "kept"):
        write_table(tmp_path / name, [{"id": 0, "image": "0.png", "question": f"{name}?", "context": name}])
    judge.reply = lambda body: completion(
        ("8 6\n" if "[System]" in str(body) else "") + ("PRIVATE" if "PRIVATE" in str(body) else "fine")
    )
    take_in("kept", "kept")
    take_in("PRIVATE", "PRIVATE first")
    take_in("PRIVATE", "PRIVATE second", "--replace")
    row = {"id": 0, "image": "0.png", "question": "PRIVATE?", "context": "PRIVATE", "reference": "PRIVATE"}
    write_table(tmp_path / "PRIVATE", [row])
    invoke("sync")
    (home / "cache.db.run-0123456789ab.lock").touch()  # as a killed command leaves it
    invoke("remove", "PRIVATE", "--yes")
    assert [path.name for path in home.iterdir()] == ["cache.db"]
    assert b"PRIVATE" not in (home / "cache.db").read_bytes()
    assert [(entry["name"], entry["judged"]) for entry in report()] == [("kept", 1)]


def test_a_run_that_has_changed_since_it_was_shown_is_not_removed(tmp_path):
    with open_store(tmp_path / "cache.db") as store:
        start_run(store, "x")
        shown = runs.find_run(store, "x")
        runs.save_run(store, replace(shown, fingerprint="other weights"))
        with pytest.raises(EdgeHeronError, match="changed the run 'x' meanwhile"):
            remove_run(store, shown)
        assert runs.find_run(store, "x")
