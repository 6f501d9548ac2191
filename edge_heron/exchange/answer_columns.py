"""Which column of an answers file holds the answers. Upstream's files keep them in four different places."""

from collections.abc import Callable, Mapping

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.benchmarks.layouts import JAPANESE_COLUMNS
from edge_heron.files.row import TableRow
from edge_heron.records.questions import QuestionId
from edge_heron_models.errors import EdgeHeronError


def answer_column(rows: Mapping[QuestionId, TableRow], benchmark: Benchmark) -> str:
    """Chosen for the whole file, so that a row which lacks its answer is an error and not another text."""
    present = {name for row in rows.values() for name in row.columns}
    path, asked = next(iter(rows.values())).path, {q.id: q.text for q in benchmark.questions}

    def mostly(holds: Callable[[QuestionId, TableRow], bool]) -> bool:
        return 2 * sum(holds(key, row) for key, row in rows.items()) > len(rows)

    def repeats_question(key: QuestionId, row: TableRow) -> bool:
        texts = [row.columns.get(name) for name in ("text", *JAPANESE_COLUMNS)]
        return asked[key] in texts or (key in benchmark.english and benchmark.english[key] in texts)

    japanese = next((name for name in JAPANESE_COLUMNS if name in present), None)
    # LLaVA-Bench's scripts add "answer" to the question's own row. In llm-jp-eval-mm's, it is the reference.
    if (
        "answer" in present
        and "input_text" not in present
        and (mostly(repeats_question) or not (japanese or "text" in present))
    ):
        return "answer"
    if mostly(repeats_question) and "category" in present:
        raise EdgeHeronError(f'{path} holds the questions, not answers; put each answer in "text"')
    if japanese and benchmark.language != "en":
        return japanese
    if japanese and "text" not in present:
        raise EdgeHeronError(f"{path} holds Japanese answers, and {benchmark.name} is in English")
    if mostly(
        lambda key, row: key in benchmark.english and row.columns.get("prompt") == benchmark.english[key]
    ):
        raise EdgeHeronError(f"{path} answers the English questions, and {benchmark.name} is in Japanese")
    return "text"
