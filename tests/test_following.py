"""Every reader gives the score of today's tables and photos, or none."""

import base64
import csv
import io
import json
import os
import shutil
from dataclasses import replace

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from edge_heron import api
from edge_heron.events import Answered
from edge_heron_models.hashing import file_sha256
from tests.support.cli import export, invoke, refusal, report, texts
from tests.support.data import write_rows
from tests.support.made_up import write_table
from tests.support.pilot import drive
from tests.support.scripted import ScriptedEngine
from tests.support.toys import picture

pytestmark = pytest.mark.usefixtures("scripted")
ROWS = [{"id": n, "image": f"{n}.png", "question": f"{n}は何色？", "answer": "赤"} for n in range(3)]


def run(model, bench, *options, status=0):
    return invoke("run", "--model", model, "--bench", bench, *options, status=status).stderr


@pytest.fixture
def shop(tmp_path):
    return write_table(tmp_path / "shop", ROWS)


@pytest.fixture
def take_in(tmp_path):
    """Imports a run that always says 青."""
    path = write_rows(tmp_path / "given.jsonl", [{"question_id": n, "text": "青"} for n in range(3)])
    return lambda bench, name="a": invoke("import", path, "--bench", bench, "--name", name)


def png(number):
    data = io.BytesIO()
    picture(number).save(data, "PNG")
    return data.getvalue()


def as_csv(folder, rows):
    return write_table(folder, rows)


def as_workbook(folder, rows):
    book = openpyxl.Workbook()
    for cells in (rows[0], *(row.values() for row in rows)):
        book.active.append(list(cells))
    book.save(folder / "tests.xlsx")
    return folder / "tests.xlsx"


def as_hub_folder(folder, rows):
    (folder / "data").mkdir(exist_ok=True)
    for number, row in enumerate(rows):
        table = pa.Table.from_pylist([row | {"image": {"bytes": png(number), "path": None}}])
        pq.write_table(table, folder / f"data/test-0000{number}-of-00003.parquet")
    return folder


def as_pattern(folder, rows):
    return as_hub_folder(folder, rows) / "data/test-*.parquet"


def as_tsv_with_images(folder, rows):
    lines = [(r["id"], base64.b64encode(png(r["id"])).decode(), r["question"], r["answer"]) for r in rows]
    with (folder / "set.tsv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter="\t").writerows([rows[0], *lines])
    return folder / "set.tsv"


def as_link(folder, rows):
    write_table(folder.with_name("blobs"), rows)
    if not (folder / "linked.csv").is_symlink():
        (folder / "linked.csv").symlink_to(folder.with_name("blobs") / "questions.csv")
    return folder / "linked.csv"


@pytest.mark.parametrize(
    "save", [as_csv, as_workbook, as_hub_folder, as_pattern, as_tsv_with_images, as_link]
)
def test_a_corrected_reference_is_followed_in_every_kind_of_table(save, take_in, tmp_path):
    (folder := tmp_path / "店\u3000A").mkdir()
    take_in(save(folder, ROWS))
    assert report()[0]["correct"] == 0
    times = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    save(folder, [row | {"answer": "青"} for row in ROWS])
    for path, modified in times.items():  # as `cp -p` or an archive would leave them
        os.utime(path, ns=(modified, modified))
    assert report()[0]["correct"] == 3


READERS = {
    "report": lambda: report("--run", "a")[0]["correct"],
    "api": lambda: api.report()[0].correct,
    "export": lambda: sum(row["rule"]["score"] for row in export("a")),
    "csv": lambda: invoke("report", "--csv", "--answers", "--run", "a").stdout.count(",rules,1"),
    "show": lambda: sum(
        line.rstrip().endswith(" right") and "何色" in line
        for line in invoke("show", "a").stdout.splitlines()
    ),
    "compare": lambda: round(
        json.loads(invoke("compare", "a", "b", "--json").stdout)["pairs"][0]["pooled"] * 0.03
    ),
}


@pytest.mark.parametrize("reader", READERS)
def test_whichever_reader_comes_first_sees_the_edit(reader, shop, take_in):
    take_in(shop)
    run("b", shop, "--name", "b")
    write_table(shop, [row | {"answer": "青"} for row in ROWS])
    assert READERS[reader]() == 3


def test_the_ui_follows_an_edit_while_it_shows_the_scores(shop, take_in, monkeypatch):
    monkeypatch.setattr("edge_heron_tui.app.FOLLOW_S", 0.1)
    take_in(shop)

    async def scenario(user):
        await user.press("4")
        await user.sees("0 of 3 right")
        write_table(shop, [row | {"answer": "青"} for row in ROWS])
        await user.sees("3 of 3 right")
        assert "now follows the edited shop" in user.toasts
        (shop / "questions.csv").write_text("image,question\n")
        await user.sees("no current scores", "a has no scores")

    drive(scenario)


def test_a_replaced_photo_retires_its_answers_which_stay_readable_and_return_with_it(shop, take_in):
    take_in(shop)
    run("b", shop, "--name", "b")
    before, photo = texts("b"), (shop / "1.png").read_bytes()
    picture(99).save(shop / "1.png")
    result = invoke("report")
    assert result.stderr.count("retired 1 answer, since the picture has changed") == 2
    assert "a has retired answers (1)" in result.stdout
    assert [list(texts(name)) for name in "ab"] == [[0, 2], [0, 2]]
    assert [(row["text"], row["retired"]) for row in export("b", "--retired")] == [
        (before[1], "the picture has changed")
    ]
    assert before[1] in invoke("show", "b", 1).stdout
    assert "1 answered, 2 from the cache" in run("b", shop, "--name", "b")
    assert texts("b")[1] != before[1]
    (shop / "1.png").write_bytes(photo)
    assert (texts("a")[1], texts("b")) == ("青", before)


def test_answers_follow_their_photos_to_new_names_and_ids(shop, take_in):
    run("a", shop, "--name", "a")
    before = texts("a")
    (shop / "0.png").rename(shop / "renamed.png")
    table = shop / "questions.csv"
    table.write_text(table.read_text(encoding="utf-8").replace("0,0.png", "7,renamed.png"), encoding="utf-8")
    assert texts("a") == {7: before[0], 1: before[1], 2: before[2]}


def test_a_correction_to_decoding_retires_only_the_answers_that_it_affects(shop, take_in, monkeypatch):
    take_in(shop)
    run("b", shop, "--name", "b")
    affected = (shop / "1.png").read_bytes()
    monkeypatch.setattr("edge_heron.files.image_decoding.is_reduced", affected.__eq__)
    monkeypatch.setattr("edge_heron.store.inputs.DECODING_VERSION", 99)
    assert [list(texts(name)) for name in "ab"] == [[0, 1, 2], [0, 2]]
    assert "decodes the picture differently" in export("b", "--retired")[0]["retired"]
    assert "1 answered, 2 from the cache" in run("b", shop, "--name", "b")
    assert json.loads(invoke("compare", "a", "b", "--json").stdout)["pairs"][0]["questions"] == 3


def test_a_correction_to_a_prompt_retires_the_answers_and_keeps_them_readable(shop, monkeypatch):
    run("a", shop, "--name", "a")
    monkeypatch.setattr(ScriptedEngine, "prompt", lambda self, text: text.replace("1", "１"))
    assert "1 answered, 2 from the cache" in run("a", shop, "--name", "a")
    assert [row["question_id"] for row in export("a", "--retired")] == [1]


def test_sync_sends_todays_table_and_an_undone_edit_is_not_paid_for_again(tmp_path, judge):
    rows = [row | {"context": "店先"} for row in ROWS]
    bench = write_table(tmp_path / "own", rows)
    run("a", bench)
    invoke("sync")
    write_table(bench, [rows[0] | {"answer": "朱"}, rows[1] | {"question": "何個？"}, rows[2]])
    assert "朱" in invoke("sync", "--dry-run").stdout
    invoke("sync")
    assert (len(judge.chats), "朱" in str(judge.chats[-1])) == (4, True)
    assert [(e["answered"], e["judged"], e["device"] is None) for e in report()] == [(2, 2, False)]
    write_table(bench, rows)
    invoke("sync")
    assert (len(judge.chats), report()[0]["judged"]) == (4, 3)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda shop: (shop / "questions.csv").write_text("image,question\n"), "is empty"),
        (lambda shop: as_workbook(shop, ROWS), "holds questions.csv and tests.xlsx"),
        (lambda shop: shutil.copy(shop / "questions.csv", shop / "questions - コピー.csv"), "コピー.csv"),
        (lambda shop: (shop / "questions.xlsx").touch(), "holds questions.csv and questions.xlsx"),
    ],
)
def test_a_benchmark_that_cannot_be_followed_has_no_scores_and_loses_nothing(
    spoil, cause, shop, take_in, tmp_path
):
    for name in "ab":
        take_in(shop, name)
    whole, before = shutil.copytree(shop, tmp_path / "whole"), report()
    spoil(shop)
    for command in (["report"], ["show", "a"], ["compare", "a", "b"], ["mark", "a", 0, "right"], ["refresh"]):
        assert cause in refusal(*command)
    assert [(entry.score, cause in entry.withheld) for entry in api.report()] == [(None, True)] * 2
    printed = invoke("export", "a", status=1).stdout
    assert (printed.count("青"), '"rule"' in printed) == (3, False)
    shutil.rmtree(shop)
    assert report() == [entry | {"unchecked": str(shop)} for entry in before]  # as on another machine
    whole.rename(shop)
    assert report() == before


def test_results_that_are_saved_beside_the_table_do_not_make_it_ambiguous(shop, take_in):
    take_in(shop)
    (shop / "results.csv").write_bytes(invoke("report", "--csv", "--answers").stdout_bytes)
    (shop / "a.jsonl").write_bytes(invoke("export", "a").stdout_bytes)
    (shop / "scores.json").write_bytes(invoke("report", "--json").stdout_bytes)
    (shop / "notes.txt").write_text("撮影メモ", encoding="utf-8")
    assert report()[0]["answered"] == 3


def test_an_edit_during_a_run_is_never_scored_as_the_old_files(shop):
    seen = []

    def meanwhile(event):
        if isinstance(event, Answered) and not seen:
            for name in ("0.png", "1.png"):
                picture(99).save(shop / name)
            seen.extend(api.report())

    summary = api.run("a", shop, on_event=meanwhile)
    assert [(entry.score, "still answering" in entry.withheld) for entry in seen] == [(None, True)]
    assert "changed during the run" in summary.failures[1]
    assert list(texts("a")) == [2]


@pytest.mark.parametrize("osaka_rows", [ROWS[:1], ROWS])
def test_two_benchmarks_of_one_name_never_share_a_run(osaka_rows, tmp_path):
    for city in ("tokyo", "osaka"):
        (tmp_path / city).mkdir()
    tokyo, osaka = (
        write_table(tmp_path / "tokyo/test", ROWS),
        write_table(tmp_path / "osaka/test", osaka_rows),
    )
    for bench in (tokyo, osaka, tokyo / "questions.csv", osaka):
        run("m", bench)
    assert [(entry["answered"], entry["device"] is None) for entry in report()] == [
        (3, False),
        (len(osaka_rows), False),
    ]
    write_table(osaka, [ROWS[0] | {"answer": "青"}])
    assert "answers to another benchmark" in run("m", osaka, "--name", "m@test", status=1)
    assert f"in {osaka}" in invoke("report").stdout


def test_a_run_follows_its_benchmark_to_another_place(shop, tmp_path):
    run("m", shop)
    (tmp_path / "moved").mkdir()
    moved = shop.rename(tmp_path / "moved/shop")
    assert "Run m@shop: 0 answered" in run("m", moved)
    picture(99).save(moved / "0.png")
    assert [entry["answered"] for entry in report()] == [2]


@pytest.mark.parametrize("other", [("--max-memory", "9GB"), ("--device", "cpu"), ("--threads", 511), ()])
def test_a_measurement_counts_only_under_its_conditions(other, shop, monkeypatch):
    def measured():
        (entry,) = report()
        assert (entry["device"] is None) == (entry["speed"] is None)
        return entry["device"]

    run("m", shop)
    first = measured()
    with monkeypatch.context() as patch:
        if not other:
            patch.setattr("edge_heron.device.hardware.machine_name", lambda: "another machine")
        assert "here are unknown" in run("m", shop, *other)
        assert (measured(), report()[0]["answered"]) == (None, 3)
    run("m", shop)
    assert measured() == first
    assert "3 answered" in run("m", shop, "--replace", "--threads", 510)
    assert measured()["answers"] == 3
    assert "0 answered" in run("m", shop, "--replace", "--threads", 510)


def test_the_images_of_a_calibration_are_left_out_of_the_score(shop, monkeypatch):
    def calibrate_on(*names):
        checksums = tuple(file_sha256(shop / name) for name in names)
        monkeypatch.setattr(ScriptedEngine, "identity", replace(identity, calibration_images=checksums))

    identity = ScriptedEngine("m").identity
    run("m", shop)
    calibrate_on("1.png")
    assert "Left out: 1 of 3 questions, since the model was calibrated" in run("m", shop)
    assert list(texts("m")) == [0, 2]
    calibrate_on("0.png", "1.png", "2.png")
    assert "calibrated on every image" in run("m", shop, status=1)


def test_photos_that_leave_the_images_folder_are_still_watched(shop):
    (shop / "images").mkdir()
    for photo in list(shop.glob("*.png")):
        photo.rename(shop / "images" / photo.name)
    run("m", shop)
    for photo in list(shop.glob("images/*")):
        photo.rename(shop / photo.name)
    picture(99).save(shop / "0.png")
    assert report()[0]["answered"] == 2


@pytest.mark.parametrize("name", ["questions.csv", "1.png"])
def test_a_run_says_when_a_file_is_not_there_to_be_checked(name, shop):
    run("m", shop / "questions.csv")
    (shop / name).unlink()
    for _ in range(2):
        assert [(entry["answered"], entry["unchecked"]) for entry in report()] == [(3, str(shop / name))]
    assert f"{name} is not here" in invoke("refresh").stderr


@pytest.mark.parametrize(("place", "options"), [("moved/shop", ()), ("moved/renamed", ("--name", "m@shop"))])
def test_after_a_move_and_an_edit_one_run_brings_the_others_along(place, options, shop, take_in, tmp_path):
    run("m", shop)
    take_in(shop)
    invoke("mark", "a", 1, "right")
    (tmp_path / "moved").mkdir()
    moved = write_table(shop.rename(tmp_path / place), [ROWS[0] | {"answer": "青"}, *ROWS[1:]])
    assert "Run m@shop: 0 answered" in run("m", moved, *options)
    assert [(e["name"], e["judge"], e["correct"]) for e in report()] == [
        ("a", "rules", 1),
        ("a", "you", None),
        ("m@shop", "rules", 0),
    ]


def test_a_merged_run_follows_this_machines_copy_of_its_benchmark(shop, take_in, tmp_path):
    take_in(shop)
    theirs = shutil.copytree(shop, tmp_path / "device/shop")
    run("m", theirs, "--db", tmp_path / "device.db")
    shutil.rmtree(theirs)
    invoke("merge", tmp_path / "device.db")
    write_table(shop, [row | {"answer": "青"} for row in ROWS])
    assert json.loads(invoke("compare", "a", "m@shop", "--json").stdout)["pairs"][0]["pooled"] == 100


def test_importing_the_same_file_does_not_revive_an_answer_about_another_photo(shop, take_in):
    take_in(shop)
    picture(99).save(shop / "1.png")
    again = ("import", shop.with_name("given.jsonl"), "--bench", shop, "--name", "a")
    assert "retired this very answer to question 1" in refusal(*again)
    assert list(texts("a")) == [0, 2]


def test_a_run_of_weights_that_have_since_changed_says_so(shop, tmp_path):
    (weights := tmp_path / "tuned.gguf").write_text("first")
    run(weights, shop)
    assert report()[0]["earlier_weights"] is None
    weights.write_text("trained again")
    assert "(earlier weights)" in invoke("report").stdout


def test_speeds_under_different_conditions_are_told_apart(shop):
    for threads in (1, 2):
        run(f"m{threads}", shop, "--threads", threads)
    assert all(f"threads {threads}" in invoke("report").stdout for threads in (1, 2))
