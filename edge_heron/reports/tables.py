"""Boards and comparisons as Rich tables, for the command line and the terminal UI.

Every cell is a `Text`, so that no name or question is ever read as markup.
"""

from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from edge_heron.records.answers import Answer
from edge_heron.records.runs import RetiredAnswer
from edge_heron.records.scores import Score, Unscored
from edge_heron.reports import figures
from edge_heron.reports.boards import Board
from edge_heron.reports.comparing import AnswerPair, JudgePair, RunPair
from edge_heron.reports.differences import CANNOT_TELL, INDISTINGUISHABLE
from edge_heron.reports.field_tables import sections_of
from edge_heron.reports.figures import CUT_OFF, device_facts, interval_text, result_text, score_text
from edge_heron.reports.leaderboard import SIGNS, RunReport, score_in
from edge_heron.reports.published import NOTE, Published
from edge_heron.reports.results import TranscriptEntry
from edge_heron.scoring.intervals import Interval
from edge_heron.text.escaping import escaped, escaped_line
from edge_heron.text.language import tr
from edge_heron.text.quantities import counted
from edge_heron_models.errors import one_line

_COLUMNS_PER_TABLE = 4


def line(text: str, style: str = "") -> Text:
    return Text(escaped_line(text), style)


def board_tables(board: Board) -> Iterator[RenderableType]:
    entries, first = board.entries, board.entries[0]
    yield line(board.title, "bold")
    if first.judge is None:
        yield table(["run", "answered"], ([e.name, f"{e.answered}/{e.questions}"] for e in entries))
    else:
        counts = ["result"] if first.by_rule else ["judged", "failed"]
        headline = "score" if first.by_rule else first.headline
        rows = (
            [
                _label(e),
                str(board.rank(e) or "-"),
                score_text(e.score),
                interval_text(e.score_interval),
                f"{e.answered}/{e.questions}",
                *([figures.tally_text(e)] if e.by_rule else [str(e.judged), str(e.failed)]),
            ]
            for e in entries
        )
        yield table(["run", "rank", headline, "95 % interval", "answered", *counts], rows)
    if marked := [entry for entry in entries if entry.judged]:
        names = first.categories + ["average"] * (first.headline == "pooled")
        yield from _score_tables(marked, names if len(names) > 1 else [], subcategories=False)
        yield from _score_tables(marked, list(marked[0].subcategories or ()), subcategories=True)
    yield from (line(remark, "dim") for remark in board.remarks)
    for entry in entries:
        yield from field_tables(entry)


def field_tables(entry: RunReport) -> Iterator[RenderableType]:
    for section in sections_of(entry):
        yield Text()
        yield line(section.title, "bold")
        yield table(section.columns, section.rows)
        yield from map(line, section.notes)


def device_table(reports: Sequence[RunReport]) -> Iterator[RenderableType]:
    if timed := {entry.name: facts for entry in reports if (facts := device_facts(entry))}:
        columns = ["first token", "tokens/s", "peak memory", "energy"]
        yield line("On the device", "bold")
        yield table(
            ["run", *columns], ([name, *map(facts.__getitem__, columns)] for name, facts in timed.items())
        )
        conditions = {entry.name: "; ".join(entry.conditions) for entry in reports if entry.name in timed}
        if len(set(conditions.values())) > 1:
            for name, text in conditions.items():
                yield line(f"{name}: {text or 'its conditions were not recorded'}", "dim")


def published_table(scores: Sequence[Published]) -> Iterator[RenderableType]:
    if scores:
        yield line("Published Heron-Bench scores", "bold")
        rows = ([p.name, *map(score_text, (p.average, p.conv, p.detail, p.complex))] for p in scores)
        yield table(["model", "average", "conv", "detail", "complex"], rows)
        yield line(NOTE, "dim")


def signs_table(reports: Sequence[RunReport]) -> Iterator[RenderableType]:
    if troubled := {entry.name: entry.signs for entry in reports if any(entry.signs.values())}:
        yield line("Signs of trouble, as shares of the answers", "bold")
        shown = [sign for sign in SIGNS if any(shares[sign] for shares in troubled.values())]
        rows = ([name, *(figures.share_text(shares[s]) for s in shown)] for name, shares in troubled.items())
        yield table(["run", *map(figures.sign_name, shown)], rows)


def comparison_tables(pair: RunPair | JudgePair) -> Iterator[RenderableType]:
    yield from verdict_lines(pair)
    yield from difference_tables(pair)


def verdict_lines(pair: RunPair | JudgePair) -> Iterator[RenderableType]:
    figures_of = {
        "verdict": pair.verdict,
        "extent": figures.extent_text(pair.questions, pair.images),
        "why": pair.remark,
    }
    verdict = tr("{verdict}, on {extent}: {why}" if pair.remark else "{verdict}, on {extent}", **figures_of)
    if isinstance(pair, JudgePair):
        a, b = map(figures.judge_name, (pair.a, pair.b))
        yield line(tr("A: {a}   B: {b}   (as judges of {run})", a=a, b=b, run=pair.run), "bold")
        yield line(tr("They agree on {same} of {all}.", same=pair.same, all=pair.questions), "bold")
        yield line(
            tr(
                "Rank correlation {correlation}. On average their marks are {apart:.2f} apart, and A's are "
                "{gap:+.2f} from B's.",
                correlation=tr("undefined")
                if pair.rank_correlation is None
                else f"{pair.rank_correlation:.2f}",
                apart=pair.mean_absolute_gap,
                gap=pair.mean_gap,
            )
        )
        yield line(tr("Their overall scores: {verdict}", verdict=verdict))
        return
    scorer = figures.judge_name(pair.judge)
    yield line(tr("A: {a}   B: {b}   (scored by {judge})", a=pair.a, b=pair.b, judge=scorer), "bold")
    yield line(verdict, "bold" if pair.higher else "")
    if pair.more_images:
        yield line(
            tr("About {more} would settle it, if the gap held.", more=counted(pair.more_images, "more image"))
        )


def difference_tables(pair: RunPair | JudgePair) -> Iterator[RenderableType]:
    def row(name: str, gap: float | None, interval: Interval | None) -> list[str]:
        state = tr("differs")
        if not interval or name in pair.open_categories:
            state = tr(CANNOT_TELL)
        elif interval[0] <= 0 <= interval[1]:
            state = tr(INDISTINGUISHABLE)
        shown = tr(name) if name in ("average", "pooled") else name
        return [shown, score_text(gap, signed=True), interval_text(interval, signed=True), state]

    names = sorted(pair.intervals, key=lambda name: name != "average")
    rows = [row("pooled", pair.pooled, pair.pooled_interval)] if pair.basis == "pooled" else []
    rows += [
        row(name, pair.difference[name], pair.intervals[name]) for name in (names if names[2:] else names[:1])
    ]
    yield table([tr("category"), "A − B", tr("95 % interval"), tr("result")], rows)
    if pair.largest:
        gaps = (
            [f"{gap.question_id}  {one_line(gap.question, 60)}", f"{gap.a:.3g}", f"{gap.b:.3g}"]
            for gap in pair.largest
        )
        yield Text()
        yield table([tr("questions that differ most"), "A", "B"], gaps)


def other_answers(pair: AnswerPair) -> Iterator[RenderableType]:
    yield line(f"A: {pair.a}   B: {pair.b}   (no scores to compare)", "bold")
    yield line(f"{pair.differing} of {pair.questions} answers differ")
    for each in pair.first:
        yield Text()
        yield line(f"{each.question_id}  {one_line(each.question)}", "bold")
        for side, text, cut_off in (("A", each.a, each.a_cut_off), ("B", each.b, each.b_cut_off)):
            yield line(f"  {side}: {' '.join(text.split())}") + Text(f" ({figures.CUT_OFF})" * cut_off, "dim")


def _score_tables(
    entries: list[RunReport], names: list[str], subcategories: bool
) -> Iterator[RenderableType]:
    def cell(entry: RunReport, name: str) -> str:
        score, interval = score_in(entry, name, subcategories)
        return score_text(score) + (f" ({interval[0]:.0f}–{interval[1]:.0f})" if interval else "")

    for start in range(0, len(names), _COLUMNS_PER_TABLE):  # so that 80 columns are enough
        part = names[start : start + _COLUMNS_PER_TABLE]
        yield Text()
        yield table(
            ["run", *part], ([_label(entry), *(cell(entry, name) for name in part)] for entry in entries)
        )


def table(columns: list[str], rows: Iterable[list[str]], texts: int = 1) -> Table:
    """The first `texts` columns hold words, and the rest figures."""
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in columns[:texts]:
        made.add_column(line(name), overflow="fold")
    for name in columns[texts:]:
        made.add_column(line(name), justify="right", no_wrap=True)
    for row in rows:
        made.add_row(*map(line, row))
    return made


def _label(entry: RunReport) -> str:
    earlier = " (earlier weights)" if entry.earlier_weights else ""
    return entry.name + earlier + (" *" if entry.judged and not entry.whole else "")


def answers_table(entries: Sequence[TranscriptEntry]) -> Iterator[RenderableType]:
    """A JSON answer with a wrong field shows as the reason, which names that field."""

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
        if isinstance(first, Score) and first.fields and first.points < 1 and entry.answer:
            answer = first.explanation or answer
        asked = [one_line(entry.question.text, 40)] if has_questions else []
        return [str(entry.question.id), ", ".join(entry.question.images), *asked, answer, result or "-"]

    has_questions = len({entry.question.text for entry in entries}) > 1
    columns = ["id", "image", *(["question"] if has_questions else []), "answer", "score"]
    yield table(columns, (row(e) for e in entries if e.answer is not None), texts=len(columns) - 1)


def unclear_answers(entries: Sequence[TranscriptEntry]) -> Iterator[RenderableType]:
    """With all that it takes to mark them."""
    for entry in (entry for entry in entries if entry.is_unclear):
        question = entry.question
        heading = f"{question.id}  {', '.join(question.images)}  {one_line(question.text, 200)}"
        yield from _section(heading, f"Reference: {question.reference}\nAnswer: {entry.answer}")


def answer_in_full(entry: TranscriptEntry, generated: Answer | None) -> Iterator[RenderableType]:
    question, cut = entry.question, f" ({CUT_OFF})" * entry.cut_off
    parts = {
        f"Question {question.id} on {', '.join(question.images)} ({question.category})": question.text,
        f"Answer{cut}": "Not answered." if entry.answer is None else entry.answer.strip() or "(empty)",
        "Reference": question.reference,
        **{
            f"{judge}: {result_text(r)}": r.explanation or "No reasons were given."
            for judge, r in entry.results.items()
        },
        "Confidence": generated and figures.confidence_text(generated),
        "The model's reasoning, which is not scored": generated and generated.thought,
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
