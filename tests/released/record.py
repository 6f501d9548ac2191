"""Freezes the installed edge-heron as a release: python -m tests.released.record COMMIT"""

import contextlib
import itertools
import json
import os
import shutil
import sqlite3
import sys
import tempfile
from pathlib import Path

from tests.released import observe
from tests.support import toy_gguf, toy_smolvlm, toys
from tests.support.batch_judge import BatchJudge
from tests.support.cli import invoke
from tests.support.data import write_rows
from tests.support.judge import completion
from tests.support.loopback import Response

DB = ("--db", "cache.db")
SYNC = ("sync", "--base-url", observe.JUDGE_URL, "--concurrency", 1, *DB)
SWEEP = ("sweep", "heron-source", "--bench", "toys", "--out", "sweep", "--quant", "f16,q8_0", *observe.SHORT)
PATHS = {"image_folders": "folder", "missing_rubrics": "folder", "run_inputs": "inputs", "sweeps": "record"}
JUDGES = ("gpt-4-0125-preview", "gpt-4o-2024-11-20", "gpt-4.1-2025-04-14", "gpt-6-sol", "gpt-6-luna", "other")


def write_inputs():
    toys.write_checkpoint(Path("heron-source"), hidden_size=64, num_attention_heads=2)
    Path("heron-source.model").unlink()
    toy_smolvlm.write_checkpoint(Path("smol-source"))
    toy_gguf.write_pair(Path("gguf"))
    toys.write_benchmark(Path("toys"))
    shutil.copytree("toys/images", "own")
    rows = ["image,question,context,reference", "0.png,何色？,色の模様。,緑", "1.png,何の絵？,別の模様。,"]
    Path("own/questions.csv").write_text("\n".join(rows) + "\n", encoding="utf-8")
    write_rows(Path("answers.jsonl"), [{"question_id": i, "text": f"答え {i}"} for i in range(9)])
    write_rows(Path("reviews.jsonl"), [{"question_id": i, "tuple": [9, i + 1]} for i in range(9)])
    shutil.copytree("toys/images", "shop")
    rows = ["id,image,question,answer", "0,0.png,何色？,赤", "1,1.png,いくつ？,2", "2,2.png,何色？,青"]
    Path("shop/questions.csv").write_text("\n".join(rows) + "\n", encoding="utf-8")
    for name, texts in {"draft": ("白", "9", "黒"), "final": ("朱色", "2個", "緑")}.items():
        write_rows(Path(f"{name}.jsonl"), [{"question_id": i, "text": text} for i, text in enumerate(texts)])
    shutil.copytree("toys", "no-rubric", ignore=shutil.ignore_patterns("rule.json", "images"))
    write_rows(
        Path("no-rubric/answers_gpt4.jsonl"), [{"question_id": i, "text": f"模範 {i}"} for i in range(9)]
    )


def write_cache(judge):
    """Returns the batch that is left open, as the judge holds it."""
    invoke("convert", "smol-source", "--out", "smol", "--quant", "f16")
    invoke(*SWEEP, *DB)
    for name, choice in observe.RUNS.items():
        invoke("run", *choice, "--name", name, *DB)
    reviews = ("--reviews", "reviews.jsonl", "--judge", "gpt-4")
    invoke("import", "answers.jsonl", "--bench", "toys", "--name", "theirs", *reviews, *DB)
    marks = itertools.cycle([7, 3, 8, 5, 9, 4, 6])
    judge.reply = lambda body: completion(f"9 {next(marks)}\n理由です。")
    invoke(*SYNC, "--run", "heron", "--run", "no-repeats", "--run", "untiled", "--run", "theirs")
    judge.reply = lambda body: completion("I cannot say.")
    invoke(*SYNC, "--run", "served", status=1)
    judge.reply = lambda body: Response(completion("8 5").body | {"usage": None})  # which leaves charges
    invoke(*SYNC, "--run", "gguf")
    invoke(*SYNC, "--run", "tiled", "--batch")
    invoke(
        "run", "--model", "smol", "--no-tiling", "--bench", "shop", *observe.SHORT, "--name", "by-rule", *DB
    )
    invoke("import", "draft.jsonl", "--bench", "shop", "--name", "by-hand", *DB)
    invoke("import", "final.jsonl", "--bench", "shop", "--name", "by-hand", "--replace", *DB)
    for mark in (("by-hand", 0, "right"), ("by-hand", 2, "wrong"), ("by-rule", 1, "wrong"), ("heron", 0, 7)):
        invoke("mark", *mark, *DB)
    invoke("import", "answers.jsonl", "--bench", "no-rubric", "--name", "no-rubric", *DB)
    return judge.batches[0]


def record(target):
    with tempfile.TemporaryDirectory() as scratch, contextlib.closing(BatchJudge()) as judge:
        os.environ.update(EDGE_HERON_HOME=f"{scratch}/home", http_proxy=judge.url)
        Path(scratch, "work").mkdir()
        os.chdir(Path(scratch, "work"))
        write_inputs()
        batch = write_cache(judge)
        with contextlib.closing(sqlite3.connect("cache.db", isolation_level=None)) as cache:
            # The one change to what the release wrote: no path of the recording machine stays.
            for table, column in PATHS.items():
                cache.execute(f"UPDATE {table} SET {column} = replace({column}, ?, '')", [f"{Path.cwd()}/"])
            cache.execute("VACUUM")
        shutil.copytree(".", target / "files", ignore=shutil.ignore_patterns("*.lock"))
        judge.reply = lambda body: completion("8 6")
        recorded = {
            "batch": batch,
            "outputs": observe.outputs(),
            "keys": {
                "judges": observe.judge_keys(JUDGES),
                "benchmarks": observe.benchmark_keys(),
                "answers": observe.answer_keys(),
                "sample": observe.sample_key(),
            },
        }
    for name, value in recorded.items():
        text = json.dumps(value, ensure_ascii=False, indent=None if name in ("batch", "outputs") else 1)
        (target / f"{name}.json").write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    record(Path(__file__).resolve().with_name(sys.argv[1]))
