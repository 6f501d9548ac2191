"""What an earlier release stored wrongly is put right when its cache is opened."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from edge_heron.records.judges import Marks
from edge_heron.remote.chat import Reply
from edge_heron.store.database import open_store
from edge_heron.store.verdicts import verdict_id
from edge_heron.text.reasoning import Split
from edge_heron_models.catalogue import FAULTY_PAIRS
from tests.support.cli import export, invoke, refusal, report, texts
from tests.support.data import ROOT, write_rows
from tests.support.judge import completion
from tests.support.made_up import write_table
from tests.support.toys import picture

DRAFT = "<think>\nAssistant 1: 9\nAssistant 2: 8\n"
REPLIES = {
    0: completion(DRAFT + "</think>\n9 3"),
    1: completion(DRAFT + "But", "length"),
    2: completion("8点 6点"),
}


@pytest.fixture
def as_schema_3(home):
    """Moves the cache's rows into the tables of the release, after running these statements on them."""

    def downgrade(*statements):
        new = (home / "cache.db").rename(home / "new.db")
        shutil.copy(ROOT / "tests/released/855e058/files/cache.db", home / "cache.db")
        with closing(sqlite3.connect(home / "cache.db", isolation_level=None)) as old:
            old.execute("ATTACH ? AS new", [str(new)])
            tables = "SELECT name FROM main.sqlite_master WHERE type = 'table' AND name NOT GLOB '_*'"
            for (table,) in old.execute(tables).fetchall():
                columns = ", ".join(row[1] for row in old.execute(f"PRAGMA main.table_info({table})"))
                old.execute(f"DELETE FROM main.{table}")
                if table != "marks":  # tests/released has those
                    old.execute(f"INSERT INTO main.{table} SELECT {columns} FROM new.{table}")
            later = "'$.conditions', '$.weights', '$.source.images', '$.checksum'"
            old.execute(f"UPDATE main.run_inputs SET inputs = json_remove(inputs, {later})")
            for statement in statements:
                old.execute(statement)
        new.unlink()

    return downgrade


@pytest.fixture
def blind(monkeypatch):
    """Runs a command that knows nothing of thoughts, nor of 点."""

    def misread(content, *_):
        return Marks(9, 8) if DRAFT in content else None if "点" in content else Marks(8, 6)

    def run(*arguments, **options):
        with monkeypatch.context() as patch:
            patch.setattr(Reply, "split", property(lambda reply: Split(None, reply.content)))
            patch.setattr("edge_heron.judge.outcomes.read_marks", misread)
            invoke(*arguments, **options)

    return run


@pytest.fixture
def old(imported, judge, blind, as_schema_3, home, tmp_path):
    """A copy of the cache, before it is migrated."""
    judge.reply = lambda body: next(
        (r for n, r in REPLIES.items() if f"答え {n}" in str(body)), completion("8 6")
    )
    blind("sync", status=1)
    judge.requests.clear()
    as_schema_3()
    return shutil.copy(home / "cache.db", tmp_path / "old.db")


def marks(*db):
    return {
        row["question_id"]: row["tuple"] for row in export("mine", "--reviews", *db) if row["question_id"] < 3
    }


def test_wrong_readings_are_corrected_once_and_for_free(old, judge, home):
    assert "corrected 3 misread verdicts" in invoke("report").stderr
    assert (marks(), judge.requests) == ({0: [9, 3], 2: [8, 6]}, [])
    assert invoke("report").stderr == ""
    with open_store(home / "cache.db") as store:
        rows = store.query("SELECT * FROM verdicts")
    assert all(row["id"] == verdict_id(row) for row in rows)
    assert sum(row["cost_usd"] or 0 for row in rows) == pytest.approx(9 * 0.00375)
    judge.reply = lambda body: completion("5 5")
    invoke("sync", "--retry-failed")
    assert (len(judge.chats), marks()[1]) == (1, [5, 5])


def test_merging_the_old_file_back_brings_no_wrong_reading_back(old, home):
    before = old.read_bytes()
    invoke("merge", old)
    assert (old.read_bytes(), list(old.parent.glob("*.bak"))) == (before, [])
    invoke("merge", home / "cache.db", "--db", old)
    assert marks() == marks("--db", old) == {0: [9, 3], 2: [8, 6]}


def test_an_earlier_copy_is_never_overwritten_and_remove_says_that_copies_stay(old, home):
    (home / "cache.db.schema3.bak").write_text("earlier")
    (home / "cache.db").chmod(0o640)
    assert "kept as cache.db.schema3-2.bak" in invoke("report").stderr
    assert (home / "cache.db.schema3.bak").read_text() == "earlier"
    assert (home / "cache.db.schema3-2.bak").stat().st_mode & 0o777 == 0o640
    assert "cache.db.schema3-2.bak" in invoke("remove", "mine", "--yes").stderr


def test_a_migration_that_fails_changes_nothing(imported, as_schema_3, home):
    as_schema_3("UPDATE main.runs SET model = 'unreadable'")
    before = (home / "cache.db").read_bytes()
    assert "damaged" in refusal("report")
    assert ((home / "cache.db").read_bytes(), list(home.glob("*.bak"))) == (before, [])


@pytest.mark.parametrize(("written", "asked"), [("<think>迷う</think>赤", 1), ("<think>迷う", 2)])
def test_a_reference_with_a_thought_is_mended_and_its_answers_judged_again(
    judge, blind, as_schema_3, tmp_path, written, asked
):
    (folder := tmp_path / "own").mkdir()
    (folder / "questions.csv").write_text("id,image,question,context\n1,a.png,何色？,円。\n", "utf-8")
    invoke(
        "import",
        write_rows(tmp_path / "a.jsonl", [{"question_id": 1, "text": "青"}]),
        "--bench",
        folder,
        "--name",
        "own",
    )
    judge.reply = lambda body: completion("8 6" if "[System]" in str(body) else written)
    blind("sync")
    as_schema_3()
    assert "corrected 1 model-written reference" in invoke("report").stderr
    assert report()[0]["judged"] == 0
    judge.requests.clear()
    written = "赤"
    invoke("sync")
    assert len(judge.chats) == asked
    assert "[Assistant 1]\n赤\n" in judge.chats[-1]["messages"][1]["content"]


def test_a_cached_answer_loses_its_thought_and_one_that_is_all_thought_is_asked_again(
    judge, bench, blind, as_schema_3
):
    run = (
        "run",
        "--model",
        "gpt-6-sol",
        "--base-url",
        judge.base_url,
        "--bench",
        bench,
        "--limit",
        2,
        "--name",
        "m",
    )
    script = [completion("<think>迷う</think>赤"), completion("<think>迷", "length"), completion("青")]
    judge.reply = lambda body: script.pop(0)
    blind(*run)
    as_schema_3()
    assert texts("m") == {0: "赤"}
    assert [row["text"] for row in export("m", "--retired")] == ["<think>迷"]
    invoke(*run)
    assert (texts("m"), script) == ({0: "赤", 1: "青"}, [])


def test_a_run_that_blended_two_served_models_keeps_the_first(judge, bench, as_schema_3):
    invoke("run", "--model", "gpt-6-sol", "--base-url", judge.base_url, "--bench", bench, "--name", "m")
    as_schema_3(
        "UPDATE main.answers SET details = replace(details, 'served-model', 'successor') "
        "WHERE key IN (SELECT answer FROM main.run_answers WHERE question_id > '5')"
    )
    assert (list(texts("m")), len(export("m", "--retired"))) == ([0, 1, 2, 3, 4, 5], 3)


def test_a_served_run_with_long_answers_states_its_limit_and_resumes_under_it(judge, bench, as_schema_3):
    run = ("run", "--model", "gpt-6-sol", "--base-url", judge.base_url, "--bench", bench, "--name", "m")
    invoke(*run, "--limit", 2)
    as_schema_3("UPDATE main.answers SET details = json_set(details, '$.answer_tokens', 300)")
    assert report()[0]["settings"] == {"max_new_tokens": 1024}
    assert "7 answered, 2 from the cache" in invoke(*run, "--max-new-tokens", 1024).stderr


@pytest.mark.usefixtures("scripted")
@pytest.mark.parametrize(
    ("field", "value", "reason"),
    [
        ("calibration", "'toys'", "calibrated"),
        ("source", "'gemma-4-E2B-it-Q4_0.gguf', '$.family', 'gguf'", "not resized as Gemma's are"),
        ("files", f"json_object('model', '{min(FAULTY_PAIRS[0].checksums)}')", "known to answer wrongly"),
    ],
)
def test_answers_that_should_never_have_counted_are_retired(field, value, reason, bench, as_schema_3):
    invoke("run", "--model", "m", "--bench", bench, "--name", "m")
    as_schema_3(f"UPDATE main.runs SET model = json_set(model, '$.{field}', {value})")
    assert texts("m") == {}
    assert [reason in row["retired"] for row in export("m", "--retired")] == [True] * 9


@pytest.mark.usefixtures("scripted")
def test_an_old_run_keeps_to_the_images_that_it_was_given(tmp_path, as_schema_3):
    rows = [{"id": 0, "image": "0.png", "question": "何色？", "answer": "赤"}]
    shop, night = write_table(tmp_path / "shop", rows), write_table(tmp_path / "night", rows)
    picture(99).save(night / "0.png")
    invoke("run", "--model", "m", "--bench", shop, "--images", night)
    as_schema_3()
    write_table(shop, [rows[0] | {"answer": "青"}])
    assert report()[0]["answered"] == 1
    picture(98).save(night / "0.png")
    assert report()[0]["answered"] == 0


def test_a_run_of_the_first_release_follows_its_benchmark_too(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/released/7600059/files", tmp_path / "files"))
    table = tmp_path / "files/own/questions.csv"
    table.write_text(table.read_text(encoding="utf-8").replace("何色？", "何個？"), encoding="utf-8")
    assert report("--db", "cache.db", "--run", "untiled")[0]["answered"] == 1


def test_an_empty_served_answer_of_the_first_release_is_retired(tmp_path):
    cache = shutil.copy(ROOT / "tests/released/7600059/files/cache.db", tmp_path)
    with closing(sqlite3.connect(cache, isolation_level=None)) as old:
        first = "FROM run_answers WHERE run = 'served' AND question_id = '0'"
        old.execute(f"UPDATE answers SET text = '' WHERE key IN (SELECT answer {first})")
    assert list(texts("served", "--db", cache)) == list(range(1, 9))


def test_an_old_import_is_about_the_pictures_that_the_runs_beside_it_saw(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/released/855e058/files", tmp_path / "files"))
    picture(99).save("toys/images/2.png")
    assert len(texts("theirs", "--db", "cache.db")) == 6
