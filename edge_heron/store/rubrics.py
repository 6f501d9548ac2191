"""Benchmarks that were answered with no rule.json, and giving them their rubrics later.

Until then, one is filed under the key that its questions have with blank rubrics. Afterwards it has the key
that it would have had from the start, so that its runs rank and merge with any others.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from edge_heron.benchmarks.benchmark import Benchmark, MissingRules
from edge_heron.records.prompts import prompt_key
from edge_heron.records.questions import Question, benchmark_key, without_rubric
from edge_heron.store import runs
from edge_heron.store.connection import Store
from edge_heron.store.questions import load_questions, path_text, save_benchmark, save_questions


@dataclass(frozen=True)
class Awaiting:
    benchmark: str
    rules: MissingRules
    runs: list[str]


def awaiting_rubrics(store: Store) -> list[Awaiting]:
    return [
        Awaiting(
            row["benchmark"],
            MissingRules(row["layout"], Path(row["folder"])),
            [run.name for run in runs.list_runs(store) if run.benchmark == row["benchmark"]],
        )
        for row in store.query("SELECT * FROM missing_rubrics ORDER BY folder")
    ]


def register_benchmark(store: Store, benchmark: Benchmark, names: Collection[str]) -> str:
    """Save it, and return the key that it is held under. `names` are the runs that may be resuming."""
    with store.transaction():
        if benchmark.missing_rules is None:
            save_benchmark(store, benchmark)
            if waiting := {entry.benchmark for entry in awaiting_rubrics(store)}:
                blank = benchmark_key(map(without_rubric, benchmark.questions))
                if blank in waiting:
                    supply_rubrics(store, blank, benchmark.questions)
            return benchmark.key
        if questions := _with_known_rubrics(store, benchmark.key, names):
            save_benchmark(store, benchmark.with_questions(questions))
            return benchmark_key(questions)
        save_benchmark(store, benchmark)
        missing = benchmark.missing_rules
        store.db.execute(
            "INSERT OR REPLACE INTO missing_rubrics VALUES (?, ?, ?)",
            [benchmark.key, missing.layout, path_text(missing.folder)],
        )
        return benchmark.key


def borrow_rubrics(store: Store, lender: Store) -> None:
    """Take them from another cache that holds the same questions."""
    for entry in awaiting_rubrics(store):
        if questions := _with_known_rubrics(lender, entry.benchmark, entry.runs):
            supply_rubrics(store, entry.benchmark, questions)


def supply_rubrics(store: Store, blank: str, questions: Sequence[Question]) -> None:
    """Move the runs on the benchmark `blank` to `questions`, with their measurements and imported marks."""
    key, execute = benchmark_key(questions), store.db.execute
    with store.transaction():
        execute("DELETE FROM missing_rubrics WHERE benchmark = ?", [blank])
        if key == blank:  # a rule.json of empty strings
            return
        save_questions(store, key, questions)
        for run in (run for run in runs.list_runs(store) if run.benchmark == blank):
            texts = runs.answer_texts(store, run.name)
            for question in (question for question in questions if question.id in texts):
                old, new = (prompt_key(q, texts[q.id]) for q in (without_rubric(question), question))
                for table in ("run_answers", "verdicts"):
                    sql = f"UPDATE {table} SET prompt = ? WHERE prompt = ? AND run = ?"
                    execute(sql, [new, old, run.name])
        for table in ("runs", "image_folders"):
            execute(f"UPDATE OR REPLACE {table} SET benchmark = ? WHERE benchmark = ?", [key, blank])
        for table in ("questions", "rubrics"):
            execute(f"DELETE FROM {table} WHERE benchmark = ?", [blank])


def _with_known_rubrics(store: Store, blank: str, names: Collection[str]) -> list[Question] | None:
    """Of several rubrics for the same questions, only that of a named run is taken: none is guessed."""
    sql = "SELECT DISTINCT benchmark FROM rubrics EXCEPT SELECT benchmark FROM missing_rubrics"
    held = ((key, load_questions(store, key)) for key in store.column(sql))
    alike = {key: found for key, found in held if benchmark_key(map(without_rubric, found)) == blank}
    in_use = {run.benchmark for run in runs.list_runs(store) if run.name in names}
    chosen = [key for key in alike if key in in_use] or list(alike)
    return alike[chosen[0]] if len(chosen) == 1 else None
