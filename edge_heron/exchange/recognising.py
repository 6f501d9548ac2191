"""Telling an answer file's format, and so the columns of its ids and answers."""

from collections.abc import Collection, Mapping, Sequence

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.benchmarks.layouts import JAPANESE_COLUMNS
from edge_heron.exchange.formats import FORMATS, PREDICTIONS
from edge_heron.files.row import TableRow
from edge_heron.records.questions import QuestionId
from edge_heron_models.errors import EdgeHeronError

_TEXTS = ("text", *JAPANESE_COLUMNS)


def other_tools_format(present: Collection[str]) -> str | None:
    """These two are known by their header alone. The others share `question_id`."""
    if "doc_id" in present and not {*FORMATS["lmms-eval"].answers}.isdisjoint(present):
        return "lmms-eval"
    # VLMEvalKit keeps a data set's own columns, which may include an id; a file with "text" is an export.
    if (
        "index" in present
        and "prediction" in present
        and not ("question_id" in present and "text" in present)
    ):
        return "vlmevalkit"
    return None


def question_id_format(
    rows: Mapping[QuestionId, TableRow], present: Collection[str], benchmark: Benchmark
) -> str:
    """The answers are in `text`, unless that is the question. `answer` is last: it is often the key."""
    if "input_text" in present and "text" in present:
        return "llm-jp-eval-mm"
    questions = {question.id: question for question in benchmark.questions}
    # LLaVA-Bench's scripts add the answer to the question's own row, so only the words tell the two apart.
    holds_questions = _mostly(
        [
            any(
                row.columns.get(name) in (questions[key].text, benchmark.english.get(key, ...))
                for name in _TEXTS
            )
            for key, row in rows.items()
        ]
    )
    if any(name in present for name in _TEXTS) and not holds_questions:
        return "heron"
    holds_key = _mostly([row.columns.get("answer") == questions[key].reference for key, row in rows.items()])
    if "prediction" in present or (
        any(name in present for name in PREDICTIONS) and (holds_key or "answer" not in present)
    ):
        return "predictions"
    if "answer" in present and "input_text" not in present:
        return "llava"
    if holds_questions and "category" in present:
        path = next(iter(rows.values())).path
        raise EdgeHeronError(f'{path} holds the questions, not answers; put each answer in "text"')
    return "heron"


def heron_column(rows: Mapping[QuestionId, TableRow], present: Collection[str], benchmark: Benchmark) -> str:
    """A translated file keeps its Japanese beside an English `text`."""
    path, english = next(iter(rows.values())).path, benchmark.english
    japanese = next((name for name in JAPANESE_COLUMNS if name in present), None)
    if japanese and benchmark.language != "en":
        return japanese
    if japanese and "text" not in present:
        raise EdgeHeronError(f"{path} holds Japanese answers, and {benchmark.name} is in English")
    if _mostly([row.columns.get("prompt") == english.get(key, ...) for key, row in rows.items()]):
        raise EdgeHeronError(f"{path} answers the English questions, and {benchmark.name} is in Japanese")
    return "text"


def _mostly(findings: Sequence[bool]) -> bool:
    return 2 * sum(findings) > len(findings)
