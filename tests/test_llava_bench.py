"""The LLaVA-Bench sets, baselines, and the answer files that others write."""

import json
import re
from pathlib import PurePosixPath

import pytest

from edge_heron.benchmarks.catalogue import CATALOGUE
from edge_heron.benchmarks.load import load_benchmark
from edge_heron.records.prompts import CLOSING_LINE
from tests.support.cli import invoke, refusal, report, texts
from tests.support.data import parse_rows, read_rows, shared, write_rows
from tests.support.toys import picture

pytestmark = pytest.mark.slow

JA, EN, COCO = "llava-bench-in-the-wild/ja", "llava-bench-in-the-wild/en", "llava-bench-ja"
KANA = re.compile("[ぁ-ヶ]")


def take_in(file, bench, *options, name="run"):
    return invoke("import", file, "--bench", bench, "--name", name, *options)


def test_the_reviewed_coco_run_scores_as_its_tuples_imply():
    reviews = shared(f"{COCO}/sample_reviews.json")
    take_in(shared(f"{COCO}/sample_answers.jsonl"), shared(COCO), "--reviews", reviews, "--judge", "gpt-4")
    for category in ("conv", "detail", "complex"):
        pairs = [row["tuple"] for row in read_rows(reviews) if row["category"] == category]
        expected = 100 * sum(pair[1] for pair in pairs) / sum(pair[0] for pair in pairs)
        assert report()[0]["scores"][category] == pytest.approx(expected)
    reference, answer = map(sum, zip(*(row["tuple"] for row in read_rows(reviews)), strict=True))
    assert (report()[0]["headline"], report()[0]["pooled"]) == (
        "pooled",
        pytest.approx(100 * answer / reference),
    )
    assert ["run", "1", f"{100 * answer / reference:.2f}"] in [
        row.split()[:3] for row in invoke("report").stdout.splitlines()
    ]


@pytest.mark.parametrize(
    ("pattern", "bench", "columns"),
    [
        ("answers/*", "heron-bench", ["text"]),
        ("heron-bench/[ag]*.jsonl", "heron-bench", ["text"]),
        ("heron-bench/claude*", "heron-bench", ["text"]),
        (f"{JA}/[abg]*", JA, ["jp", "text_ja"]),
        (f"{JA}/claude*", JA, ["text_ja"]),
        (f"{EN}/[ab]*", EN, ["text"]),
        (f"{COCO}/qa90_gpt4*", COCO, ["text_JA"]),
        (f"{COCO}/sample_answers.jsonl", COCO, ["answer"]),
    ],
)
def test_every_answer_file_imports_in_the_right_language_and_survives_export(
    pattern, bench, columns, tmp_path
):
    files = sorted(shared(".").glob(pattern))
    assert files
    for file in files:
        take_in(file, shared(bench), name=file.name)
        expected = {row["question_id"]: next(row[c] for c in columns if c in row) for row in read_rows(file)}
        assert texts(file.name) == expected
        (tmp_path / "exported").write_text(invoke("export", file.name).stdout, encoding="utf-8")
        take_in(tmp_path / "exported", shared(bench), name=f"again {file.name}")
        assert texts(f"again {file.name}") == expected


def test_answers_in_the_other_language_are_refused():
    for file, bench, cause in (
        (f"{EN}/bard_0718.jsonl", JA, "answers the English questions"),
        (f"{JA}/claude3_0314_ja.jsonl", EN, "holds Japanese answers"),
        (f"{JA}/questions_ja.jsonl", JA, "holds the questions"),
    ):
        assert cause in refusal("import", shared(file), "--bench", shared(bench), "--name", "x")


@pytest.mark.parametrize(
    ("bench", "answers", "rule", "temperature", "count"),
    [
        (JA, "bard_0718_ja.jsonl", "llava_bench_conv", 0, 60),
        (EN, "bard_0718.jsonl", "llava_bench_conv", 0, 60),
        (COCO, "sample_answers.jsonl", "conv", 0.2, 90),
    ],
)
def test_each_set_is_judged_with_its_own_rubric_and_language(bench, answers, rule, temperature, count):
    take_in(shared(f"{bench}/{answers}"), shared(bench))
    bodies = parse_rows(invoke("sync", "--dry-run").stdout)
    rubric = json.loads(shared(f"{COCO}/rule.json").read_text(encoding="utf-8"))[rule]["prompt"]
    assert (len(bodies), {body["temperature"] for body in bodies}) == (count, {temperature})
    for content in (body["messages"][1]["content"] for body in bodies):
        assert content.endswith(f"[System]\n{rubric}\n\n")
        assert CLOSING_LINE not in content
    for question in load_benchmark(shared(bench)).questions:
        japanese = [bool(KANA.search(text)) for text in (question.text, question.reference, question.context)]
        assert japanese == [bench != EN, bench != EN, bench == JA]
    if bench == COCO:
        assert re.search(r"\S\n\nsuitcase: \[0\.\d+, ", bodies[0]["messages"][1]["content"])


@pytest.mark.parametrize(
    ("name", "folder"), [("llava-bench-in-the-wild-ja", JA), ("llava-bench-in-the-wild-en", EN), (COCO, COCO)]
)
def test_each_set_downloads_by_name_and_matches_its_checksums(hub, name, folder, tmp_path, monkeypatch):
    published, expected = CATALOGUE[name], load_benchmark(shared(folder))
    for path in published.files:
        file = shared(f"{COCO if path.endswith('rule.json') else folder}/{PurePosixPath(path).name}")
        hub.raw[f"/{published.repository}/{published.commit}/{path}"] = file.read_bytes()
    invoke("pull", name, "--no-images")
    assert len(hub.requests) == len(published.files)
    (tmp_path / "set/images").mkdir(parents=True)
    for image in {question.image for question in expected.questions}:
        picture(0).save(tmp_path / "set/images" / image)
        hub.raw[f"/val2014/COCO_val2014_{image}"] = (tmp_path / "set/images" / image).read_bytes()
    hub.repositories[f"datasets/{published.image_dataset}"] = tmp_path / "set"
    monkeypatch.setenv("EDGE_HERON_COCO_URL", hub.url)
    assert f"No problems: {len(expected.questions)} questions" in invoke("check", name).stdout
    assert load_benchmark(name).key == expected.key


def test_coco_images_may_come_from_val2014(toy_bundle, tmp_path):
    picture(0).save(tmp_path / "COCO_val2014_000000441147.jpg")
    options = ("--images", tmp_path, "--limit", 3, "--max-new-tokens", 1)
    assert "3 answered" in invoke("run", "--model", toy_bundle, "--bench", shared(COCO), *options).stderr


def test_one_command_imports_the_baselines(bench):
    for _ in range(2):
        invoke("baselines", "--bench", shared("heron-bench"))
    assert [(entry["name"], entry["answered"], entry["judge"]) for entry in report()] == [
        (f"{model}@heron-bench", 103, None) for model in ("claude-3-opus", "gemini-pro", "gpt-4v")
    ]
    assert "no answers ship with" in refusal("baselines", "--bench", bench)


def test_in_a_prediction_file_answer_is_the_reference_and_never_taken_for_the_models(bench, tmp_path):
    rows = [
        {
            "question_id": str(row["question_id"]),
            "text": row["text"],
            "answer": "正解",
            "input_text": row["text"],
        }
        for row in read_rows(bench / "questions_ja.jsonl")
    ]
    take_in(write_rows(tmp_path / "prediction.jsonl", rows), bench)  # from a model that only echoes
    assert list(texts("run").values()) == [row["text"] for row in rows]
