"""A seeded subset of a benchmark, with its categories in proportion."""

from dataclasses import replace
from fractions import Fraction

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.records.questions import QuestionId
from edge_heron_models.hashing import content_key


def subset(benchmark: Benchmark, size: int) -> Benchmark:
    """It is the same on every machine and whatever the rows' order, and holds every smaller subset."""
    if size >= len(benchmark.questions):
        return benchmark
    categories: dict[str, list[tuple[str, QuestionId]]] = {}
    for question in benchmark.questions:
        categories.setdefault(question.category, []).append((content_key("sample", question.id), question.id))
    # Sainte-Laguë's order of seats: wherever the queue is cut, each category has its share.
    queue = sorted(
        (Fraction(2 * rank + 1, len(members)), lot, key)
        for members in categories.values()
        for rank, (lot, key) in enumerate(sorted(members))
    )
    drawn = {key for _, _, key in queue[:size]}
    questions = tuple(question for question in benchmark.questions if question.id in drawn)
    return replace(benchmark, name=f"{benchmark.name}-sample{size}", questions=questions, baselines={})
