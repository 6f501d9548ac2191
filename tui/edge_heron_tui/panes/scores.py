"""Runs ranked, with their bars, and compared."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import ClassVar

from rich.cells import cell_len, set_cell_size
from rich.console import Group, RenderableType
from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.geometry import Region
from textual.widgets import Static

from edge_heron.reports.boards import Board, boards
from edge_heron.reports.charts import ceiling
from edge_heron.reports.comparing import Comparisons, JudgePair, RunPair, compare
from edge_heron.reports.figures import device_facts, interval_text, score_text, signs_text, tally_text
from edge_heron.reports.leaderboard import RunReport, in_full, report, score_in
from edge_heron.reports.tables import difference_tables, field_tables, line, verdict_lines
from edge_heron.text.escaping import pasteable
from edge_heron.text.language import phrase, tr, translated
from edge_heron_models.errors import EdgeHeronError
from edge_heron_tui.panes.pane import Pane, ReadRun, titled
from edge_heron_tui.screens.help import Help
from edge_heron_tui.widgets.charts import bar
from edge_heron_tui.widgets.row_list import RowList
from edge_heron_tui.widgets.table_list import TableList
from edge_heron_tui.widgets.text import Line, prose

_LEAST_BAR, _LEAST_COUNT = 10, 14
_SETTLE_S = 0.15  # for the screen to be drawn, and for a cursor that is only passing


class ScoresPane(Pane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("c", "pin", phrase("Compare with"), tooltip=phrase("Compare the other runs with this one")),
        Binding("enter", "read", phrase("Read")),
        Binding("e", "app.act('export')", phrase("Export")),
        Binding("h", "app.act('page')", phrase("Page")),
    ]
    LEGEND: ClassVar[Help] = (
        ("Enter", phrase("Read the answers behind a run, a category or a field, the worst first.")),
        ("Tab", phrase("Go from the runs to the chosen run's fields and categories.")),
        ("c  ◆", phrase("Compare the other runs with this one, in place of the leader.")),
        (
            "■■■──",
            phrase("The bar ends at the score. Its dim end and the line after it are the 95 % interval."),
        ),
        ("-", phrase("As a rank: only some of the run's questions have scores.")),
        (
            "0–100",
            phrase(
                "A judge's score is the model's marks as a percentage of the reference's; a rule's is the "
                "share that is right."
            ),
        ),
    )

    def compose(self) -> ComposeResult:
        self.lines: list[tuple[Board, RunReport | None]] = []
        """A board's title, and then each of its runs."""
        self._pinned: str | None = None
        self._parts: list[dict[str, str]] = []
        self._name_width = self._count_width = 0
        self.rows, self._heading, self.parts = RowList(self._row), Line(classes="heading"), TableList()
        self._verdicts, self.detail = Static(), Static()
        self._list = titled(Vertical(self._heading, self.rows), tr("Runs"))
        self._list.border_subtitle = tr("■ score, ─ 95 % interval")
        yield self._list
        page = VerticalScroll(self._verdicts, self.parts, self.detail, can_focus=False)
        yield titled(page, tr("Comparison and details"), "detail")
        self._page = page

    def on_resize(self) -> None:
        most = self.size.height // (3 if self.size.height < 30 else 2)
        self._list.styles.height = 3 + max(1, min(len(self.lines), most))
        width = self.size.width - 3
        self._heading.show(
            self._cells(width, "#", line(tr("run")), tr("score"), tr("interval"), None, tr("result"))
        )

    @property
    def chosen(self) -> tuple[Board, RunReport] | None:
        """On a title, the board's leader."""
        if not self.lines:
            return None
        board, entry = self.lines[self.rows.cursor]
        return board, entry or board.entries[0]

    async def reload(self) -> None:
        ranked, before = boards(await self.session.cache.read(partial(report, brief=True))), self.chosen
        name = self.session.run
        judge = before[1].judge_key if before and before[1].name == name else None
        self.lines = [(board, entry) for board in ranked for entry in (None, *board.entries)]
        entries = [entry for board in ranked for entry in board.entries]
        self._name_width = 2 + max((line(entry.name).cell_len for entry in entries), default=0)
        self._count_width = max((cell_len(_count(entry)) for entry in entries), default=0)
        likeness = [
            (e is not None and e.name == name, e is not None and (judge is None or e.judge_key == judge))
            for _, e in self.lines
        ]
        self.on_resize()
        self.rows.show(len(self.lines), likeness.index(max(likeness)) if likeness else 0)
        await self._show_detail()

    async def action_pin(self) -> None:
        if self.chosen:
            self._pinned = None if self._pinned == self.chosen[1].name else self.chosen[1].name
            self.rows.refresh()
            await self._show_detail()

    def action_read(self) -> None:
        if self.chosen:
            only = self._parts[self.parts.rows.cursor] if self.parts.has_focus_within and self._parts else {}
            self.post_message(ReadRun(self.chosen[1].name, only=only))

    def _row(self, index: int, width: int) -> Text:
        board, entry = self.lines[index]
        if entry is None:
            return line(board.title, "bold")
        name = line(("◆ " if entry.name == self._pinned else "") + entry.name)
        drawn = partial(bar, entry.score, ceiling(board.entries), interval=entry.score_interval)
        figures = (score_text(entry.score), interval_text(entry.score_interval))
        return self._cells(
            self.size.width - 3, str(board.rank(entry) or "-"), name, *figures, drawn, _count(entry)
        )

    def _cells(
        self,
        width: int,
        rank: str,
        name: Text,
        score: str,
        interval: str,
        drawn: Callable[[int], Text] | None,
        count: str,
    ) -> Text:
        """The name and the count give way before the bar does."""
        free = width - 24 - _LEAST_BAR
        count_width = min(self._count_width, max(_LEAST_COUNT, free - self._name_width))
        name_width = max(8, min(self._name_width, free - count_width))
        bar_width = min(50, width - 24 - name_width - count_width)
        name.truncate(name_width, overflow="ellipsis", pad=True)
        figures = " " * (7 - cell_len(score)) + f"{score} {set_cell_size(interval, 12)}"
        return Text.assemble(
            f"{rank:>2} ", name, figures, drawn(bar_width) if drawn else " " * bar_width, " ", (count, "dim")
        )

    @on(RowList.Moved)
    async def _moved(self) -> None:
        if self.rows.has_focus:
            await self._show_detail()
        else:
            row = self.parts.virtual_region.y + 1 + self.parts.rows.cursor
            self._page.scroll_to_region(Region(0, row, 1, 1), animate=False)

    async def _show_detail(self) -> None:
        if self.chosen is None:
            self.parts.display = False
            self._verdicts.update("")
            self.detail.update(tr("No runs yet. Press 1 to start one."))
            return
        board, entry = self.chosen
        self.session.run = entry.name
        self._show_parts(board, entry)
        self._show_rest(board, entry, [])
        # Apart, so that the scores need not wait for it.
        self.run_worker(self._compare(board, entry), group="compare", exclusive=True)

    async def _compare(self, board: Board, entry: RunReport) -> None:
        await asyncio.sleep(_SETTLE_S)
        found = await self._comparisons(board, entry)
        pairs: list[RunPair | JudgePair] = [*found.pairs, *(p for p in found.judges if p.run == entry.name)]
        self._show_rest(board, entry, pairs)
        with self.session.toasts.errors_once():
            self._show_rest(board, await self.session.cache.read(lambda store: in_full(store, entry)), pairs)

    def _show_rest(self, board: Board, entry: RunReport, pairs: Sequence[RunPair | JudgePair]) -> None:
        # Every verdict first, so that it is in view on the smallest screen.
        self._verdicts.update(Group(*(part for pair in pairs for part in (*verdict_lines(pair), Text()))))
        self._verdicts.display = bool(pairs)
        parts: list[RenderableType] = [prose(remark, "dim") for remark in board.remarks]
        if entry.scores is None and not (entry.withheld or entry.unlabelled):  # of which the remarks tell
            parts.append(
                prose(
                    tr(
                        "No verdict has marks yet."
                        if entry.judge
                        else "Not judged yet; the status line says why."
                    )
                )
            )
        parts += field_tables(replace(entry, fields=None))
        for pair in pairs:
            parts += [Text(), line(f"A: {pair.a}   B: {pair.b}", "bold"), *difference_tables(pair)]
        sections = {
            tr("Signs of trouble"): signs_text(entry),
            tr("On the device"): tr(", ").join(
                f"{name} {value}" for name, value in device_facts(entry).items()
            ),
            tr("To reproduce"): "\n".join(map(pasteable, entry.reproduce)),
        }
        for heading, text in sections.items():
            parts += [prose("\n" + heading, "bold"), prose(text)] if text else []
        self.detail.update(Group(*parts))

    async def _comparisons(self, board: Board, entry: RunReport) -> Comparisons:
        rivals = [other.name for other in board.entries if other is not entry and other.judged]
        names = [entry.name, *([name for name in rivals if name == self._pinned] or rivals[:1])]
        judges = sum(other is not None and other.name == entry.name for _, other in self.lines)
        if rivals or judges > 1:
            with suppress(EdgeHeronError):  # no question has been marked in both yet
                return await self.session.cache.read(lambda store: compare(store, names, entry.judge))
        return Comparisons([], [], [])

    def _show_parts(self, board: Board, entry: RunReport) -> None:
        """Its fields, categories and subcategories."""
        found = [
            (phrase("field"), n, score, (entry.field_intervals or {})[n])
            for n, score in (entry.fields or {}).items()
        ]
        groups = {"category": entry.categories, "subcategory": list(entry.subcategories or ())}
        scored = [(kind, n, *score_in(entry, n, kind != "category")) for kind in groups for n in groups[kind]]
        parts = [*found, *scored] if entry.scores else []
        self._parts = [{kind: name} for kind, name, _, _ in parts]
        self.parts.display = bool(parts)
        self._page.can_focus = not parts
        width, top = max(_LEAST_BAR, min(80, self.size.width - 62)), ceiling(board.entries)
        rows = [
            [
                line(name),
                Text(translated(kind), "dim"),
                Text(score_text(score)),
                Text(interval_text(ends), "dim"),
                bar(score, top, width, ends),
            ]
            for kind, name, score, ends in parts
        ]
        title = line(tr("Parts of {run}", run=entry.name))
        title.truncate(20, overflow="ellipsis")
        headings = [title, *map(Text, (tr("kind"), tr("score"), tr("interval"), f"0{top:>{width - 1}g}"))]
        self.parts.show(headings, rows)


def _count(entry: RunReport) -> str:
    if entry.by_rule:
        return tally_text(entry)
    if not entry.judge:
        return tr("{n}/{all} answered", n=entry.answered, all=entry.questions)
    return tr(
        "{n}/{all} marked" if entry.by_hand else "{n}/{all} judged", n=entry.judged, all=entry.questions
    )
