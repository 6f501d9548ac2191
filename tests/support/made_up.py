"""Benchmarks, runs and sweeps with made-up answers and marks, written straight to a cache."""

import csv
from dataclasses import replace
from pathlib import Path

from edge_heron.benchmarks.benchmark import GENERAL_RUBRIC, Benchmark
from edge_heron.files.paths import default_cache
from edge_heron.records.decoding import Decoding
from edge_heron.records.judges import Judge, Marks, Verdict
from edge_heron.records.prompts import prompt_key
from edge_heron.records.questions import Question
from edge_heron.records.runs import ModelInfo, Run, StoredAnswer
from edge_heron.records.sweeps import Candidate, SweepRecord
from edge_heron.store import runs
from edge_heron.store.database import open_store
from edge_heron.store.questions import save_benchmark
from edge_heron.store.sweeps import save_sweep
from edge_heron.store.verdicts import add_verdict
from tests.support.toys import picture

JUDGE = Judge("j", "http://judge.test/v1", {})


def questions_on(images, each=1, category=lambda image, number: "conv", scorer="judge"):
    return [
        Question(
            each * i + n,
            f"{i}.png",
            f"q{i}-{n}",
            category(i, n),
            None,
            "c",
            "yes",
            "",
            GENERAL_RUBRIC,
            scorer,
        )
        for i in range(images)
        for n in range(each)
    ]


def add_run(store, name, questions, marks):
    """`marks` has a pair for each question that the judge marked, and None where it failed."""
    benchmark = Benchmark("b", Path("nowhere"), tuple(questions))
    with store.transaction():
        save_benchmark(store, benchmark)
        runs.save_run(store, Run(name, benchmark.key, "b", name, ModelInfo(source="m"), Decoding()))
        for question in questions:
            text = f"{name} {question.id}"
            runs.add_answer(store, name, question, StoredAnswer(text, text))
            if question.id in marks:
                pair = marks[question.id]
                verdict = Verdict("marked", "", Marks(*map(float, pair))) if pair else Verdict("failed", "")
                add_verdict(store, JUDGE, prompt_key(question, text), verdict)


def add_sweep(rights, size, **goal):
    """Each model gets its last so many questions right. One with None was too slow to answer any."""
    questions = [replace(q, reference=str(100 + q.id)) for q in questions_on(size, scorer="match")]
    benchmark = Benchmark("shop", Path("nowhere"), tuple(questions))
    candidates = []
    with open_store(default_cache()) as store, store.transaction():
        save_benchmark(store, benchmark)
        for name, right in rights.items():
            costs = {"bytes": 5 * 10**8, "peak_memory_bytes": 9 * 10**8, "latency_s": 1.5 if right else 60}
            run = {"run": name, "fingerprint": name} if right else {}
            candidates.append(Candidate(name, "q8_0", licence="MIT", **costs, **run))
            if right:
                runs.save_run(
                    store, Run(name, benchmark.key, "shop", name, ModelInfo(source=name), Decoding())
                )
                for q in questions:
                    text = q.reference if q.id >= size - right else str(900 + q.id)
                    runs.add_answer(store, name, q, StoredAnswer(f"{name} {q.id}", text))
        record = SweepRecord("shop", tuple(candidates), 0.05, None, 9, "Board 1", date="2026-01-02", **goal)
        save_sweep(store, record)
    return record.name


def write_table(folder, rows):
    """A user's benchmark, with a picture for each N.png that its rows name."""
    folder.mkdir(exist_ok=True)
    with (folder / "questions.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list({name: None for row in rows for name in row}))
        writer.writeheader()
        writer.writerows(rows)
    for name in {row["image"] for row in rows}:
        picture(int(name.removesuffix(".png"))).save(folder / name)
    return folder
