"""A run's answers for the terminal: all in a table, or one in full."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from edge_heron.records.runs import RetiredAnswer
from edge_heron.records.scores import Score, Unscored
from edge_heron.reports.figures import CUT_OFF, result_text
from edge_heron.reports.results import TranscriptEntry
from edge_heron.reports.tables import line, table
from edge_heron.text.escaping import escaped
from edge_heron_models.errors import one_line


def answers_table(entries: Sequence[TranscriptEntry]) -> Iterator[RenderableType]:
    def row(entry: TranscriptEntry) -> list[str]:
        first = next(iter(entry.results.values()), None)
        answer = one_line((entry.answer or "").replace("\n", " "), 40) + " (cut off)" * entry.cut_off
        result = (
            f"{first.points:g}/{first.out_of:g}"
            if isinstance(first, Score) and first.most != 1
            else first and result_text(first)
        )
        if len(entry.results) > 1:
            result = f"{result} by {next(iter(entry.results))}"
        if any(isinstance(each, Unscored) and each.disputed for each in list(entry.results.values())[1:]):
            result = f"{result} (disputed)"
        return [str(entry.question.id), one_line(entry.question.text, 40), answer, result or "-"]

    yield table(
        ["id", "question", "answer", "score"], (row(e) for e in entries if e.answer is not None), texts=3
    )


def answer_in_full(entry: TranscriptEntry, thought: str | None) -> Iterator[RenderableType]:
    question, cut = entry.question, f" ({CUT_OFF})" * entry.cut_off
    parts = {
        f"Question {question.id} on {', '.join(question.images)} ({question.category})": question.text,
        f"Answer{cut}": "Not answered." if entry.answer is None else entry.answer.strip() or "(empty)",
        "Reference": question.reference,
        **{
            f"{judge}: {result_text(r)}": r.explanation or "No reasons were given."
            for judge, r in entry.results.items()
        },
        "The model's reasoning, which is not scored": thought,
        "Context": question.context,
    }
    for heading, text in parts.items():
        if text:
            yield from _section(heading, text)


def retired_in_full(retired: Sequence[RetiredAnswer]) -> Iterator[RenderableType]:
    for each in retired:
        yield from _section(f"An answer that was retired, since {each.reason}", each.answer.text or "(empty)")


def _section(heading: str, text: str) -> Iterator[RenderableType]:
    yield line(heading, "bold")
    yield Text(escaped(text.replace("\r\n", "\n").strip()) + "\n", overflow="fold")
