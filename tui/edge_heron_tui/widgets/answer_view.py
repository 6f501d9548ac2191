"""One question in full: the answers and their scores, the reference, and only then the reasons."""

from collections.abc import Iterator, Mapping

from rich.console import Group, RenderableType
from rich.table import Table

from edge_heron.records.questions import JUDGE
from edge_heron.records.scores import Score, Unscored
from edge_heron.reports.figures import CUT_OFF, assistants_text, judge_name, reference_origin, result_text
from edge_heron.reports.results import TranscriptEntry
from edge_heron.text.language import tr
from edge_heron_tui.filtering import tenths
from edge_heron_tui.widgets.text import prose


def colour_of(result: Score | Unscored) -> str:
    if isinstance(result, Unscored) or tenths(result) < 4:
        return "red"
    return "yellow" if tenths(result) < 7 else "green"


def short_score(score: Score) -> tuple[str, str]:
    """Three cells, and their colour."""
    if score.most != 1:
        return f"{score.points:3g}", colour_of(score)
    sign = "?" if score.unclear else {0.0: "✗", 1.0: "✓"}.get(score.points, f"{min(score.points, 0.99):.0%}")
    return f"{sign:>3}", colour_of(score)


def answer_view(entries: Mapping[str, TranscriptEntry]) -> Group:
    """`entries` are by run, and all on one question."""
    question, sides = next(iter(entries.values())).question, Table.grid(padding=(0, 2), expand=True)
    for _ in entries:
        sides.add_column(ratio=1, overflow="fold")
    sides.add_row(*(prose(run, "bold") for run in entries))
    sides.add_row(*(Group(*_scores(entry)) for entry in entries.values()))
    sides.add_row(*(Group(*_answer(entry)) for entry in entries.values()))
    written = f" ({origin})" if (origin := reference_origin(question)) else ""
    about = ", ".join(
        filter(None, (f"#{question.id}", *question.images, question.category, question.subcategory))
    )
    return Group(
        prose(question.text + "\n", "bold cyan"),
        sides,
        prose("\n" + tr("Reference") + written, "bold"),
        prose(question.reference or tr("Not written yet.")),
        *(part for run, entry in entries.items() for part in _reasons(run, entry)),
        *([prose("\n" + tr("Context"), "bold"), prose(question.context)] if question.context else []),
        prose("\n" + about, "dim"),
    )


def _scores(entry: TranscriptEntry) -> Iterator[RenderableType]:
    for judge, result in entry.results.items():
        yield prose(f"{judge_name(judge)}: {result_text(result)}", colour_of(result))


def _answer(entry: TranscriptEntry) -> Iterator[RenderableType]:
    yield prose(tr("Not answered."), "dim") if entry.answer is None else prose(entry.answer.strip())
    if entry.cut_off:
        yield prose(f"({tr(CUT_OFF)})", "dim")


def _reasons(run: str, entry: TranscriptEntry) -> Iterator[RenderableType]:
    for judge, result in entry.results.items():
        if reasons := (result.explanation or "").strip():
            yield prose("\n" + tr("Why: {judge} on {run}", judge=judge_name(judge), run=run), "bold")
            if entry.question.scorer == JUDGE:
                yield prose(assistants_text(run), "dim")
            yield prose(reasons)
