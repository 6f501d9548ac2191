"""lmms-eval's samples, whose `doc_id` counts the data set's rows from 0."""

from collections.abc import Mapping

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.exchange.prompts import holds_question
from edge_heron.files.row import TableRow
from edge_heron.records.questions import Question, QuestionId
from edge_heron_models.errors import EdgeHeronError


def by_question(rows: Mapping[QuestionId, TableRow], benchmark: Benchmark) -> dict[QuestionId, TableRow]:
    """From rows by `doc_id`, which a table made by hand may have taken as its ids. The prompts decide."""
    by_id = {question.id: question for question in benchmark.questions}
    by_position: dict[QuestionId, Question] = dict(enumerate(benchmark.questions))
    readings = {
        tuple(questions[key].id for key in rows)
        for questions in (by_position, by_id)
        if all(key in questions and _fits(row, questions[key]) for key, row in rows.items())
    }
    if len(readings) != 1:
        how = "fit both the ids and the order" if readings else "fit neither the ids nor the order"
        raise EdgeHeronError(
            f"{next(iter(rows.values())).path}: its doc_id and prompts {how} of the questions in "
            f"{benchmark.name}; name a column of their ids with `columns` id=NAME"
        )
    return dict(zip(readings.pop(), rows.values(), strict=True))


def _fits(row: TableRow, question: Question) -> bool:
    prompt = row.columns.get("input")
    return not isinstance(prompt, str) or not prompt or holds_question(prompt, question)
