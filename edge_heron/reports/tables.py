"""Boards, comparisons and sweeps as Rich tables, for the command line and the terminal UI.

Every cell is a `Text`, so that no name or question is ever read as markup.
"""

from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from edge_heron.reports.comparing import Difference, JudgePair, RunPair
from edge_heron.reports.figures import NOT_MEASURED, amount, device_facts, interval_text, score_text
from edge_heron.reports.leaderboard import Board, RunReport
from edge_heron.reports.published import NOTE, Published
from edge_heron.reports.recommendation import Sweep
from edge_heron.text.inert import inert_line
from edge_heron.text.sizes import size_text

_COLUMNS_PER_TABLE = 4


def line(text: str, style: str = "") -> Text:
    return Text(inert_line(text), style)


def board_tables(board: Board) -> Iterator[RenderableType]:
    entries, first = board.entries, board.entries[0]
    yield line(board.title, "bold")
    if first.judge is None:
        yield _table(["run", "answered"], ([e.name, f"{e.answered}/{e.questions}"] for e in entries))
    else:
        yield _table(
            ["run", "rank", "average", "95 % interval", "answered", "judged", "failed"],
            (
                [
                    _label(e),
                    str(board.rank(e) or "-"),
                    score_text(e.average),
                    interval_text(e.average_interval),
                    f"{e.answered}/{e.questions}",
                    str(e.judged),
                    str(e.failed),
                ]
                for e in entries
            ),
        )
    if marked := [entry for entry in entries if entry.judged]:
        yield from _score_tables(marked, first.categories, subcategories=False)
        yield from _score_tables(marked, list(marked[0].subcategories or ()), subcategories=True)
    yield from (line(remark, "dim") for remark in board.remarks)


def device_table(reports: Sequence[RunReport]) -> Iterator[RenderableType]:
    if timed := {entry.name: facts for entry in reports if (facts := device_facts(entry))}:
        columns = ["first token", "tokens/s", "peak memory", "energy"]
        yield line("On the device", "bold")
        yield _table(
            ["run", *columns], ([name, *map(facts.__getitem__, columns)] for name, facts in timed.items())
        )


def published_table(scores: Sequence[Published]) -> Iterator[RenderableType]:
    if scores:
        yield line("Published Heron-Bench scores", "bold")
        rows = ([p.name, *map(score_text, (p.average, p.conv, p.detail, p.complex))] for p in scores)
        yield _table(["model", "average", "conv", "detail", "complex"], rows)
        yield line(NOTE, "dim")


def comparison_tables(pair: RunPair | JudgePair) -> Iterator[RenderableType]:
    setting = f"judged by {pair.judge}" if isinstance(pair, RunPair) else f"as judges of {pair.run}"
    yield line(f"A: {pair.a}   B: {pair.b}   ({setting})", "bold")
    yield line(
        f"{pair.verdict}, on {pair.questions} questions about {pair.images} images",
        "bold" if pair.higher else "",
    )
    if isinstance(pair, JudgePair):
        correlation = "undefined" if pair.rank_correlation is None else f"{pair.rank_correlation:.2f}"
        yield line(
            f"Rank correlation {correlation}; A's marks are {pair.mean_gap:+.2f} from B's on average, "
            f"and {pair.mean_absolute_gap:.2f} apart"
        )
    names = sorted(pair.intervals, key=lambda name: name != "average")
    yield _table(["", "A − B", "95 % interval", ""], (_difference_row(pair, name) for name in names))
    if pair.largest:
        rows = ([f"{gap.question_id}  {gap.question}", f"{gap.a:g}", f"{gap.b:g}"] for gap in pair.largest)
        yield Text()
        yield _table(["questions that differ most", "A", "B"], rows)


def sweep_tables(sweep: Sweep) -> Iterator[RenderableType]:
    judge = f", scores by {sweep.judge}" if sweep.judge else ""
    yield line(f"{sweep.source} on {sweep.benchmark}: drift from {sweep.reference}{judge}", "bold")
    yield _table(
        ["quant", "size", "memory", "s/ans", "tok/s", "J/ans", "KL", "top-1", "score"],
        (
            [
                c.quant + (" ←" if c.quant == sweep.recommended else ""),
                size_text(c.bytes),
                size_text(c.peak_memory_bytes) if c.peak_memory_bytes else "-",
                amount(c.seconds_per_answer),
                amount(c.tokens_per_s),
                amount(c.joules_per_answer),
                f"{c.mean_kl:.1e}",
                f"{c.top1_agreement:.1%}",
                "-"
                if c.score is None
                else f"{c.score:.1f}"
                + (f" ±{(c.interval[1] - c.interval[0]) / 2:.1f}" if c.interval else ""),
            ]
            for c in sweep.candidates
        ),
    )
    if all(candidate.joules_per_answer is None for candidate in sweep.candidates):
        yield line(f"Energy: {NOT_MEASURED}", "dim")
    yield from (line(f"{c.quant} is out: {c.excluded}", "dim") for c in sweep.candidates if c.excluded)
    yield line(f"Ship {sweep.recommended}. {sweep.reason}" if sweep.recommended else sweep.reason, "bold")


def _difference_row(pair: Difference, name: str) -> list[str]:
    interval = pair.intervals[name]
    state = (
        "too few images"
        if interval is None
        else "indistinguishable"
        if interval[0] <= 0 <= interval[1]
        else "differs"
    )
    return [name, score_text(pair.difference[name], signed=True), interval_text(interval, signed=True), state]


def _score_tables(
    entries: list[RunReport], names: list[str], subcategories: bool
) -> Iterator[RenderableType]:
    def cell(entry: RunReport, name: str) -> str:
        scores, intervals = (
            (entry.subcategories, entry.subcategory_intervals)
            if subcategories
            else (entry.scores, entry.intervals)
        )
        score, interval = (scores or {}).get(name), (intervals or {}).get(name)
        return score_text(score) + (f" ({interval[0]:.0f}–{interval[1]:.0f})" if interval else "")

    for start in range(0, len(names), _COLUMNS_PER_TABLE):  # so that 80 columns are enough
        part = names[start : start + _COLUMNS_PER_TABLE]
        yield Text()
        yield _table(
            ["run", *part], ([_label(entry), *(cell(entry, name) for name in part)] for entry in entries)
        )


def _table(columns: list[str], rows: Iterable[list[str]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column(line(columns[0]), overflow="fold")
    for name in columns[1:]:
        table.add_column(line(name), justify="right", no_wrap=True)
    for row in rows:
        table.add_row(*map(line, row))
    return table


def _label(entry: RunReport) -> str:
    return entry.name + (" *" if entry.judged and not entry.whole else "")
