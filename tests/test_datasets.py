"""Data sets that hold their images, from files and from a hub on loopback."""

import base64
import csv
import io
import random
import sys

import pyarrow
import pyarrow.parquet
import pytest
from PIL import Image

from edge_heron.benchmarks.hub_datasets import HUB_DATASETS
from edge_heron.benchmarks.load import load_benchmark
from edge_heron.events import Notice
from edge_heron.files.owned import RECORD
from edge_heron_models.errors import EdgeHeronError
from tests.support.cli import invoke, refusal, report
from tests.support.folders import contents
from tests.support.hub import REVISION, SECOND_REVISION
from tests.support.toys import picture


def png(number):
    data = io.BytesIO()
    picture(number, (24, 16)).save(data, "PNG")
    return data.getvalue()


def cell(number):
    return {"bytes": png(number), "path": "../photo.png"}


def text(number):
    return base64.b64encode(png(number)).decode()


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    else:
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter="\t").writerows([rows[0], *(row.values() for row in rows)])
    return path


def pictures(benchmark):
    return [[benchmark.read_image(name) for name in question.images] for question in benchmark.questions]


def plain(number):
    return {"image": cell(number), "question": "何？", "answer": "猫"}


CHOICE = {"image": cell(0), "question": "何県？", "options": ["1", "2", "3", "4"], "answer": 2}
LETTERED = "何県？\nA. 1\nB. 2\nC. 3\nD. 4\n"
DIRECTLY = "\n与えられた選択肢の中から最も適切な回答のアルファベットを直接記入してください。"
PHRASE = "What?\nAnswer the question using a single word or phrase."
EXAM = {"question": "<image 1>と<image2>は？", "options": "['甲', '乙']", "answer": "B", "image_1": cell(0)}
PUBLISHED = {  # the files, then the first question's text, reference, scorer and category
    "mecha-ja": (
        {
            f"data/test-0000{n}-of-00002.parquet": [CHOICE | {"answer_type": n, "background_text": "秘密"}]
            for n in (0, 1)
        },
        (LETTERED + DIRECTLY, "C", "choice", "factoid"),
    ),
    "jammeval-cvqa": (
        {
            "CVQA-JA-Refined/test-00000-of-00001.parquet": [
                CHOICE | {"original_id": f"58_{n}", "Category": "Food"} for n in (0, 1)
            ]
        },
        (
            LETTERED + "与えられた選択肢から該当する選択肢のアルファベットだけで答えてください。",
            "C",
            "choice",
            "Food",
        ),
    ),
    "jammeval-heron": (
        {
            "Heron-Bench-Refined/test-00000-of-00001.parquet": [
                plain(n) | {"original_id": n, "image_category": "art", "context": "猫の絵。"} for n in (0, 1)
            ]
        },
        ("何？\n上記の質問に対して、正確かつ簡潔に答えてください。", "猫", "match", "art"),
    ),
    "cc-ocr-ja": (
        {
            "multi_lan_ocr/Japanese/Japanese_150.tsv": [
                {"image": text(n), "image_name": "a.jpg", "question": "Read.", "answer": "止まれ\n|"}
                for n in (0, 1)
            ]
        },
        ("Read.", "止まれ\n|", "char-f1", "general"),
    ),
    "jmmmu": (
        {
            "Art/test-00000-of-00001.parquet": [
                EXAM | {"id": "test_Art_1", "image_2": cell(1), "question_type": "multiple-choice"},
                EXAM | {"id": "test_Art_2", "image_2": None, "question_type": "open", "options": "[]"},
            ],
            "Math/test-00000-of-00001.parquet": [EXAM | {"id": "test_Math_1", "image_2": None}],
        },
        ("<image 1>と<image2>は？\nA. 甲\nB. 乙\n" + DIRECTLY, "B", "choice", "Art"),
    ),
    "vqav2": (
        {
            "data/validation-00000-of-00001.parquet": [
                {"question_id": n, "image": cell(0), "question": "What?", "answer_type": "other"}
                | {"answers": [{"answer": a, "answer_id": 1} for a in "aaaaaaabbc"]}
                for n in (0, 1)
            ]
        },
        (PHRASE, "a|a|a|a|a|a|a|b|b|c", "vqa", "other"),
    ),
    "gqa": (
        {
            "testdev_balanced_instructions/testdev-00000-of-00001.parquet": [
                {"id": f"2{n}", "imageId": f"n{n}", "question": "What?", "answer": "cat"} for n in (0, 1)
            ],
            "testdev_balanced_images/testdev-00000-of-00001.parquet": [
                {"id": f"n{n}", "image": cell(n)} for n in (1, 0)
            ],
        },
        (PHRASE, "cat", "match", "general"),
    ),
}


@pytest.fixture
def publish(hub, tmp_path):
    def serve(repository, files):
        folder = hub.repositories[f"datasets/{repository}"] = tmp_path / "published"
        for name, rows in files.items():
            write(folder / name, rows)
        write(folder / "data/train-00000-of-00001.parquet", [plain(5)])

    return serve


@pytest.mark.parametrize("name", HUB_DATASETS)
def test_each_named_benchmark_runs_by_its_protocol_and_downloads_once(hub, publish, scripted, name):
    files, expected = PUBLISHED[name]
    publish(HUB_DATASETS[name].repository, files)
    assert "2 questions" in invoke("pull", name).stderr
    assert len(hub.downloads) == len(files)
    hub.requests.clear()
    benchmark = load_benchmark(name)
    first = benchmark.questions[0]
    assert (first.text, first.reference, first.scorer, first.category) == expected
    assert pictures(benchmark)[0] == [png(0), png(1)][: 2 if name == "jmmmu" else 1]
    assert benchmark.max_new_tokens == {"jammeval-heron": 100, "vqav2": 16, "gqa": 16, "cc-ocr-ja": 4096}.get(
        name
    )
    invoke("run", "--model", "toy", "--bench", name)
    assert (report()[0]["answered"], hub.downloads) == (2, [])
    assert (hub.requests == []) == (HUB_DATASETS[name].revision is not None)


@pytest.mark.parametrize("name", HUB_DATASETS)
def test_a_missing_column_is_named(publish, name):
    files = {
        path: [{column.replace("answer", "label"): value for column, value in row.items()} for row in rows]
        for path, rows in PUBLISHED[name][0].items()
    }
    publish(HUB_DATASETS[name].repository, files)
    assert 'has no column "answer' in refusal("pull", name)


def test_size_and_licence_come_first_and_a_refusal_downloads_nothing(hub, publish):
    publish("llm-jp/MECHA-ja", PUBLISHED["mecha-ja"][0])
    events = []

    def refuse(question):
        raise EdgeHeronError(question)

    with pytest.raises(EdgeHeronError, match=r"Download 0.0 MB of llm-jp/MECHA-ja\?"):
        load_benchmark("mecha-ja", events.append, confirm=refuse)
    assert (events[-1].topic, "Apache-2.0" in events[-1].text, hub.downloads) == ("licence", True, [])
    assert HUB_DATASETS["mecha-ja"].revision in hub.requests[0].path


@pytest.mark.parametrize("good", [1, 20])
def test_a_few_bad_rows_of_a_named_benchmark_are_left_out_and_many_refuse_it(publish, good):
    rows = [CHOICE | {"answer_type": 0, "answer": answer} for answer in [1] * good + [4]]
    publish("llm-jp/MECHA-ja", {"data/test-00000-of-00001.parquet": rows})
    said = invoke("pull", "mecha-ja", status=int(good == 1)).stderr
    assert f"row {good + 1}: the answer's index is '4'" in said


def test_any_data_set_on_the_hub_is_read_by_its_address(hub, publish, use_hub, unreachable):
    rows = [{"photo": cell(n), "question": "何？", "answer": "猫"} for n in (0, 1)]
    publish("owner/cats", {"data/test-00000-of-00001.parquet": rows})
    hub.licence, address = ["mit"], "hf://datasets/owner/cats"
    assert 'no column "image"; it has photo' in refusal("pull", address)
    assert "has no other/*.parquet" in refusal("pull", f"{address}/other")
    assert "Licence: mit" in invoke("pull", f"{address}/data/train-*").stderr
    invoke("pull", address, "--column", "image=photo")
    use_hub(unreachable)
    benchmark = load_benchmark(address, columns={"image": "photo"})
    assert (benchmark.name, pictures(benchmark)) == ("cats", [[png(0)], [png(1)]])
    assert "once online" in refusal("pull", "gqa", status=75)


def test_a_data_set_that_is_pushed_again_is_followed_and_offline_its_revision_is_named(
    hub, publish, use_hub, unreachable, tmp_path
):
    publish("owner/cats", {"data/test.parquet": [plain(0)]})
    address, pinned = "hf://datasets/owner/cats", f"hf://datasets/owner/cats@{REVISION}"
    assert pictures(load_benchmark(address)) == pictures(load_benchmark(pinned)) == [[png(0)]]
    publish("owner/cats", {"data/test.parquet": [plain(1) | {"answer": "犬"}]})
    pushed = load_benchmark(address)
    assert (pushed.questions[0].reference, pictures(pushed)) == ("犬", [[png(1)]])

    (tmp_path / "published/README.md").write_text("A card changes no question.")
    invoke("remove", "datasets/owner/cats", "--yes")
    hub.requests.clear()
    assert (load_benchmark(address).key, hub.downloads) == (pushed.key, [])

    use_hub(unreachable)
    events = []
    assert pictures(load_benchmark(pinned, events.append)) == [[png(0)]]
    assert load_benchmark(address, events.append).key == pushed.key
    (notice,) = events
    assert f"revision {SECOND_REVISION[:7]} of owner/cats" in notice.text


@pytest.mark.parametrize("has_record", [True, False])
def test_the_users_files_in_an_unpacked_folder_outlast_unpacking_again_and_remove(tmp_path, has_record):
    first = load_benchmark(write(tmp_path / "t.parquet", [plain(0), plain(1)]))
    folder = first.images.parent
    if not has_record:  # as a release before the record left it
        (folder / RECORD).unlink()
    mine = {"notes.txt": b"notes", "images/mine.png": png(3), f"images/{first.questions[0].image}": png(4)}
    for name, data in mine.items():
        (folder / name).write_bytes(data)
    assert pictures(load_benchmark(write(tmp_path / "t.parquet", [plain(2)]))) == [[png(2)]]
    invoke("remove", "unpacked", "--yes")
    assert contents(folder) == mine


def test_a_folder_gives_its_test_split_in_order_with_shared_images_kept_once(tmp_path):
    for name, numbers in {
        "test-00000-of-00002": [0, 1],
        "test-00001-of-00002": [0],
        "train-00000-of-00001": [2],
    }.items():
        write(tmp_path / f"set/data/{name}.parquet", [plain(number) for number in numbers])
    (tmp_path / "set/dataset_infos.json").write_text("{}")
    events = []
    benchmark = load_benchmark(tmp_path / "set", events.append)
    assert "ignored data/train*.parquet" in next(e.text for e in events if isinstance(e, Notice))
    assert [question.id for question in benchmark.questions] == [0, 1, 2]
    assert (pictures(benchmark), len(list(benchmark.images.iterdir()))) == ([[png(0)], [png(1)], [png(0)]], 2)
    assert pictures(load_benchmark(str(tmp_path / "set/data/train*.parquet"))) == [[png(2)]]
    write(tmp_path / "set/other/test.parquet", [plain(0)])
    with pytest.raises(EdgeHeronError, match="holds several tables"):
        load_benchmark(tmp_path / "set")


def test_a_file_is_unpacked_once_and_again_when_it_or_its_copy_changes(tmp_path):
    path = write(tmp_path / "t.parquet", [plain(0)])
    first, events = load_benchmark(path), []
    assert (load_benchmark(path, events.append).key, events) == (first.key, [])
    next(first.images.iterdir()).unlink()
    assert pictures(load_benchmark(path)) == [[png(0)]]
    changed = load_benchmark(write(path, [plain(1)]))
    assert (changed.key != first.key, pictures(changed)) == (True, [[png(1)]])


def test_parquet_may_hold_lists_of_images_or_name_files_and_its_whole_numbers_count_from_0(tmp_path):
    row = CHOICE | {"options": ["a", "b", "c"]}
    several = load_benchmark(write(tmp_path / "a.parquet", [row | {"image": [cell(0), cell(1)]}]))
    assert (pictures(several), several.questions[0].reference) == ([[png(0), png(1)]], "C")
    (tmp_path / "x.png").write_bytes(png(2))
    assert pictures(load_benchmark(write(tmp_path / "b.parquet", [row | {"image": "x.png"}]))) == [[png(2)]]


def test_bad_parquet_or_a_missing_extra_takes_one_line(tmp_path, monkeypatch):
    path = write(tmp_path / "t.parquet", [plain(0)])
    path.write_bytes(path.read_bytes()[:-9])
    assert "t.parquet is not a readable Parquet file" in invoke("check", path, status=1).stdout
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    assert 'pip install ".[parquet]"' in invoke("check", path, status=1).stdout
    assert 'pip install ".[parquet]"' in refusal("pull", "mecha-ja")


def test_vlmevalkits_tsv_passes_the_limits_on_text_and_shares_images_by_index(tmp_path, monkeypatch):
    monkeypatch.setattr("edge_heron.files.text.MAX_FILE_BYTES", 1000)
    large = io.BytesIO()
    Image.frombytes("L", (1000, 1000), random.Random(0).randbytes(10**6)).save(large, "PNG")
    images = {7: "8", 8: base64.b64encode(large.getvalue()).decode(), 9: str([text(0), text(1)])}
    row = {
        "question": "Which?",
        "hint": "Look up.",
        "A": "x",
        "B": "y",
        "C": "",
        "answer": "B",
        "l2-category": "s",
    }
    benchmark = load_benchmark(
        write(tmp_path / "t.tsv", [{"index": k, "image": v} | row for k, v in images.items()])
    )
    assert pictures(benchmark) == [[large.getvalue()], [large.getvalue()], [png(0), png(1)]]
    first = benchmark.questions[0]
    assert (first.id, first.subcategory, first.text[:26]) == (7, "s", "Look up.\nWhich?\nA. x\nB. y\n")
    assert csv.field_size_limit() == 131_072


def test_a_broken_cell_is_its_own_rows_problem_and_is_never_printed(tmp_path):
    rows = [
        {"image": image, "question": "q", "answer": "a"} for image in (text(0), text(1)[:201], "é" * 9000)
    ]
    path = write(tmp_path / "t.tsv", rows)
    with path.open("a") as file:
        file.write(f"{text(2)}\tq\n")
    printed = invoke("check", path, status=1).stdout.splitlines()
    assert (len(printed), max(map(len, printed)) < 400) == (3, True)
    with pytest.raises(
        EdgeHeronError, match="line 5: 2 cells under 3 columns"
    ):  # the check's copy is not used
        load_benchmark(path)
