"""A benchmark's text in the cache, which lets another machine judge from that file alone."""

from typing import Any

from edge_heron.benchmarks.benchmark import Benchmark, Question, Rubric
from edge_heron.jsonl import id_order, question_id
from edge_heron.store.database import Store


def save_benchmark(store: Store, benchmark: Benchmark) -> None:
    with store.transaction():
        if store.query("SELECT 1 FROM rubrics WHERE benchmark = ?", [benchmark.key]):
            return
        for category, rubric in {q.category: q.rubric for q in benchmark.questions}.items():
            store.insert_new("rubrics", {"benchmark": benchmark.key, "category": category, **vars(rubric)})
        for question in benchmark.questions:
            columns = {name: value for name, value in vars(question).items() if name not in ("id", "rubric")}
            store.insert_new(
                "questions", {"benchmark": benchmark.key, "question_id": str(question.id), **columns}
            )


def load_questions(store: Store, benchmark_key: str) -> list[Question]:
    rows = store.query(
        "SELECT * FROM questions JOIN rubrics USING (benchmark, category) WHERE benchmark = ?",
        [benchmark_key],
    )
    return sorted(map(question_from, rows), key=lambda question: id_order(question.id))


def question_from(row: dict[str, Any]) -> Question:
    """From a row of `questions` joined to `rubrics`."""
    return Question(
        id=question_id(row["question_id"]),
        image=row["image"],
        text=row["text"],
        category=row["category"],
        subcategory=row["subcategory"],
        context=row["context"],
        reference=row["reference"],
        reference_id=row["reference_id"],
        rubric=Rubric(row["role"], row["prompt"]),
    )
